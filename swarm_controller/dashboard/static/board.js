// The board: tasks in columns, with those that need a person first.

import { Fetched } from "./api.js";
import { h } from "./dom.js";
import { count, dollars, span, sum } from "./format.js";
import { projects, tasksVersion } from "./projects.js";
import { linkToTask, mayAct, now, place, redraw, seesTexts, setPlace } from "./state.js";
import { addTask } from "./task_actions.js";
import { taskStateOf, taskTone } from "./task_widgets.js";
import { agentLink, button, empty } from "./widgets.js";

const TITLES = {
  needs_you: "Needs you",
  to_do: "To do",
  working: "Working",
  review: "Review and landing",
  landed: "Landed",
  cancelled: "Cancelled",
};
const FIRST = matchMedia("(max-width: 820px)").matches ? 5 : 12;
const STEP = 50;
const MOST = 500;

const fetched = new Fetched();
let view = { filters: null, limits: {}, columns: null };

export function board() {
  const all = projects();
  const [project, find] = ["project", "find"].map((key) => place().get(key) ?? "");
  const columns = columnsFor(project, find);
  const open = (all ?? []).filter((one) => !one.removed).map((one) => one.name);
  const [needy, ...others] = columns ?? [];
  const [number, usd] = ["count", "usd"].map((key) => sum(columns ?? [], (one) => one[key]));
  return h(
    "div.board-page",
    {},
    h(
      "div.heading",
      {},
      h(
        "div.title",
        {},
        h("h1", { tabindex: -1 }, "Tasks"),
        columns && h("p.quiet", {}, `${count(number, "task")} · ${dollars(usd)}`),
      ),
      h(
        "div.controls",
        {},
        filters(all ?? [], project, find),
        mayAct() &&
          open.length > 0 &&
          button("Add task", () => addTask(open, project), { class: "primary" }),
      ),
    ),
    fetched.error && h("p.error", { role: "alert" }, fetched.error),
    all?.length === 0
      ? empty("No projects yet. Add one with `swarm-controller add-project NAME REPO`.")
      : columns
        ? [
            needy.count > 0 && column(needy),
            h(
              "div.lanes",
              {},
              others.filter((one) => one.count || one.name !== "cancelled").map(column),
            ),
          ]
        : !fetched.error && empty("Loading…"),
  );
}

/** The last ones stay until the next have come, so that nothing jumps or loses the focus. */
function columnsFor(project, find) {
  const filters = JSON.stringify([project, find]);
  if (filters !== view.filters) view = { ...view, filters, limits: {} };
  const most = Math.max(FIRST, ...Object.values(view.limits));
  const query = new URLSearchParams({ ...(project && { project }), find, most });
  const found = fetched.get(`board?${query}`, tasksVersion());
  return (view.columns = found ?? (fetched.error ? null : view.columns));
}

function filters(all, project, find) {
  const names = new Set([...all.map((one) => one.name), project]);
  const control = (key, value, label) => ({
    value,
    "aria-label": label,
    oninput: (event) => setPlace(key, event.target.value),
  });
  return h(
    "div.filters",
    { role: "search" },
    h("input", {
      ...control("find", find, "Find a task"),
      id: "filter",
      type: "search",
      maxlength: 200,
      placeholder: `${seesTexts() ? "Id or title" : "Id"}  ( / )`,
      autocomplete: "off",
    }),
    h(
      "select",
      control("project", project, "Filter by project"),
      h("option", { value: "" }, "Any project"),
      [...names].filter(Boolean).map((value) => h("option", { key: value, value }, value)),
    ),
  );
}

function column({ name, count: number, usd, tasks }) {
  const limit = view.limits[name] ?? FIRST;
  const shown = tasks.slice(0, limit);
  const rest = number - shown.length;
  const showMore = () => {
    view.limits[name] = Math.min(shown.length + STEP, MOST);
    redraw();
  };
  return h(
    "section.lane",
    { key: name, class: name.replace("_", "-"), "aria-label": TITLES[name] },
    h(
      "header",
      {},
      h("h2", {}, TITLES[name], h("span.tally", {}, number.toLocaleString())),
      usd > 0 && h("span.quiet", {}, dollars(usd)),
    ),
    h("ol", {}, shown.map(taskCard)),
    rest > 0 &&
      (shown.length < MOST
        ? button(`Show more (${rest.toLocaleString()})`, showMore, { class: "fold repeats" })
        : h("p.quiet", {}, `${count(rest, "more task")}, which the filters can find.`)),
  );
}

function taskCard(task) {
  return h(
    "li.task-card",
    { key: task.id, class: taskTone(task.state), "data-task": task.id },
    h(
      "a",
      { href: linkToTask(task.id) },
      h("span.task-id", {}, task.id),
      h("span.text", {}, task.title),
    ),
    task.reason && h("p.quiet.text.reason", {}, task.reason),
    h(
      "p.particulars",
      {},
      taskStateOf(task),
      h("span.quiet", {}, span(now() - Date.parse(task.changed_at))),
      task.agent && agentLink(task.agent),
      task.rounds > 0 && h("span.quiet", {}, `sent back ${task.rounds}×`),
      task.usd > 0 && h("span.quiet", {}, dollars(task.usd)),
    ),
  );
}
