// The projects, with how many tasks each has and what they have cost.

import { Fetched } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, sum } from "./format.js";
import { linkToBoard, state } from "./state.js";
import { taskTone } from "./task_widgets.js";

const LOOK_AGAIN_MS = 15_000;

const fetched = new Fetched();

/** Null until they are known. */
export function projects() {
  return fetched.get("projects", fetched.value?.length ? tasksVersion() : state.taskNews);
}

/** Changes when a task may have. Now and then too, since news of one can be lost. */
export function tasksVersion() {
  return `${state.taskNews} ${state.taskChanges} ${Math.floor(Date.now() / LOOK_AGAIN_MS)}`;
}

function taskCount(project) {
  return sum(Object.values(project.tasks), Number);
}

/** For the first page. */
export function projectList() {
  const all = projects();
  return (
    all?.length > 0 &&
    h("section.panel.projects", { "aria-label": "Projects" }, h("ul.rows", {}, all.map(projectRow)))
  );
}

function projectRow(project) {
  const states = Object.entries(project.tasks).filter(([, number]) => number);
  const needy = project.need_a_person;
  return h(
    "li",
    { key: project.name },
    h(
      "p",
      {},
      h("a.name", { href: linkToBoard(project.name) }, project.name),
      needy > 0 && h("span.tally", {}, `${needy.toLocaleString()} need${needy > 1 ? "" : "s"} you`),
    ),
    h(
      "p.legend",
      {},
      states.map(([name, number]) =>
        h(
          "span.state",
          { key: name, class: taskTone(name) },
          h("span.dot"),
          `${number.toLocaleString()} ${name}`,
        ),
      ),
    ),
    h("span.quiet", {}, `${count(taskCount(project), "task")} · ${dollars(project.usd)}`),
  );
}
