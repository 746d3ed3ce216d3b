// The steps that change which text is on show: loading, saving and undoing. They run one at a time, in the
// person's order, and none moves the focus. An answer is taken only between steps, for a text on show.

import { get, GONE, post } from "./api.js";
import { byId, fill, html, sentence } from "./dom.js";
import { chip, refresh, tell, warn } from "./status.js";

const PATIENCE = 1500; // milliseconds

let steps = Promise.resolve();
let underWay = 0;
const given = []; // this tab's answers, the latest last
let undoable = null; // the answer that the line below Undo names

export const isBusy = () => underWay > 0;

function count(change) {
  underWay += change;
  byId("picker").setAttribute("aria-busy", isBusy());
}

const echo = (text) => html("bdi", { class: "echo" }, text);
const named = ({ label, text }) => [label ? chip(label) : html("span", {}, "the skip of"), echo(text)];

async function offerUndo() {
  undoable = given.at(-1) ?? (await get("answers", { count: 1 })).entries[0];
  fill(byId("undoable"), undoable && ["Undo takes back ", named(undoable)]);
}

/** `failure` starts the message if the work fails or takes long. */
export function step(work, failure = "Not loaded") {
  count(1);
  steps = steps.then(async () => {
    const slow = setTimeout(warn, PATIENCE, "slow", `${failure} yet. ${GONE}`);
    await work().catch((error) => warn("refused", `${failure}. ${sentence(error.message)}`));
    await offerUndo().catch(() => {}); // `refresh` says what is wrong with the server
    clearTimeout(slow);
    warn("slow", "");
    count(-1);
    if (!isBusy()) refresh();
  });
}

/** Give the offered text a class, or skip it with null. A refusal shows the text as it now stands. */
export async function save({ question, queue, saved, show }, label) {
  const answer = { id: question.id, label, seen: question.votes };
  const reply = await post(queue ? `answer/${queue}` : "answer", answer).catch(async (error) => {
    await show(question.id).catch(() => {});
    throw error;
  });
  warn("refused", "");
  const isDisputed = new Set(Object.values(reply.saved.votes)).size > 1; // a skip has left it as it was
  if (!isDisputed) given.push(reply.saved);
  const done = reply.saved.label ? ["Saved ", named(reply.saved)] : ["Skipped ", echo(reply.saved.text)];
  tell(isDisputed ? "Its labels still disagree" : done);
  step(() => saved(reply));
}

export async function takeBack({ show }) {
  if (!undoable) return tell("There is nothing to undo");
  given.pop();
  const { id, label } = await post("undo", { id: undoable.id, seen: undoable.votes });
  warn("refused", "");
  tell("Took back ", named(undoable), label && [" It is now ", chip(label)]);
  step(() => show(id));
}

/** After a rename, the tab's answers no longer have the names that it knows. */
export const forgetAnswers = () => given.splice(0);
