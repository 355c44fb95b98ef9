// A long text shows its start and its end, with a button for what lies between.

import { h, lazy } from "./dom.js";
import { count } from "./format.js";
import { markdown, openFence } from "./markdown.js";
import { afterDraw } from "./state.js";
import { button } from "./widgets.js";

/** In lines and characters: the most that is shown whole, and else how much of each end. */
const SIZES = {
  full: { whole: [48, 4000], start: [16, 1500], end: [8, 700] },
  brief: { whole: [8, 600], start: [3, 240], end: [2, 160] },
};
const PIECE_CHARS = 20_000;
const MAX_UNFOLDED = 50;

/** The keys of the texts that are unfolded. It is replaced on each change. */
export let unfolded = [];

/** `key` tells this text from all others on the page. */
export function folded(key, text, { asMarkdown = false, size = "full" } = {}) {
  const isOpen = unfolded.includes(key);
  const show = (part, fence = "") => (asMarkdown && markdown(fence + part)) || plain(part);
  return lazy("div.folded", {}, [key, text, isOpen], () => {
    const whole = (text ?? "").trimEnd();
    const limits = SIZES[size];
    if (endOfStart(whole, limits.whole) === whole.length) return show(whole);
    const fold = (label) =>
      button(label, (event) => toggle(key, event.target), {
        key: "fold",
        class: "fold",
        "aria-expanded": isOpen,
      });
    if (isOpen) return [fold("Fold"), show(whole)];
    const [most, to] = [endOfStart(whole, limits.start), startOfEnd(whole, limits.end)];
    const lastGap = whole.lastIndexOf("\n\n", most); // Or a table would be cut from its head.
    const from = lastGap > most / 2 ? lastGap : most;
    const [start, end] = [whole.slice(0, from), whole.slice(to)];
    return [
      show(whole[from] === "\n" ? start : `${start}…`),
      fold(`Show ${count(to - from, "more character")}`),
      show(
        whole[to - 1] === "\n" ? end : `…${end}`,
        asMarkdown ? openFence(whole.slice(0, to)) : "",
      ),
    ];
  });
}

export function prose(key, text, size) {
  return folded(key, text, { asMarkdown: true, size });
}

function toggle(key, control) {
  if (unfolded.includes(key)) {
    unfolded = unfolded.filter((other) => other !== key);
    afterDraw(() => control.scrollIntoView({ block: "nearest" }));
    return;
  }
  unfolded = [...unfolded.slice(1 - MAX_UNFOLDED), key];
  // A transcript grows upwards, which would move the text away from its reader.
  const text = control.parentNode;
  const top = text.getBoundingClientRect().top;
  afterDraw(() => text.closest(".transcript")?.scrollBy(0, text.getBoundingClientRect().top - top));
}

/** In pieces, of which the browser lays out only those in view. */
function plain(text) {
  if (text.length <= PIECE_CHARS) return h("p.text", {}, text);
  const pieces = [];
  for (let rest = text; rest;) {
    const end = endOfStart(rest, [500, PIECE_CHARS]);
    const length = end + (rest[end] === "\n");
    pieces.push(h("p.text.piece", {}, rest.slice(0, length)));
    rest = rest.slice(length);
  }
  return h("div", {}, pieces);
}

function endOfStart(text, [lines, chars]) {
  const start = text.slice(0, chars).split("\n", lines).join("\n");
  if (start.length < chars || start.length === text.length) return start.length;
  const lastBreak = Math.max(start.lastIndexOf("\n"), 0);
  return lastBreak > chars / 2 ? lastBreak : betweenCharacters(text, chars);
}

function startOfEnd(text, [lines, chars]) {
  const end = text.slice(-chars).split("\n").slice(-lines).join("\n");
  const at = text.length - end.length;
  if (end.length < chars) return at;
  const firstBreak = end.indexOf("\n");
  return firstBreak >= 0 && firstBreak < chars / 2
    ? at + firstBreak + 1
    : betweenCharacters(text, at);
}

function betweenCharacters(text, at) {
  return at - /[\udc00-\udfff]/.test(text[at]);
}
