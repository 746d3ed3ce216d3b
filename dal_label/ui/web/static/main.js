// Shows the view that the address names, and hands out the keys.

import { audit, label } from "./asking.js";
import { classes } from "./classes.js";
import { byId, html, sentence } from "./dom.js";
import { answers, move, review, search } from "./lists.js";
import * as picker from "./picker.js";
import { progress } from "./progress.js";
import { poll, status, warn } from "./status.js";

const VIEWS = new Map(Object.entries({ label, search, answers, review, classes, audit, progress }));

/** Each visit gets a new root. A late reply for an earlier one finds its root off the page. */
function showView() {
  if (!status) return;
  const name = VIEWS.has(location.hash.slice(1)) ? location.hash.slice(1) : "label";
  const root = html("div", { id: "view" });
  byId("view").replaceWith(root);
  document.body.dataset.view = name;
  for (const link of document.querySelectorAll("nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  picker.show(null);
  document.querySelector("main").focus({ preventScroll: true });
  scrollTo(0, 0);
  return VIEWS.get(name)(root);
}

function go(name) {
  if (document.body.dataset.view !== name) location.hash = name;
  else byId("view").querySelector("input")?.select();
  return true;
}

/** Digits work without Shift on a French keyboard, and letters on one of another script. */
function keyOf(event) {
  if (/^[a-z0-9/]$/i.test(event.key)) return event.key.toLowerCase();
  return /^(?:Digit|Key)(.)$/.exec(event.code)?.[1].toLowerCase() ?? event.key;
}

function act(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return false;
  if (event.key === "Escape") return go("label");
  if (event.target.matches("input:not([type=checkbox])")) return false;
  if (event.key === "ArrowDown" || event.key === "ArrowUp") return move(event.key === "ArrowDown" ? 1 : -1);
  if (event.repeat) return false; // a key that is held down answers one text
  return keyOf(event) === "/" ? go("search") : picker.press(keyOf(event));
}

addEventListener("keydown", (event) => act(event) && event.preventDefault());
addEventListener("hashchange", showView);
addEventListener("unhandledrejection", (event) => warn(sentence(event.reason.message)));
poll().then(showView);
