// The cards of alerts that are about a task or a project, whichever agent they show on.

import { h } from "./dom.js";
import { count } from "./format.js";
import { linkToBoard } from "./state.js";
import { taskLink } from "./task_widgets.js";
import { card, mend } from "./widgets.js";

const MAX_LISTED = 4;

const OF_A_TASK = new Map([
  ["task_approval", ["is-waiting", "Tasks to approve"]],
  ["task_blocked", ["is-parked", "Blocked tasks"]],
  ["task_failed", ["is-offline", "Failed tasks"]],
]);
const OF_A_PROJECT = new Map([
  ["landing_waits", ["is-parked", "Landing waits"]],
  ["project_trouble", ["is-parked", "A project is in trouble"]],
]);

/** Alerts with the same share a card. Null if it is about an agent. */
export function taskCauseOf({ code, text }) {
  if (OF_A_TASK.has(code)) return code;
  return OF_A_PROJECT.has(code) ? `${code} ${text}` : null;
}

export function taskAlertCard(key, alerts) {
  const [first] = alerts;
  const [tone, title] = OF_A_TASK.get(first.code) ?? OF_A_PROJECT.get(first.code);
  // A token that sees no texts gets only the code in their place.
  const texts = alerts
    .map(({ text }) => text)
    .filter((text) => text !== first.code.replace("_", " "));
  const listed = [...new Set(texts)].slice(0, MAX_LISTED);
  const isOfTasks = OF_A_TASK.has(first.code);
  const rest = isOfTasks ? alerts.length - listed.length : 0;
  const more = rest ? `${count(rest, listed.length ? "more task" : "task")} on the board` : "Board";
  return card(key, tone, h("strong", {}, title), h("a", { href: linkToBoard() }, more), [
    listed.map((text) => h("p.text", { key: text }, isOfTasks ? linked(text) : text)),
    !isOfTasks && mend(first.mend),
  ]);
}

/** It begins with the task's id, unless it only counts those that have no alert of their own. */
function linked(text) {
  const [, id, rest] = text.match(/^([\w-]+)( \(.*)$/s) ?? [];
  return id ? [taskLink(id), rest] : text;
}
