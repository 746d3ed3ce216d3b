// The view of how far the work has come: pictures, the report, and the labelled file.

import { get, getFile, inTurn } from "./api.js";
import { bars, curve } from "./charts.js";
import { button, counted, fill, hint, html, number, sentence, waiting } from "./dom.js";
import { advice, advise, status, watch } from "./status.js";

const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), children);

function settlingCard({ changes }) {
  const points = changes.map(([labels, changed]) => [labels, 100 * changed]);
  const axes = {
    title: "Predictions that changed in each training",
    across: "labels",
    unit: "%",
    dots: true,
  };
  const picture = points.length ? curve(points, axes) : hint("The picture starts with the second training.");
  return card("Predictions that still change", picture, hint(advice));
}

function findsCard({ finds }) {
  const steps = finds.at.flatMap((read, before) => [
    [read, before],
    [read, before + 1],
  ]);
  const points = [[0, 0], ...steps, [finds.read, finds.at.length]];
  return card(
    "Finds",
    curve(points, { title: "Finds by texts read", across: "texts read" }),
    hint(`${finds.line} ${advice}`),
  );
}

function labelsCard({ labels, labelled, texts }) {
  return card(
    "Labels by class",
    bars(labels),
    hint(`The model learns from ${number(labelled)} of ${counted(texts, "text")}.`),
  );
}

function downloadCard() {
  const state = html("div", { role: "status" });
  async function download(ending) {
    fill(state, waiting("Predicting every text…"));
    try {
      const file = await inTurn(document.body, () => getFile(`labelled.${ending}`));
      const href = URL.createObjectURL(file);
      html("a", { href, download: `${status.name}-labelled.${ending}` }).click();
      fill(state);
    } catch (error) {
      fill(state, html("p", { class: "failed" }, sentence(error.message)));
    }
  }
  const kinds = [
    ["xlsx", "Excel"],
    ["csv", "CSV"],
    ["ris", "RIS, for papers"],
  ];
  return card(
    "Download the labelled file",
    hint("Every row of your file, with your own labels and the model's predictions."),
    html(
      "p",
      { class: "row" },
      kinds.map(([ending, name]) => button(name, () => download(ending))),
    ),
    state,
  );
}

function block(content) {
  if (typeof content === "string") return content ? html("p", {}, content) : html("hr");
  const cell = (tag, text, at) =>
    html(tag, { class: content.right.includes(at) && "right" }, html("bdi", {}, text));
  const row = (cells, at) =>
    html(
      "tr",
      {},
      cells.map((text, column) => cell(at || !content.has_header ? "td" : "th", text, column)),
    );
  return html("div", { class: "scrolls" }, html("table", {}, content.rows.map(row)));
}

export async function progress(root) {
  const pictures = html("div", { class: "pictures" });
  const report = html("div", { class: "report" }, waiting("Bringing the model up to date…"));
  fill(root, pictures, downloadCard(), card("Report", report));
  const shown = () => [status.labels, status.finds, status.changes, advice];
  watch(root, shown, (now) =>
    fill(pictures, labelsCard(now), now.finds ? findsCard(now) : settlingCard(now)),
  );
  advise();
  try {
    await inTurn(root, async () => fill(report, (await get("report")).blocks.map(block)));
    await advise();
  } catch (error) {
    fill(report, hint(sentence(error.message)));
  }
}
