// Builds elements. A string always becomes a text node, so nothing of the person's is ever read as markup.

export const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and what is false, null or empty is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** An attribute that is a function listens to the event of its name; `--name` sets a variable of the style. */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const button = (label, click) => html("button", { type: "button", click }, label);
export const link = (view, text) => html("a", { href: `#${view}` }, text);
export const card = (title, ...children) =>
  html("section", { class: "card" }, html("h2", {}, title), children);
export const hint = (...children) => html("p", { class: "hint" }, children);
export const waiting = (text) => html("p", { class: "hint working" }, text);

/** Take the focus from a box or a button, so that keys answer and Space scrolls. */
export const leaveControls = () => document.querySelector("main").focus({ preventScroll: true });

/** A name such as lost_or_stolen_card may break after each underscore. */
export const breakable = (name) => name.split(/(?<=_)/).map((part, at) => [at > 0 && html("wbr"), part]);

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function sentence(text) {
  const start = text.startsWith("dal ") ? "d" : text.charAt(0).toUpperCase();
  return start + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");
}
