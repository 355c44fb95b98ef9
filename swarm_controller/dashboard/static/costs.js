// What the money has bought: the cost of a turn and of a landed task, by model, agent, task or project.

import { apiUrl } from "./api.js";
import { h } from "./dom.js";
import { dollars, percent, sum } from "./format.js";
import { Reading } from "./reading.js";
import { linkToBoard, place, setPlace, state } from "./state.js";
import { taskLink } from "./task_widgets.js";
import { agentLink, button, choice, empty, pageHeading, Shortlist } from "./widgets.js";

const GROUPS = { Model: "model", Agent: "agent", Task: "task", Project: "project" };
const SPANS = { Today: "1", "7 d": "7", "30 d": "30" };
const whole = (number) => number.toLocaleString();
const COLUMNS = [
  ["Spent", "usd", dollars],
  ["Turns", "turns", whole],
  ["Cost a turn", "usd_per_turn", dollars],
  ["Landed", "landed", whole],
  ["Cost a landed task", "usd_per_landed_task", dollars],
  ["Failed", "failure_rate", percent],
  ["Parks", "parks", whole],
  ["Cache hits", "cache_hit_rate", percent],
];

const reading = new Reading();
const shortlist = new Shortlist(25, "more row");

export function costsPage() {
  const [group, span] = [chosen("by", GROUPS, "Model"), chosen("days", SPANS, "7 d")];
  const path = `spend?by=${GROUPS[group]}&days=${SPANS[span]}`;
  const costs = reading.get(path);
  const total = costs?.length > 0 && `${dollars(sum(costs, (one) => one.usd))} in all. `;
  return h(
    "div.stack",
    {},
    pageHeading(
      "Costs",
      "Which model earns its price.",
      reading.refreshButton(),
      h("a.button", { href: String(apiUrl(`${path}&csv=true`)), download: true }, "Download CSV"),
    ),
    h(
      "section.panel",
      { "aria-label": "Costs" },
      h(
        "header",
        {},
        choice("Group by", Object.keys(GROUPS), group, (one) => setPlace("by", GROUPS[one])),
        choice("Span", Object.keys(SPANS), span, (one) => setPlace("days", SPANS[one])),
      ),
      reading.notice(),
      costs?.length > 0 && table(group, costs, path),
      costs?.length === 0 &&
        empty(`Nothing was spent${["Task", "Project"].includes(group) ? " on tasks" : ""}.`),
    ),
    costs &&
      h(
        "p.aside",
        {},
        total,
        reading.age(),
        " The cost of a landed task includes what was spent on tasks that ended without landing.",
      ),
  );
}

function chosen(key, options, otherwise) {
  return Object.keys(options).find((one) => options[one] === place().get(key)) ?? otherwise;
}

/** The row of what has no model comes last. */
function table(group, costs, path) {
  const order = COLUMNS.find(([, key]) => key === place().get("sort"))?.[1] ?? "usd";
  const rank = (cost) => (cost[GROUPS[group]] || cost.effort ? (cost[order] ?? -1) : -2);
  const sorted = costs.toSorted((a, b) => rank(b) - rank(a));
  const [shown, more] = shortlist.of(sorted, `${state.visits} ${path}`);
  const heading = ([label, key]) =>
    h(
      "th",
      { scope: "col", "aria-sort": key === order ? "descending" : null },
      button(label, () => setPlace("sort", key), { class: "plain" }),
    );
  const row = (cost) =>
    h(
      "tr",
      { key: JSON.stringify([cost[GROUPS[group]], cost.effort]) },
      h("th", { scope: "row" }, subject(cost)),
      COLUMNS.map(([, key, format]) =>
        h("td", { class: !cost[key] && "quiet" }, cost[key] == null ? "–" : format(cost[key])),
      ),
    );
  return [
    h(
      "div.scrolls",
      {},
      h(
        "table.figures.costs",
        {},
        h("thead", {}, h("tr", {}, h("th", { scope: "col" }, group), COLUMNS.map(heading))),
        h("tbody", {}, shown.map(row)),
      ),
    ),
    more && h("footer.more", {}, more),
  ];
}

function subject({ model, effort, agent, project, task, title, turns }) {
  const aside = (text) => text && h("span.aside.text", {}, text);
  if (agent) return agentLink(agent);
  if (task) return [taskLink(task), aside(title)];
  if (project) return h("a.name", { href: linkToBoard(project) }, project);
  if (model || effort)
    return [h("span.name", {}, model ?? "No model set"), aside(effort && `${effort} effort`)];
  // A harness that chooses its own model has its turns in this row too.
  const also = turns ? "turns with no model set, and " : "";
  return ["Other", aside(`${also}spend that no finished turn accounts for`)];
}
