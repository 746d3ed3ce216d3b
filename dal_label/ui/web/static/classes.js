// The view in which classes are renamed and merged.

import { post } from "./api.js";
import { counted, fill, hint, html, number, sentence } from "./dom.js";
import { chip, refresh, status, tell, warn } from "./status.js";

export function classes(root) {
  if (!status.labels.length) return fill(root, hint("There is no class yet: give a text one."));
  const boxes = status.labels.map(([name]) => html("input", { type: "checkbox", value: name }));
  const input = html("input", {
    dir: "auto",
    required: true,
    placeholder: "New name",
    "aria-label": "New name",
  });
  const submit = html("button", { class: "primary", disabled: true }, "Rename");
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);

  /** The classes that would become one, with the class that has the new name already. */
  async function merging() {
    const { found, new: isNew } = await post("matches", { typed: input.value, ranked: [] });
    return [...new Set([...ticked(), ...(isNew === null ? found.slice(0, 1) : [])])];
  }

  async function rename(event) {
    event.preventDefault();
    try {
      const names = await merging();
      if (names.length === 1 && names[0] === input.value.trim().toLowerCase())
        return warn("That is its name already.");
      if (
        names.length > 1 &&
        !confirm(`Merge ${names.join(", ")} into one class? Undo does not part them again.`)
      )
        return;
      const done = await post("rename", { old: ticked(), new: input.value });
      warn("");
      await refresh();
      tell(done.merged ? "Merged into " : "Renamed to ", chip(done.new), ` ${counted(done.labels, "label")}`);
    } catch (error) {
      return warn(`Nothing was renamed. ${sentence(error.message)}`);
    }
    classes(root);
  }

  function change() {
    submit.disabled = !ticked().length;
    submit.textContent = ticked().length > 1 ? "Merge" : "Rename";
  }

  const line = ([name, count], at) =>
    html("label", {}, boxes[at], chip(name), html("span", {}, number(count)));
  fill(
    root,
    html(
      "form",
      { class: "card", submit: rename, change },
      html("h2", {}, "Rename or merge classes"),
      hint("Tick one class to rename it, or several to merge them. Your own file stays as it is."),
      html("div", { class: "ticks" }, status.labels.map(line)),
      html("p", { class: "row pinned" }, input, submit),
    ),
  );
}
