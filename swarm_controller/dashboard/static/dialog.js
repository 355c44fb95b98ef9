// The one dialog, which asks for what an action needs.

import { h } from "./dom.js";
import { button } from "./widgets.js";
import { redraw, state } from "./state.js";
import { toast } from "./toasts.js";

let count = 0;

/**
 * `fields` is a view, or a function that gives one anew for each draw.
 * `submit` gets the form's values, and returns what to say. If it throws, or returns nothing, the dialog stays.
 * `other` is a second way out: its `label`, and a `submit` that needs no values.
 */
export function ask(title, verb, fields, submit, other) {
  state.dialog = {
    key: `dialog ${++count}`,
    title,
    verb,
    fields,
    submit,
    other,
    error: null,
    busy: false,
  };
  redraw();
}

export function dialog() {
  const open = state.dialog;
  if (!open) return null;
  const close = () => document.querySelector("dialog")?.close();
  const onclose = () => {
    if (state.dialog === open) state.dialog = null;
    redraw();
  };
  const run = async (submit, values) => {
    if (open.busy) return;
    [open.busy, open.error] = [true, null];
    redraw();
    try {
      const done = await submit(values);
      if (done) {
        toast(done);
        if (state.dialog === open) close();
        return;
      }
    } catch (error) {
      if (state.dialog === open) open.error = error.message;
      else toast(error.message, true);
    }
    open.busy = false;
    redraw();
  };
  return h(
    "dialog",
    { key: open.key, created: (node) => node.showModal(), onclose, "aria-label": open.title },
    h(
      "form",
      { onsubmit: (event) => run(open.submit, formValues(event)) },
      h("h2", {}, open.title),
      typeof open.fields === "function" ? open.fields() : open.fields,
      open.error && h("p.error", { role: "alert" }, open.error),
      h(
        "footer",
        {},
        open.other && button(open.other.label, () => run(open.other.submit), { class: "other" }),
        button("Cancel", close),
        h("button.primary", { "aria-disabled": open.busy }, open.verb),
      ),
    ),
  );
}

export function formValues(event) {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.currentTarget));
}

export function field(label, control, hint) {
  return [h("label", {}, label, control), hint && h("p.quiet", {}, hint)];
}
