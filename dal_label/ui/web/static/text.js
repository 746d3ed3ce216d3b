// A text, whole or as an entry of a list, with what is known of it.

import { html } from "./dom.js";
import { chip } from "./status.js";

const SHORT = 200; // characters, up to which a text is set large
const LONG_DETAIL = 80; // characters, from which another column goes below the text

function marked(text, words) {
  const patterns = words
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!patterns.length) return text;
  const pieces = text.split(new RegExp(`(${patterns.join("|")})`, "i"), 2000);
  const rest = text.slice(pieces.join("").length);
  return [pieces.map((piece, at) => (at % 2 ? html("mark", {}, piece) : piece)), rest];
}

function details(pairs, kind) {
  const pair = ([name, cell]) =>
    html("div", {}, html("dt", { dir: "auto" }, name), html("dd", { dir: "auto" }, cell));
  return pairs.length > 0 && html("dl", { class: kind }, pairs.map(pair));
}

function standing(entry) {
  const votes = Object.entries(entry.votes);
  const span = (...children) => html("span", {}, children);
  let known = null;
  if (entry.in_file) known = span(chip(entry.label), " in your file, where it can be corrected");
  else if (entry.label) known = chip(entry.label);
  else if (votes.some(([, label]) => label))
    known = votes.map(([place, label]) => span(chip(label), ` in ${place}`));
  else if (votes.length) known = span("Skipped");
  const rival = entry.rival && entry.rival !== entry.label && span("perhaps ", chip(entry.rival));
  return known && html("p", { class: "standing" }, known, rival, entry.audited && span("audit"));
}

export function summary(entry, words) {
  return [html("p", { class: "excerpt", dir: "auto" }, marked(entry.text, words)), standing(entry)];
}

export function article(question, words = "") {
  const short = !question.title && question.parts.join("").length <= SHORT;
  const isLong = ([, cell]) => cell.length >= LONG_DETAIL;
  return html(
    "article",
    { class: short && "short", "data-id": question.id },
    details(
      question.details.filter((pair) => !isLong(pair)),
      "details",
    ),
    question.title && html("h2", { dir: "auto" }, marked(question.title, words)),
    question.parts.map((part) => html("p", { class: "text", dir: "auto" }, marked(part, words))),
    standing(question),
    details(question.details.filter(isLong), "details long"),
  );
}
