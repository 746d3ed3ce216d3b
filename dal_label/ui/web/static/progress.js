// The view of how far the work has come: the report's answers, the downloads, then the details.

import { get, inTurn, request } from "./api.js";
import { bars, curve } from "./charts.js";
import { button, card, fill, html, sentence, waiting } from "./dom.js";
import { status, watch } from "./status.js";

const FORMATS = { xlsx: "Excel", csv: "CSV", jsonl: "JSON Lines", ris: "RIS" };
const failure = (error) => html("p", { class: "failed" }, sentence(error.message));
const labelsCard = ({ labels }) => card("Labels by class", bars(labels));

function settlingCard({ changes }) {
  const points = changes.map(([labels, changed]) => [labels, 100 * changed]);
  const title = "Predictions that changed in each training";
  return points.length > 0 && card(title, curve(points, { title, across: "labels", unit: "%", dots: true }));
}

function findsCard({ finds }) {
  const steps = finds.at.flatMap((read, before) => [0, 1].map((rise) => [read, before + rise]));
  const points = [[0, 0], ...steps, [finds.read, finds.at.length]];
  const title = "Finds by texts read";
  return card(title, curve(points, { title, across: "texts read" }));
}

function downloads({ finds, trainable, basis, lost }) {
  const state = html("div", { role: "status" });
  function format(file, ending) {
    async function download() {
      const href = URL.createObjectURL(await request(`${file}.${ending}`, {}, "blob"));
      html("a", { href, download: `${status.name}-${file}.${ending}` }).click();
      fill(state);
    }
    const failed = (error) => fill(state, failure(error));
    const ask = inTurn(file, document.body, () => download().catch(failed));
    return button(FORMATS[ending], () => {
      fill(state, waiting("Preparing the file…"));
      ask();
    });
  }
  function row(file, title, content, endings = Object.keys(FORMATS)) {
    const buttons = endings.map((ending) => format(file, ending));
    return html("div", { class: "download" }, html("p", {}, html("b", {}, `${title}. `), content), buttons);
  }
  const predictions = `They fill final_label where you gave none. ${basis}`.trim();
  return card(
    "Download",
    lost && row("answers", "The log", "To go on, save it as answers.jsonl in an --out folder.", ["jsonl"]),
    finds && row("included", "The included texts", "Those that you included, each once."),
    row("labelled", "Your own labels only", "Every row of your file. No label is the model's."),
    trainable && row("predicted", "With the model's predictions", predictions),
    state,
  );
}

function block(content) {
  if (typeof content === "string") return html("p", {}, content);
  function row(cells, at) {
    const tag = at === 0 && content.has_header ? "th" : "td";
    const cell = (text, at) =>
      html(tag, { class: content.right.includes(at) && "right" }, html("bdi", {}, text));
    return html("tr", {}, cells.map(cell));
  }
  return html("div", { class: "scrolls" }, html("table", {}, content.rows.map(row)));
}

export function progress(root) {
  const answers = html("div", { class: "answers" }, waiting("Bringing the model up to date…"));
  const [files, report] = [html("div"), html("div", { class: "report" })];
  const pictures = html("div", { class: "pictures" });
  function draw({ sections }) {
    const brief = ({ question, answer }) => card(question, html("p", {}, answer));
    const full = ({ question, details }) => details.length > 0 && card(question, details.map(block));
    fill(answers, sections.map(brief));
    fill(report, sections.map(full));
  }
  fill(root, answers, files, report, pictures);
  const load = () => get("report").then(draw, (error) => fill(answers, failure(error)));
  const drawFiles = (now) => fill(files, downloads(now));
  const drawPictures = (now) =>
    fill(pictures, labelsCard(now), now.finds ? findsCard(now) : settlingCard(now));
  watch(root, inTurn("report", root, load));
  watch(root, drawFiles, (now) => [now.trainable, now.basis, now.lost]);
  watch(root, drawPictures, (now) => [now.version, now.changes]);
}
