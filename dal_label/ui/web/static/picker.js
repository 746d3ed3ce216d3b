// The classes beside a text, and the saving of an answer. The page moves on only when the server has it.

import { post } from "./api.js";
import { breakable, byId, fill, hint, html, sentence } from "./dom.js";
import { chip, hue, refresh, tell, warn } from "./status.js";

const DOUBLE_CLICK = 250; // milliseconds; a second click so soon was not meant for the next text
const picker = byId("picker");
const typed = byId("typed");
const choices = byId("choices");

// What the view has put up: { question, queue, saved(reply), refused(), undone(entry, restored) }.
// `question` is null where only undo is possible.
let offer = null;
let busy = false; // keys are dropped meanwhile, so that none lands on a text not yet seen
let lookup = Promise.resolve(); // of what has been typed
let lastWasAudited = false;
let lastClick = 0;

function setBusy(value) {
  busy = value;
  picker.setAttribute("aria-busy", value);
}

function choice({ name, key, at }, isNew = false) {
  const disabled = offer.question.in_file;
  const isGuess = name === offer.question.likeliest;
  const pressed = String(name === offer.question.label);
  return html(
    "button",
    {
      type: "button",
      disabled,
      "aria-keyshortcuts": key,
      "aria-pressed": pressed,
      "--hue": hue(at),
      click: () => answer(name),
    },
    html("kbd", { "aria-hidden": true, class: !key && "none" }, key),
    html("span", {}, isNew && "New class: ", html("bdi", {}, breakable(name))),
    isGuess && html("small", {}, "likeliest"),
  );
}

function drawChoices(buttons) {
  if (choices.contains(document.activeElement)) document.querySelector("main").focus({ preventScroll: true });
  fill(choices, buttons);
  choices.scrollTop = 0;
}

function drawAll() {
  const classes = offer.question?.classes ?? [];
  const first = offer.question && hint("There is no class yet. Press n, type a name, and press Enter.");
  choices.classList.toggle("many", classes.length > 9);
  drawChoices(classes.length ? classes.map((one) => choice(one)) : first);
}

async function drawMatches() {
  const [asked, text] = [offer, typed.value];
  if (!asked?.question) return;
  if (!text.trim()) return drawAll();
  const classes = asked.question.classes;
  const ranked = classes.map((one) => one.name);
  const { found, nearest, new: name } = await post("matches", { typed: text, ranked });
  if (asked !== offer || text !== typed.value) return;
  const unkeyed = (name) => ({ name, at: classes.find((one) => one.name === name)?.at ?? classes.length });
  const old = (name) => choice(unkeyed(name));
  drawChoices([found.map(old), name && choice(unkeyed(name), true), nearest.map(old)]);
  if (!nearest.length) moveActive(1); // what may be a slip takes a second Enter
}

export function show(next) {
  offer = next;
  picker.hidden = !offer;
  if (!offer) return;
  typed.value = "";
  typed.blur();
  typed.disabled = byId("skip").disabled = !offer.question || offer.question.in_file;
  drawAll();
}

/** Take no answer until the next `show`. */
export function pause() {
  offer = offer && { ...offer, question: null };
}

async function exclusively(work) {
  if (busy) return;
  setBusy(true);
  try {
    await work();
  } finally {
    setBusy(false);
    refresh();
  }
}

async function save({ question, queue, saved, refused }, label) {
  let reply;
  try {
    reply = await post(queue ? `answer/${queue}` : "answer", {
      id: question.id,
      label,
      seen: question.votes,
    });
  } catch (error) {
    warn(`Your answer was not saved. ${sentence(error.message)}`);
    return refused().catch(() => {}); // the alert has said why the server cannot be asked
  }
  warn("");
  lastWasAudited = reply.saved.audited;
  tell(
    reply.saved.label ? ["Saved ", chip(reply.saved.label)] : "Skipped",
    html("bdi", { class: "echo" }, reply.saved.text),
  );
  await saved(reply);
}

function answer(label) {
  if (offer?.question && !offer.question.in_file) return exclusively(() => save(offer, label));
}

async function takeBack({ queue, undone }) {
  let reply;
  try {
    reply = await post("undo", { audit: queue ? queue === "audit" : lastWasAudited });
  } catch (error) {
    return warn(`Nothing was undone. ${sentence(error.message)}`);
  }
  warn("");
  if (!reply.undone) return tell("There is nothing to undo");
  const { label, text } = reply.undone;
  const restored = ["Back to ", label ? chip(label) : "skipped"];
  tell(reply.restored ? restored : "Took back the answer to", html("bdi", { class: "echo" }, text));
  await undone(reply.undone, reply.restored);
}

function undo() {
  if (offer) return exclusively(() => takeBack(offer));
}

/** Act on a key, and say whether it was one of ours. */
export function press(key) {
  const chosen = offer?.question?.classes.find((one) => one.key === key);
  if (chosen) answer(chosen.name);
  else if (offer && key === "s") answer(null);
  else if (offer && key === "u") undo();
  else if (offer && key === "n") typed.focus();
  else return false;
  return true;
}

function moveActive(step) {
  const buttons = [...choices.querySelectorAll("button")];
  const at = buttons.findIndex((one) => one.classList.contains("active"));
  const next = buttons[Math.max(0, Math.min(buttons.length - 1, at + step))];
  buttons[at]?.classList.remove("active");
  next?.classList.add("active");
  next?.scrollIntoView({ block: "nearest" });
}

typed.addEventListener("input", () => {
  choices.querySelector(".active")?.classList.remove("active");
  lookup = drawMatches();
});

typed.addEventListener("keydown", async (event) => {
  if (event.isComposing || !["Enter", "Escape", "ArrowDown", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  if (event.repeat && event.key === "Enter") return;
  if (event.key === "Escape") return show(offer);
  await lookup;
  const active = choices.querySelector(".active");
  if (event.key === "Enter" && active) active.click();
  else moveActive(event.key === "ArrowUp" ? -1 : 1);
});

function dropDoubleClick(event) {
  if (event.detail > 1 && event.timeStamp - lastClick < DOUBLE_CLICK) event.stopPropagation();
  lastClick = event.timeStamp;
}

picker.addEventListener("click", dropDoubleClick, { capture: true });
byId("skip").addEventListener("click", () => answer(null));
byId("undo").addEventListener("click", undo);
