// The views that list texts: Search, Answers and Review. The selected entry opens, and takes an answer.

import { get, inTurn } from "./api.js";
import { button, counted, fill, hint, html, sentence, waiting } from "./dom.js";
import * as picker from "./picker.js";
import { article, summary } from "./text.js";

const MORE = 50;
let selected = null; // { item, entry, words }
const rows = new WeakMap(); // the same, by the list's item

const items = () => [...document.querySelectorAll("#view .entries > li")];

function close(row) {
  row.item.removeAttribute("aria-current");
  fill(row.item, summary(row.entry, row.words));
}

async function select(row) {
  if (selected && selected !== row) {
    picker.pause();
    close(selected);
  }
  selected = row;
  const question = await get(`question/${row.entry.id}`);
  if (selected !== row || !row.item.isConnected) return;
  row.entry = { ...row.entry, label: question.label, votes: question.votes };
  row.item.setAttribute("aria-current", true);
  fill(row.item, article({ ...question, rival: row.entry.rival }, row.words));
  row.item.focus({ preventScroll: true });
  row.item.scrollIntoView({ block: row.item.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
  picker.show({ question, saved: (reply) => saved(row, reply.saved), refused: () => select(row), undone });
}

const neighbour = (step) => rows.get(items()[items().indexOf(selected?.item) + step]);

function saved(row, { label, votes }) {
  row.entry = { ...row.entry, label, votes, rival: null };
  if (selected === row) return select(neighbour(1) ?? row);
  close(row);
}

function undone(entry) {
  const row = items()
    .map((item) => rows.get(item))
    .find((row) => row.entry.id === entry.id);
  return row && select(row);
}

/** Select the entry above or below, and say whether the view has a list. */
export function move(step) {
  if (neighbour(step)) select(neighbour(step));
  return items().length > 0;
}

function listItem(entry, words) {
  const row = { entry, words };
  row.item = html(
    "li",
    { tabindex: -1, click: () => selected !== row && select(row) },
    summary(entry, words),
  );
  rows.set(row.item, row);
  return row.item;
}

/** Fill `root` from the list at `path`. `heading(count, more)` gives the line above it. */
async function list(root, path, heading, words = "", count = MORE) {
  const { entries, more } = await get(path, { words, count });
  if (!root.isConnected) return;
  const shown = entries.map((entry) => listItem(entry, words));
  const further = more && button("Show more", () => list(root, path, heading, words, count + MORE));
  fill(root, hint(heading(entries.length, more)), html("ol", { class: "entries" }, shown), further);
  const first = shown[count - MORE];
  if (first && (count > MORE || !selected?.item.isConnected)) await select(rows.get(first));
}

const withArrows = (text) => [`${text} `, html("kbd", {}, "↑"), " ", html("kbd", {}, "↓"), " choose one."];

let searched = "";

export async function search(root) {
  const input = html("input", {
    type: "search",
    dir: "auto",
    value: searched,
    placeholder: "Words that a text must hold",
    "aria-label": "Search the texts",
  });
  const results = html("div", {}, hint("Labelling a few hits is the quickest way to start a rare class."));
  function heading(count, more) {
    if (!count) return "No text holds all of these words.";
    return withArrows(`${more ? "The first " : ""}${counted(count, "text")}.`);
  }
  function submit(event) {
    event.preventDefault();
    searched = input.value;
    selected = null;
    picker.show(null);
    return list(results, "search", heading, searched);
  }
  fill(
    root,
    html("form", { class: "row", role: "search", submit }, input, html("button", {}, "Search")),
    results,
  );
  input.select();
  input.focus();
}

export function answers(root) {
  const heading = (count) =>
    count
      ? withArrows("Your answers, the latest first. A new answer replaces the old.")
      : "There are no answers yet.";
  return list(root, "answers", heading);
}

export async function review(root) {
  const disputes = html("div");
  const doubts = html("div", {}, waiting("Checking the labels…"));
  fill(root, html("h2", {}, "Disagreements"), disputes, html("h2", {}, "Labels worth a second look"), doubts);
  await list(disputes, "disputes", (count) =>
    count ? withArrows("These are not learnt from until you settle them.") : "No answers disagree.",
  );
  const heading = (count) =>
    count
      ? withArrows("A model that did not see these labels would have given another.")
      : "No label is in doubt.";
  await inTurn(root, () => list(doubts, "doubts", heading)).catch((error) =>
    fill(doubts, hint(sentence(error.message))),
  );
}
