// One task's page.

import { Fetched } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./folding.js";
import { dollars, moment } from "./format.js";
import { tasksVersion } from "./projects.js";
import { linkToBoard, mayAct, seesTexts } from "./state.js";
import { taskButtons } from "./task_actions.js";
import { TaskDiff } from "./task_diff.js";
import { taskHistory } from "./task_history.js";
import { TaskTranscript } from "./task_transcript.js";
import { taskLink, taskStateOf } from "./task_widgets.js";
import { agentLink, empty, factList, mend, panel } from "./widgets.js";

const OF_A_PROJECT = ["landing_waits", "project_trouble"];

let page = null;

/** The next visit starts afresh. */
export function leaveTask() {
  page = null;
}

export function taskPage(id) {
  if (page?.id !== id)
    page = { id, detail: new Fetched(), diff: new TaskDiff(), transcript: new TaskTranscript() };
  const { detail, diff, transcript } = page;
  const task = detail.get(`tasks/${encodeURIComponent(id)}`, tasksVersion());
  const diffPanel = task && seesTexts() && diff.view(task);
  return h(
    "div.task-page",
    { key: id },
    h(
      "div.heading",
      {},
      h("div", {}, h("h1.text", { tabindex: -1 }, task?.title || id), task && standing(task)),
      task && mayAct() && h("div.controls", {}, taskButtons(task, diff.shown)),
    ),
    detail.error && h("p.error", { role: "alert" }, detail.error),
    task
      ? h(
          "div.columns",
          {},
          h(
            "div.stack",
            {},
            task.body && panel("Description", null, h("div.padded", {}, prose(task.id, task.body))),
            diffPanel,
            taskHistory(task),
            seesTexts() ? transcript.view(task) : empty("This link shows no texts of a task."),
          ),
          h("div.side", {}, facts(task), cost(task)),
        )
      : !detail.error && empty("Loading…"),
  );
}

function standing(task) {
  return [
    h("p.title", {}, task.title && h("span.task-id", {}, task.id), taskStateOf(task)),
    task.reason && h("p.remark.text", {}, task.reason),
    OF_A_PROJECT.includes(task.alert?.code) && mend(task.alert.mend),
  ];
}

function facts(task) {
  const links = (ids) => ids.length > 0 && h("p.names", {}, ids.map(taskLink));
  const rows = {
    Project: h("a", { href: linkToBoard(task.project) }, task.project),
    Agent: task.agent && agentLink(task.agent),
    "Sent back": task.rounds > 0 && `${task.rounds}×`,
    "Part of": task.parent && taskLink(task.parent),
    After: links(task.after),
    Parts: links(task.parts),
    Commit: task.commit && h("code", {}, task.commit.slice(0, 10)),
    Added: [`${moment(task.added_at)} by `, agentLink(task.added_by)],
  };
  return panel("Task", null, factList(Object.entries(rows)));
}

function cost(task) {
  const rows = [
    ...Object.entries(task.usd_by_agent).map(([name, usd]) => [agentLink(name), dollars(usd)]),
    ["With its parts", task.parts.length > 0 && dollars(task.usd_with_parts)],
    ["Budget", task.budget_usd === null ? "none" : dollars(task.budget_usd)],
  ];
  return panel("Cost", h("strong", {}, dollars(task.usd)), factList(rows));
}
