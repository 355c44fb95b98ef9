// Word of how an action went. A failure stays until it is dismissed.

import { h } from "./dom.js";
import { button } from "./widgets.js";
import { redraw, state } from "./state.js";

const TOAST_MS = 5000;
const MAX_TOASTS = 4;

let count = 0;

export function toast(text, failed = false) {
  const one = { text, failed, key: ++count };
  state.toasts = [...state.toasts, one].slice(-MAX_TOASTS);
  if (!failed) setTimeout(() => dismiss(one), TOAST_MS);
  redraw();
}

export function toasts() {
  return h(
    "div.toasts",
    { role: "status" },
    state.toasts.map((one) =>
      h(
        "div.toast",
        { key: one.key, class: one.failed && "failed" },
        h("span", {}, one.text),
        button("×", () => dismiss(one), { "aria-label": "Dismiss" }),
      ),
    ),
  );
}

function dismiss(one) {
  state.toasts = state.toasts.filter((other) => other !== one);
  redraw();
}
