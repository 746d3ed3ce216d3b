// The views that ask about one text after another: Label and Audit.

import { get, post } from "./api.js";
import { button, counted, fill, hint, html, number } from "./dom.js";
import * as picker from "./picker.js";
import { refresh, status, watch } from "./status.js";
import { article } from "./text.js";

/** `frame(card, left)` gives the view's content; `card` is null when the queue is empty. */
async function ask(root, queue, frame) {
  let shown = null;

  function draw({ question, left }) {
    if (!root.isConnected) return;
    shown = question;
    const again = async (id) => draw({ question: await get(`question/${id}`), left });
    fill(root, frame(question && html("div", { class: "card" }, article(question)), left));
    scrollTo(0, 0);
    picker.show({ question, queue, saved: draw, refused: () => again(question.id), undone });
  }

  async function undone(entry, restored) {
    if (restored) return; // it has its earlier answer, so there is nothing to ask
    const [question, { left }] = await Promise.all([get(`question/${entry.id}`), get(`next/${queue}`)]);
    draw({ question, left });
  }

  async function passIfAnsweredElsewhere() {
    const before = shown;
    if (document.hidden || !root.isConnected || !before) return;
    const [{ votes }, next] = await Promise.all([get(`question/${before.id}`), get(`next/${queue}`)]);
    if (shown === before && Object.keys(votes).length > Object.keys(before.votes).length) draw(next);
  }

  document.onvisibilitychange = passIfAnsweredElsewhere;
  draw(await get(`next/${queue}`));
}

const link = (view, text) => html("a", { href: `#${view}` }, text);

export function label(root) {
  const done = html(
    "div",
    { class: "card" },
    html("h2", {}, "No text is left to ask about"),
    hint(link("progress", "Progress"), " has the report and your labelled file."),
  );
  return ask(root, "label", (card) => card ?? done);
}

function drawing(root) {
  const { size, step } = status.audit;
  if (!status.left) return !size && hint("No unlabelled text is left to draw one from.");
  const count = counted(Math.min(step, status.left), "text");
  async function draw() {
    await post("audit", { size: size + step });
    await refresh();
    await audit(root);
  }
  return button(size ? `Add ${count}` : `Draw ${count}`, draw, size ? null : "primary");
}

function auditIntro(root) {
  return html(
    "div",
    { class: "card" },
    html("h2", {}, "How good is the model?"),
    hint(
      "The texts that dal chooses are the hardest, so they cannot tell you. An audit is a random sample. ",
      "You label it without the model's guesses, and the model never learns from it.",
    ),
    drawing(root),
  );
}

function auditDone(root) {
  const card = html("div", { class: "card" });
  watch(
    root,
    () => [status.audit, status.left],
    ({ audit }) => {
      const line = `${number(audit.labelled)} of its ${counted(audit.size, "text")} have a label.`;
      const report = html("a", { href: "#progress", class: "button primary" }, "Read the report");
      fill(
        card,
        html("h2", {}, "The audit is done"),
        hint(line, status.left > 0 && " More texts narrow the intervals."),
        html("p", { class: "row" }, report, drawing(root)),
      );
    },
  );
  return card;
}

export async function audit(root) {
  if (!status.audit.size) return fill(root, auditIntro(root));
  const meter = (left) =>
    html(
      "p",
      { class: "meter" },
      `Audit: ${number(left)} left`,
      html("progress", {
        max: status.audit.size,
        value: status.audit.size - left,
        "aria-label": "The audit",
      }),
    );
  await ask(root, "audit", (card, left) => (card ? [meter(left), card] : auditDone(root)));
}
