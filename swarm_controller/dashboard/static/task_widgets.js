// Small views of a task, for every page.

import { h } from "./dom.js";
import { linkToTask } from "./state.js";

const TONES = {
  waiting: "is-idle",
  ready: "is-idle",
  working: "is-thinking",
  checking: "is-thinking",
  review: "is-paused",
  landing: "is-paused",
  landed: "is-done",
  blocked: "is-parked",
  failed: "is-offline",
  cancelled: "is-idle",
};

export function taskTone(taskState) {
  return TONES[taskState];
}

export function taskStateOf(task) {
  return h("span.state", { class: taskTone(task.state) }, h("span.dot"), task.state);
}

export function taskLink(id) {
  return h("a.task-id", { href: linkToTask(id) }, id);
}
