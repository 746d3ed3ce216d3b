// A text, whole or as an entry of a list, with what is known of it.

import { html } from "./dom.js";
import { chip } from "./status.js";

const SHORT = 200; // characters, up to which a text is set large
const LONG_DETAIL = 80; // characters, from which another column goes below the text
const ALIKE = [/[-‐‑‒–—−]/g, /["“”„]/g, /['‘’ʼ´`′]/g]; // marks that a search takes for the same
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/gu;

/** The direction of most of its letters. The browser's own choice goes by the first one. */
function direction(text) {
  const count = (pattern) => text.match(pattern)?.length ?? 0;
  return 2 * count(RIGHT_TO_LEFT) > count(/\p{L}/gu) ? "rtl" : "ltr";
}

const prose = (tag, text, words = "", kind = null) =>
  html(tag, { class: kind, dir: direction(text) }, marked(text, words));

function marked(text, words) {
  const escaped = words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const anyMark = (pattern, marks) => pattern.replace(marks, marks.source);
  const patterns = ALIKE.reduce(anyMark, escaped).match(/\S+/g) ?? [];
  if (!patterns.length) return text;
  const pieces = text.split(new RegExp(`(${patterns.join("|")})`, "i"), 2000);
  const rest = text.slice(pieces.join("").length);
  return [pieces.map((piece, at) => (at % 2 ? html("mark", {}, piece) : piece)), rest];
}

function details(pairs, kind) {
  const pair = ([name, cell]) => html("div", {}, prose("dt", name), prose("dd", cell));
  return pairs.length > 0 && html("dl", { class: kind }, pairs.map(pair));
}

function standing(entry) {
  const votes = Object.entries(entry.votes);
  const span = (...children) => html("span", {}, children);
  let known = null;
  if (entry.label) known = span(chip(entry.label), entry.in_file && " in your file");
  else if (votes.some(([, label]) => label))
    known = votes.map(([place, label]) => label && span(chip(label), ` in ${place}`));
  else if (votes.length) known = span("You skipped this");
  const rival = entry.rival && entry.rival !== entry.label && span("perhaps ", chip(entry.rival));
  return known && html("p", { class: "standing" }, known, rival, entry.audited && span("audit"));
}

export function summary(entry, words) {
  return [prose("p", entry.text, words, "excerpt"), standing(entry)];
}

export function article(question, words = "") {
  const short = !question.title && question.parts.join("").length <= SHORT;
  const lines = (part) => part.split(/(?<=\n)/).map((line) => prose("p", line, words));
  const isLong = ([, cell]) => cell.length >= LONG_DETAIL;
  const isShort = (pair) => !isLong(pair);
  return html(
    "article",
    { class: short && "short", "data-id": question.id },
    details(question.details.filter(isShort), "details"),
    question.title && prose("h2", question.title, words),
    question.parts.map((part) => html("div", { class: "text" }, lines(part))),
    standing(question),
    details(question.details.filter(isLong), "details long"),
  );
}
