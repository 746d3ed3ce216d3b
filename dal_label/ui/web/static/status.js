// The frame around every view: counts, messages, and what the model is doing. All come from one status.

import { attempt, GONE } from "./api.js";
import { byId, fill, html, number, sentence } from "./dom.js";

const POLL = 2000; // milliseconds
const notices = byId("notices");
const alerts = { key: "", slow: "", refused: "", unreachable: "", files: "" };

export let status = null;
let watchers = [];
let requests = 0;
let latest = 0; // the request that `status` came from; replies may overtake each other

/** Call `draw(status)` now, and whenever `shown(status)` changes, while `root` is on the page. */
export function watch(root, draw, shown = (status) => status.version) {
  let before = null;
  function check() {
    const now = JSON.stringify(shown(status));
    if (now !== before) draw(status);
    before = now;
  }
  watchers.push({ root, check });
  check();
}

export function warn(kind, text) {
  alerts[kind] = text;
  const parts = [alerts.slow || alerts.refused || alerts.unreachable, alerts.key, alerts.files];
  const shown = parts.filter(Boolean).join(" ");
  if (shown !== byId("alert").textContent) fill(byId("alert"), shown);
}

export const tell = (...children) => fill(byId("last"), children);

/** Classes that are neighbours in the folder's order get hues far apart. */
export const hue = (at) => (175 + at * 137.5) % 360;

export function chip(name) {
  const at = status.labels.findIndex(([other]) => other === name);
  return html("bdi", { class: "chip", "--hue": hue(at < 0 ? status.labels.length : at) }, name);
}

function modelLine() {
  if (status.work) return `${status.work}…`;
  if (status.failure) return `The training failed: ${status.failure}`;
  if (!status.trainable) return "The model starts once two classes have labels";
  return status.training ? "Training…" : "";
}

function drawNotices() {
  const fresh = status.notices.slice(Number(sessionStorage.getItem(location.pathname)));
  const items = fresh.map((text) => html("li", {}, text));
  notices.hidden = !fresh.length;
  fill(notices.firstElementChild, items);
}

function drawFrame() {
  document.title = `${status.name} · dal`;
  byId("name").textContent = status.name;
  const count = ([value, what], at) => [at > 0 && " · ", html("b", {}, number(value)), ` ${what}`];
  fill(byId("count"), status.counts.map(count));
  fill(byId("disputes"), status.disputes > 0 && number(status.disputes));
  fill(byId("model"), modelLine()).title = status.failure;
  byId("model").className = status.work || status.training ? "working" : status.failure ? "failed" : "";
  fill(byId("basis"), status.has_model && status.basis);
  fill(byId("advice"), html("b", {}, status.advice[0]), status.advice.slice(1));
  byId("advice").classList.toggle("done", !status.label_more);
  document.querySelector("nav [href='#audit']").hidden = Boolean(status.finds);
  warn("files", status.warning);
  drawNotices();
}

export async function refresh() {
  const request = ++requests;
  const reply = await attempt("status");
  if (request < latest) return;
  if (!reply?.ok) return warn("unreachable", reply ? sentence(reply.content) : GONE);
  const now = JSON.parse(reply.content);
  warn("unreachable", "");
  latest = request;
  if (JSON.stringify(now) === JSON.stringify(status)) return;
  status = now;
  drawFrame();
  watchers = watchers.filter(({ root }) => root.isConnected);
  for (const { check } of watchers) check();
}

/** Keep the status up to date. This returns once there is one. */
export async function poll() {
  if (!document.hidden || !status) await refresh();
  const next = new Promise((resolve) => setTimeout(resolve, POLL)).then(poll);
  if (!status) await next;
}

document.addEventListener("visibilitychange", refresh);
notices.lastElementChild.addEventListener("click", () => {
  sessionStorage.setItem(location.pathname, status.notices.length);
  drawNotices();
});
