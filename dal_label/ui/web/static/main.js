// Shows the view that the address names, and hands out the keys and clicks. Only these move the focus.

import { audit, label } from "./asking.js";
import { classes } from "./classes.js";
import { byId, html, leaveControls, sentence } from "./dom.js";
import { answers, move, review, search } from "./lists.js";
import * as picker from "./picker.js";
import { progress } from "./progress.js";
import { poll, warn } from "./status.js";

const VIEWS = new Map(Object.entries({ label, search, answers, review, classes, audit, progress }));
const DOUBLE_CLICK = 600; // milliseconds: a little over the 500 that desktops allow
const COMPOSING = 229; // the keyCode of an input method's key: Safari gives no other sign of its Enter
let lastClick = null;

/** Each visit gets a new root. A late reply for an earlier one finds its root off the page. */
function showView() {
  const name = VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "label";
  const root = html("div", { id: "view" });
  byId("view").replaceWith(root);
  document.body.dataset.view = name;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  warn("refused", "");
  warn("key", "");
  picker.show({});
  picker.leaveBox();
  scrollTo(0, 0);
  VIEWS.get(name)(root);
}

function go(hash) {
  if (hash !== location.hash) history.pushState(null, "", hash);
  showView();
  return true;
}

/** Digits work without Shift on a French keyboard, and letters on one of another script. */
function keyOf(event) {
  if (/^[a-z0-9/]$/i.test(event.key)) return event.key.toLowerCase();
  return /^(?:Digit|Key)(.)$/.exec(event.code)?.[1].toLowerCase() ?? event.key;
}

/** Act on a key, and say whether the browser should leave it alone. A key that is held down acts once. */
function act(event) {
  const { key, repeat, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return false;
  if (event.isComposing || event.keyCode === COMPOSING) return false;
  if (repeat && ["Enter", "Escape"].includes(key)) return true;
  if (target === byId("typed")) return picker.pressInBox(key);
  if (key === "Escape") return document.body.dataset.view !== "label" && go("#label");
  if (target.matches("select")) return false;
  if (key === "ArrowDown" || key === "ArrowUp") return move(key === "ArrowDown" ? 1 : -1);
  if (repeat || target.matches("input:not([type=checkbox])")) return false;
  if (keyOf(event) === "/") return go("#search");
  return byId("picker").checkVisibility() && picker.press(keyOf(event));
}

function isSecondClick({ detail, timeStamp, x, y }) {
  const isNear = lastClick && Math.hypot(x - lastClick.x, y - lastClick.y) < 10;
  return detail === 2 || (isNear && timeStamp - lastClick.timeStamp < DOUBLE_CLICK);
}

/** A clicked button loses the focus, or Space would press it again. A double click presses it once. */
function click(event) {
  const control = event.target.closest("button, a[href^='#']");
  if (control?.hash) {
    event.preventDefault();
    go(control.hash);
  } else if (control?.type === "button" && event.detail > 0) {
    leaveControls();
    if (isSecondClick(event)) {
      event.stopPropagation();
      if (control.closest("#picker")) picker.takes("a double click counts once");
    } else lastClick = event;
  }
}

addEventListener("unhandledrejection", (event) => warn("refused", sentence(event.reason.message)));
await poll();
addEventListener("keydown", (event) => act(event) && event.preventDefault());
addEventListener("click", click, { capture: true });
addEventListener("popstate", showView);
showView();
