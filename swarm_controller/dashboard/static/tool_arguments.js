// What a tool is called with, shown as the command, the file or the diff that it is.
// Every argument is shown, since a person may be approving the call.

import { h } from "./dom.js";
import { diffLine } from "./markdown.js";

const FIRST = ["file_path", "notebook_path", "path", "url", "command", "pattern"];
const BLOCKS = ["content", "new_source"];
const MAX_MARKED_CHARS = 8000;
const RIGHT_TO_LEFT =
  /([\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;

export function toolName(name) {
  return name?.replace(/^mcp__swarm__/, "");
}

/** Names and values, with what says most about the call first. Null unless it is a JSON object. */
export function parseArguments(json) {
  // A number may have more digits than JavaScript keeps.
  const exact = (_, value, context) =>
    typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  const rank = ([name]) => (FIRST.includes(name) ? FIRST.indexOf(name) : FIRST.length);
  try {
    const given = Object.entries(JSON.parse(json, exact)).map(([name, value]) => [
      name,
      typeof value === "string" ? value : JSON.stringify(value, null, 2),
    ]);
    return json.startsWith("{") && given.length <= 100
      ? given.sort((a, b) => rank(a) - rank(b))
      : null;
  } catch {
    return null;
  }
}

/** `showLong` makes the view of a value from its name and its text, and may fold it. */
export function argumentList(given, showLong) {
  const { old_string: before, new_string: after } = Object.fromEntries(given);
  const isDiff = before?.length + after?.length <= MAX_MARKED_CHARS;
  const rows = given.map(([name, text]) => {
    if (isDiff && name === "new_string") return null;
    if (isDiff && name === "old_string") return block("change", diff(before, after));
    if (name === "command" && text.length <= MAX_MARKED_CHARS) return block(name, inOrder(text));
    if (BLOCKS.includes(name) || text.length > 200 || text.includes("\n"))
      return block(name, showLong(name, text));
    const value = FIRST.includes(name) ? h("code", {}, inOrder(text)) : h("bdi", {}, text);
    return h("div.argument", {}, h("dt.quiet", {}, name), h("dd", {}, value));
  });
  return h("dl.arguments", {}, rows);
}

function block(name, content) {
  return h("div", { "data-argument": name }, h("dt.quiet", {}, name), h("dd.code", {}, content));
}

/** Each right-to-left word keeps its place, so that `mv A B` never reads as `mv B A`. */
function inOrder(text) {
  const parts = text.split(RIGHT_TO_LEFT);
  return h(
    "span.in-order",
    { dir: "ltr" },
    parts.map((part, index) => (index % 2 ? h("span.word", {}, part) : part)),
  );
}

/** What is the same at both ends is context, and all between has changed. */
function diff(before, after) {
  const [old, next] = [before, after].map((text) => (text ? text.split("\n") : []));
  const most = Math.min(old.length, next.length);
  let [start, end] = [0, 0];
  while (start < most && old[start] === next[start]) start += 1;
  while (start + end < most && old.at(-1 - end) === next.at(-1 - end)) end += 1;
  const marked = (sign, lines) => lines.map((line) => diffLine(`${sign} ${line}`));
  return [
    marked(" ", old.slice(0, start)),
    marked("-", old.slice(start, old.length - end)),
    marked("+", next.slice(start, next.length - end)),
    marked(" ", old.slice(old.length - end)),
  ];
}
