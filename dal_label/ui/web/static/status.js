// The frame around every view: counts, messages, and what the model is doing.

import { get } from "./api.js";
import { breakable, byId, fill, html, number, sentence } from "./dom.js";

const POLL = 2000; // milliseconds
const alert = byId("alert");
const notices = byId("notices");

export let status = null;
let watcher = null;
let unreachable = false; // whether the alert is the poll's own, which goes when the server is back
let requests = 0;
let latest = 0; // the request that `status` came from; replies may overtake each other
export let advice = ""; // whether to label more, as of the last training

/** Call `draw` now, and whenever what `shown` returns has changed while `root` is on the page. */
export function watch(root, shown, draw) {
  if (!root.isConnected) return;
  let before = null;
  watcher = () => {
    const now = JSON.stringify(shown());
    if (root.isConnected && now !== before) draw(status);
    before = now;
  };
  watcher();
}

export function warn(text) {
  unreachable = false;
  alert.textContent = text;
  alert.hidden = !text;
}

export function tell(...children) {
  fill(byId("last"), children);
}

/** Classes that are neighbours in the folder's order get hues far apart. */
export const hue = (at) => (175 + at * 137.5) % 360;

export function chip(name) {
  const at = status.labels.findIndex(([other]) => other === name);
  return html("bdi", { class: "chip", "--hue": hue(at < 0 ? status.labels.length : at) }, breakable(name));
}

function modelLine() {
  if (status.work) return `${status.work}…`;
  if (status.failure) return `The training failed: ${status.failure}`;
  if (!status.trainable) return "The model starts once two classes have labels";
  if (status.training) return "Training…";
  return advice.split(":")[0];
}

function drawNotices() {
  const fresh = status.notices.slice(Number(sessionStorage.getItem(location.pathname)));
  notices.hidden = !fresh.length;
  fill(
    notices.firstElementChild,
    fresh.map((text) => html("li", {}, text)),
  );
}

function drawFrame() {
  document.title = `${status.name} · dal`;
  byId("name").textContent = status.name;
  const found = status.finds && [html("b", {}, number(status.finds.known)), " found · "];
  fill(
    byId("count"),
    found,
    html("b", {}, number(status.labelled)),
    " labelled · ",
    status.audit.size > 0 && `${number(status.audit.size)} in the audit · `,
    `${number(status.left)} left`,
  );
  byId("disputes").textContent = number(status.disputes);
  byId("disputes").hidden = !status.disputes;
  byId("model").textContent = modelLine();
  byId("model").title = status.failure || advice;
  byId("model").className = status.work || status.training ? "working" : status.failure ? "failed" : "";
  byId("advice").textContent = status.trainable ? advice : "";
  drawNotices();
}

export async function advise() {
  ({ advice } = await get("advice"));
  drawFrame();
  watcher?.();
}

/** After a training, even one too short to be seen running, and when the texts run out or return. */
function adviceIsDue(now) {
  if (!status || !now.left !== !status.left) return true;
  return !now.training && (status.training || !advice || now.changes.length !== status.changes.length);
}

export async function refresh() {
  const request = ++requests;
  try {
    const now = await get("status");
    if (unreachable) warn("");
    if (request < latest) return;
    latest = request;
    if (JSON.stringify(now) === JSON.stringify(status)) return;
    const due = adviceIsDue(now);
    status = now;
    if (due) advise();
  } catch (error) {
    if (alert.hidden) {
      warn(sentence(error.message));
      unreachable = true;
    }
    return;
  }
  drawFrame();
  watcher?.();
}

export async function poll() {
  if (!document.hidden || !status) await refresh();
  setTimeout(poll, POLL);
}

notices.lastElementChild.addEventListener("click", () => {
  sessionStorage.setItem(location.pathname, status.notices.length);
  drawNotices();
});
