// The view in which classes are renamed and merged.

import { post } from "./api.js";
import { card, counted, fill, hint, html, number } from "./dom.js";
import { chip, refresh, tell, warn, watch } from "./status.js";
import { forgetAnswers, step } from "./steps.js";

export function classes(root) {
  const ticks = html("div", { class: "ticks" });
  const names = { placeholder: "New name", "aria-label": "New name" };
  const input = html("input", { dir: "auto", required: true, ...names });
  const send = html("button");
  const ticked = () => [...ticks.querySelectorAll(":checked")].map((box) => box.value);

  /** The server says which classes would become one, and merges only those that it is told. */
  async function rename(request) {
    let done = await post("rename", { ...request, merging: [] });
    if (done.merging) {
      if (!confirm(`Merge ${done.merging.join(", ")} into one class? Undo does not part them again.`)) return;
      done = await post("rename", { ...request, merging: done.merging });
    }
    warn("refused", "");
    forgetAnswers();
    await refresh();
    tell(done.merged ? "Merged into " : "Renamed to ", chip(done.new), ` ${counted(done.labels, "label")}`);
  }

  function submit(event) {
    event.preventDefault();
    const request = { old: ticked(), new: input.value };
    step(() => rename(request), "Not renamed");
  }

  function change() {
    send.disabled = !ticked().length;
    send.textContent = ticked().length > 1 ? "Merge" : "Rename";
  }

  function draw({ labels }) {
    const box = (name) => html("input", { type: "checkbox", value: name, checked: ticked().includes(name) });
    const line = ([name, count]) => html("label", {}, box(name), chip(name), html("span", {}, number(count)));
    fill(ticks, labels.length ? labels.map(line) : "There is no class yet: give a text one.");
    change();
  }

  const how = hint("Tick one class to rename it, or several to merge them. Your own file stays as it is.");
  const row = html("p", { class: "row pinned" }, input, send);
  const content = card("Rename or merge classes", how, ticks, row);
  fill(root, html("form", { submit, change }, content));
  watch(ticks, draw, (status) => status.labels);
}
