// The views that list texts: Search, Answers and Review. The selected entry opens, and takes an answer.

import { get, inTurn } from "./api.js";
import { button, counted, fill, hint, html, leaveControls, sentence, waiting } from "./dom.js";
import * as picker from "./picker.js";
import { status, watch } from "./status.js";
import { step } from "./steps.js";
import { article, summary } from "./text.js";

const MORE = 50;
const rows = new WeakMap(); // { item, entry, words, answered }, by the list's item
let selected = null;
let searched = "";

const listed = (root = document) => [...root.querySelectorAll(".entries > li")].map((item) => rows.get(item));
const rowOf = (id) => listed().find((row) => row.entry.id === id);
const neighbour = (by) => listed()[selected?.item.isConnected ? listed().indexOf(selected) + by : 0];

function close(row) {
  row.item.removeAttribute("aria-current");
  fill(row.item, summary(row.entry, row.words));
}

/** Open a row of the view in `root`, or with no row, offer no text. */
async function select(root, row) {
  const { question } = row ? await get(`question/${row.entry.id}`) : {};
  if (!root.isConnected) return;
  if (selected) close(selected);
  selected = row;
  const show = (id) => select(root, rowOf(id));
  async function saved(reply) {
    Object.assign(row, { entry: reply.saved, answered: true });
    return selected === row ? select(root, neighbour(1)) : close(row);
  }
  picker.show({ question, saved, show });
  if (!row) return;
  row.entry = { ...row.entry, label: question.label, votes: question.votes };
  row.item.setAttribute("aria-current", true);
  fill(row.item, article({ ...question, rival: row.entry.rival }, row.words));
  row.item.scrollIntoView({ block: row.item.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

/** Select the entry above or below, and say whether the view has a list. */
export function move(by) {
  const root = listed()[0]?.item.closest("#view");
  if (!root) return false;
  leaveControls();
  step(async () => neighbour(by) && select(root, neighbour(by)));
  return true;
}

/** Bring a list up to date. No row changes its place, and none goes that is open or was answered. */
function update(root, ol, entries, { words = "", latestFirst }) {
  const old = new Map(listed(ol).map((row) => [row.entry.id, row]));
  let top = latestFirst ? ol.firstChild : null; // new rows go before this one, or else at the end
  for (const entry of entries) {
    const row = old.get(entry.id) ?? { words };
    if (old.delete(entry.id)) top = null;
    else {
      row.item = html("li", { click: () => selected !== row && step(() => select(root, row)) });
      rows.set(row.item, row);
      ol.insertBefore(row.item, top);
    }
    if (row !== selected && JSON.stringify(row.entry) !== JSON.stringify(entry))
      close(Object.assign(row, { entry }));
  }
  for (const row of old.values()) if (row !== selected && !row.answered) row.item.remove();
}

/** Fill `place` from the list at `path`, and follow the answers. `empty` or `intro` heads it. */
function list(place, path, options) {
  const { empty, intro, words = "", label = "" } = options;
  const root = place.closest("#view");
  const [line, ol] = [waiting("Looking…"), html("ol", { class: "entries" })];
  let count = MORE;
  const further = button("Show more", () => {
    count += MORE;
    load();
  });
  function take({ entries, more }) {
    const isFirst = line.classList.contains("working");
    update(root, ol, entries, options);
    const arrows = [html("kbd", {}, "↑"), " ", html("kbd", {}, "↓"), " choose one."];
    const total = `${more ? "The first " : ""}${counted(entries.length, "text")}. `;
    fill(line, entries.length ? [total, intro, " ", arrows] : empty).classList.remove("working");
    further.hidden = !more;
    if (isFirst && path !== "search")
      step(async () => selected?.item.isConnected || select(root, neighbour(0)));
  }
  const failed = (error) => fill(line, sentence(error.message)).classList.remove("working");
  const load = inTurn(path, ol, () => get(path, { words, label, count }).then(take, failed));
  further.hidden = true;
  fill(place, line, ol, further);
  step(() => select(root, null));
  watch(ol, load);
}

/** The focus stays in the box until the person chooses a hit, so that they can type on. */
export function search(root) {
  const names = { placeholder: "Words, a title, an author or an id", "aria-label": "Search the texts" };
  const input = html("input", { type: "search", dir: "auto", value: searched, ...names });
  const results = html("div", {}, hint("Labelling a few hits is the quickest way to start a rare class."));
  function submit(event) {
    event.preventDefault();
    input.focus();
    searched = input.value;
    list(results, "search", { empty: "No text holds all of these words.", words: searched });
  }
  const form = html("form", { class: "row", role: "search", submit }, input, html("button", {}, "Search"));
  fill(root, form, results);
  step(() => select(root, null));
  input.select();
  input.focus();
}

export function answers(root) {
  const option = (value, text) => html("option", { value }, text);
  const sources = [option("answers", "Your answers"), option("given", "Labels from your file")];
  const source = html("select", { "aria-label": "Which labels", change }, sources);
  const kind = html("select", { "aria-label": "Which class", change }, option("", "All classes"));
  const results = html("div");
  function show() {
    const latestFirst = source.value === "answers";
    const empty = latestFirst && !kind.value ? "There is no answer yet." : "There is no such label.";
    const intro = latestFirst ? "Latest first." : "In your file's order.";
    list(results, source.value, { empty, intro, latestFirst, label: kind.value });
  }
  function change() {
    leaveControls(); // so that the next key labels
    show();
  }
  function addClasses(names) {
    const known = new Set([...kind.options].map((one) => one.value));
    kind.append(...names.filter((name) => !known.has(name)).map((name) => option(name, name)));
  }
  const classNames = ({ labels }) => labels.map(([name]) => name);
  fill(root, html("p", { class: "row" }, source, kind), results);
  watch(kind, (now) => addClasses(classNames(now)), classNames);
  show();
}

export function review(root) {
  const parts = [
    ["disputes", "Disagreements", "No labels disagree.", "These are not learnt from until you settle them."],
    status.finds
      ? ["aside", "Undecided", "No text is undecided.", "Screening cannot stop until you decide these."]
      : ["aside", "Skipped", "No text is skipped.", "These have no label yet."],
    ["doubts", "Worth a second look", "No label is in doubt.", "A model would have given another label."],
  ];
  for (const [path, title, empty, intro] of parts) {
    root.append(html("h2", {}, title), html("div"));
    list(root.lastElementChild, path, { empty, intro });
  }
}
