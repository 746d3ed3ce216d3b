// The classes beside a text, and the box in which one is found or added.

import { breakable, byId, fill, hint, html, leaveControls } from "./dom.js";
import { hue, warn } from "./status.js";
import { isBusy, save, step, takeBack } from "./steps.js";

const FEW = 9; // classes. Among more, the box is for finding one, and an unknown name is more often a slip
const NEAREST = 5;
const NO_TEXT = "no text is open";
const typed = byId("typed");
const choices = byId("choices");

// What the view has put up: { question, queue, saved(reply), show(id) }. With no text, only undo is possible.
let offer = null;

const classes = () => offer.question?.classes ?? [];
const typedName = () => typed.value.trim().replace(/\s+/g, " ");
const fold = (name) => name.normalize("NFKC").toLowerCase(); // the form by which classes are matched

const likeliestMark = () => html("small", {}, "likeliest");

function choice({ name, key, at = classes().length, undecided, isNew }) {
  const aria = { "aria-keyshortcuts": key, "aria-pressed": String(name === offer.question.label) };
  return html(
    "button",
    { type: "button", value: name, "--hue": hue(at), click: () => answer(name), ...aria },
    html("kbd", { "aria-hidden": true, class: !key && "none" }, key),
    html("span", {}, isNew && "New class: ", html("bdi", {}, breakable(name))),
    undecided && html("small", {}, "undecided"),
    name === offer.question.likeliest && likeliestMark(),
  );
}

/** The classes that hold every typed word, or else among many those spelt most like it; then the new one. */
function matches(name) {
  const all = classes().map((one) => ({ ...one, key: null }));
  const sought = fold(name);
  const holding = all.filter((one) => sought.split(" ").every((word) => fold(one.name).includes(word)));
  const triples = [...sought].map((_, at) => sought.slice(at, at + 3));
  const likeness = (one) => triples.filter((triple) => fold(one.name).includes(triple)).length;
  const nearest = all.length > FEW ? all.sort((a, b) => likeness(b) - likeness(a)).slice(0, NEAREST) : [];
  const isNew = !holding.some((one) => fold(one.name) === sought);
  return [...(holding.length ? holding : nearest), ...(isNew ? [{ name, isNew }] : [])];
}

const rows = () => [...choices.querySelectorAll("button")];
const activeRow = () => choices.querySelector(".active");
const presentRow = () => choices.querySelector("[aria-pressed=true]");
const typedRow = () => rows().find((row) => fold(row.value) === fold(typedName()));

/** Mark the row that Enter takes. */
function activate(row) {
  activeRow()?.classList.remove("active");
  row?.classList.add("active");
  row?.scrollIntoView({ block: "nearest" });
}

function draw() {
  const name = typedName();
  const offered = name && offer.question ? matches(name) : classes();
  const first = offer.question && hint("There is no class yet. Press n, type a name, and press Enter.");
  const isSameOrder = rows().every((row, at) => row.value === offered[at]?.name);
  const scrolled = isSameOrder ? choices.scrollTop : 0;
  choices.classList.toggle("many", classes().length > FEW);
  fill(choices, offered.length ? offered.map(choice) : first);
  choices.scrollTop = scrolled;
  if (classes().length <= FEW || !offered.at(-1).isNew) activate(typedRow());
}

export function show(next) {
  offer = next;
  byId("skip").disabled = !offer.question;
  byId("skip").lastElementChild.textContent = offer.question?.label ? "Keep" : "Skip";
  draw();
}

/** Mark a guess that came after its text. No class moves, as a key or click may be on its way. */
export function suggest({ id, likeliest }) {
  if (offer.question?.id !== id || offer.question.likeliest) return;
  offer.question.likeliest = likeliest;
  const row = rows().find((one) => one.value === likeliest);
  row?.append(likeliestMark());
}

export function leaveBox() {
  leaveControls();
  if (!typed.value) return activate(undefined);
  typed.value = "";
  draw();
}

/** Say whether a key or click is taken, which it is unless the page is busy or there is another `obstacle`. */
export function takes(obstacle) {
  const why = isBusy() ? "it came before the page was ready. Give it again if you still mean it" : obstacle;
  warn("key", why ? `A key or click was not taken: ${why}.` : "");
  return !why;
}

/** Without a name, a text keeps its label or its disagreement, and any other is skipped. */
function answer(name) {
  if (!takes(!offer.question && NO_TEXT)) return;
  const shown = offer;
  leaveBox();
  step(() => save(shown, name ?? shown.question.label), "Not saved");
}

function undo() {
  const shown = offer;
  if (takes()) step(() => takeBack(shown), "Not undone");
}

/** Act on a letter or digit or refuse it, and say whether the key was one. */
export function press(key) {
  const chosen = classes().find((one) => one.key === key);
  if (chosen) answer(chosen.name);
  else if (key === "s") answer(null);
  else if (key === "u") undo();
  else if (key === "n") typed.focus();
  else if (/^[a-z0-9]$/.test(key)) takes(offer.question ? `no class has the key ${key}` : NO_TEXT);
  else return false;
  return true;
}

/** The same for a key in the box. Enter takes the typed name, unless the arrows have chosen another. */
export function pressInBox(key) {
  const at = rows().indexOf(activeRow());
  if (key === "Escape") leaveBox();
  else if (key.startsWith("Arrow") && !typed.value && at < 0 && presentRow()) activate(presentRow());
  else if (key === "Enter" && activeRow()) answer(activeRow().value);
  else if (key === "Enter" && typed.value && !offer.question) takes(NO_TEXT);
  else if (key === "Enter") activate(typedRow());
  else if (key === "ArrowDown") activate(rows()[at + 1] ?? rows()[0]);
  else if (key === "ArrowUp") activate(rows()[at - 1] ?? rows().at(-1));
  else return false;
  return true;
}

typed.addEventListener("input", draw);
byId("skip").addEventListener("click", () => answer(null));
byId("undo").addEventListener("click", undo);
