// What an operator can do to tasks: the buttons, and what each asks.

import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { dollars, parseDollars } from "./format.js";
import { state } from "./state.js";
import { button } from "./widgets.js";

const UNDER_WAY = ["working", "checking", "review", "landing"];
const STOPPED = ["blocked", "failed", "cancelled"];

/** All four are always there, so that none moves under the pointer. `shown` is its diff. */
export function taskButtons(task, shown) {
  const isCurrent = (shown?.commit ?? null) === task.work;
  const mayApprove = task.state === "review" && isCurrent;
  const mayRetry = STOPPED.includes(task.state) || task.alert?.code === "task_blocked";
  return [
    button("Approve", () => approve(task, shown), {
      class: task.state === "review" && "primary",
      unavailable: !mayApprove,
    }),
    button("Reject", () => reject(task, shown), {
      unavailable: !(UNDER_WAY.includes(task.state) && isCurrent),
    }),
    button("Retry", () => retry(task), { unavailable: !mayRetry }),
    button("Cancel task", () => cancel(task), {
      class: "danger",
      unavailable: ["landed", "cancelled"].includes(task.state),
    }),
  ];
}

export function addTask(projects, chosen) {
  const options = projects.map((value) => h("option", { value }, value));
  const value = projects.includes(chosen) ? chosen : projects[0];
  const fields = [
    field("Project", h("select", { name: "project", value }, options)),
    field("Title", line("title", { required: true, autofocus: true, dir: "auto" })),
    field("Description", lines("body")),
    field("After", line("after"), "The ids of tasks that must land first."),
    field("Budget in US dollars", line("usd", { inputmode: "decimal" })),
  ];
  ask("Add a task", "Add", fields, async ({ project, title, body, after, usd }) => {
    const earlier = after.split(/[\s,]+/).filter(Boolean);
    const added = await post("tasks", {
      project,
      title,
      body,
      after: earlier,
      budget_usd: budgetIn(usd),
    });
    return `Added ${added.id}`;
  });
}

function approve({ id }, { commit, isWhole }) {
  const fields = [
    h("p", {}, "The work ", h("code", {}, commit.slice(0, 10)), " lands, if its check passes."),
    !isWhole && h("p.doubt", {}, "The page has shown only the start of its diff."),
  ];
  ask(`Approve ${id}?`, "Approve", fields, async () => {
    await post(`tasks/${id}/approve`, { work: commit });
    return `Approved ${id}`;
  });
}

function reject({ id }, shown) {
  const hint = "Its next worker is given this. A task fails when it is sent back a third time.";
  ask(`Reject ${id}?`, "Reject", field("Reason", lines("reason"), hint), async ({ reason }) => {
    await post(`tasks/${id}/reject`, { reason, work: shown?.commit });
    return `Rejected ${id}`;
  });
}

function retry({ id, usd_with_parts: spent, budget_usd: budget }) {
  const of = budget === null ? "" : ` of ${dollars(budget)}`;
  const hint = `It has spent ${dollars(spent)}${of}, which counts. Leave it empty to change nothing.`;
  const fields = [
    field("Note for its worker", lines("note"), "It gets three more rounds, from its kept work."),
    field("Budget in US dollars", line("usd", { inputmode: "decimal" }), hint),
  ];
  ask(`Retry ${id}?`, "Retry", fields, async ({ note, usd }) => {
    await post(`tasks/${id}/retry`, { note, budget_usd: budgetIn(usd) });
    return `Retrying ${id}`;
  });
}

function cancel({ id, parts }) {
  const warning = `It ends${parts.length ? ", with its parts" : ""}. The work is kept, and you can retry it.`;
  ask(`Cancel ${id}?`, "Cancel task", h("p", {}, warning), async () => {
    await post(`tasks/${id}/cancel`, {});
    return `Cancelled ${id}`;
  });
}

function post(path, body) {
  return call(path, body).finally(() => (state.taskChanges += 1));
}

function budgetIn(typed) {
  const usd = parseDollars(typed);
  if (usd === null && typed.trim()) throw new Error("give dollars, like 20 or 2.50");
  return usd;
}

function line(name, props) {
  return h("input", { name, autocomplete: "off", ...props });
}

function lines(name) {
  return h("textarea", { name, rows: 4, dir: "auto" });
}
