// The views that ask about one text after another: Label and Audit.

import { get, post } from "./api.js";
import { button, card, counted, fill, hint, html, link, number } from "./dom.js";
import * as picker from "./picker.js";
import { watch } from "./status.js";
import { step } from "./steps.js";
import { article } from "./text.js";

const PURPOSE = `The texts that dal chooses are the hardest, so they cannot tell you. An audit is a random
  sample. You label it without the model's guesses, and the model never learns from it.`;

const guessesByNames = (status) => status.has_model && status.names > 0;
const suggest = async (id) => picker.suggest((await get(`question/${id}`)).question);

/** Show the queue's texts in `place`, and after the last, what `end(status, askAnew)` gives. */
function ask(place, queue, end) {
  const askAnew = async () => draw(await get(`next/${queue}`));
  const show = async (id) => draw(await get(`question/${id}`, { queue }));
  async function draw({ question }) {
    if (!place.isConnected) return;
    const content = html("div", { class: question && "card" }, question && article(question));
    fill(place, content);
    if (!question) watch(content, (status) => fill(content, end(status, askAnew)));
    scrollTo(0, 0);
    picker.show({ question, queue, saved: draw, show });
    if (question && !question.likeliest && !question.audited)
      watch(content, (status) => guessesByNames(status) && suggest(question.id), guessesByNames);
  }
  step(askAnew);
}

function labelEnd({ left, audit_left, skipped, disputes, undecided, finds }) {
  const lead = (count, view, what) =>
    count > 0 && html("p", {}, link(view, `${counted(count, "text")} ${what}`));
  const open = [lead(skipped, "review", "skipped"), lead(disputes, "review", "with labels that disagree")];
  const waiting = [
    lead(left, "label", "to ask about"),
    lead(audit_left, "audit", "of the audit"),
    ...(finds ? [lead(undecided, "review", "undecided")] : open),
  ];
  const unfinished = finds ? "Still to decide" : "Still without a label";
  const title = waiting.some(Boolean) ? unfinished : "Every text has a label";
  return card(title, waiting, hint(link("progress", "Progress"), " has the report and your labelled file."));
}

export const label = (root) => ask(root, "label", labelEnd);

function auditEnd({ left, audit_size: size, audit_labelled: labelled, audit_usual: usual }, askAnew) {
  async function draw() {
    await post("audit", { size: size + usual });
    await askAnew();
  }
  const offer = `${size ? "Add" : "Draw"} ${counted(Math.min(usual, left), "text")}`;
  const more = left ? button(offer, () => step(draw, "Not drawn")) : hint("No unlabelled text is left.");
  const done = `${number(labelled)} of the audit's ${counted(size, "text")} have a label. `;
  const result = hint(done, link("progress", "Read the report"), ". More texts make it more exact.");
  return card("How good is the model?", size ? result : hint(PURPOSE), more);
}

export function audit(root) {
  const [meter, place] = [html("p", { class: "meter" }), html("div")];
  fill(root, meter, place);
  watch(meter, ({ audit_size: size, audit_left: open }) => {
    const bar = html("progress", { max: size, value: size - open, "aria-label": "The audit" });
    fill(meter, open > 0 && [`Audit: ${number(open)} left`, bar]);
  });
  ask(place, "audit", auditEnd);
}
