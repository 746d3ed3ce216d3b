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

function downloadCard(file, title, content) {
  const state = html("div", { role: "status" });
  async function download(ending) {
    fill(state, waiting("Preparing the file…"));
    try {
      const blob = await inTurn(document.body, () => getFile(`${file}.${ending}`));
      const href = URL.createObjectURL(blob);
      html("a", { href, download: `${status.name}-${file}.${ending}` }).click();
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
    title,
    hint(content),
    html(
      "p",
      { class: "row" },
      kinds.map(([ending, name]) => button(name, () => download(ending))),
    ),
    state,
  );
}

function downloads() {
  const whole = "Every row of your file, with your own labels and the model's predictions.";
  const finds = "Only the texts that you included, each once.";
  return html(
    "div",
    { class: "downloads" },
    downloadCard("labelled", "Download the labelled file", whole),
    status.finds && downloadCard("included", "Download the finds", finds),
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
  fill(root, pictures, downloads(), card("Report", report));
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
