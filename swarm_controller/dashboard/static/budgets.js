// Every limit on spend, with its use and when it will run out.

import { setBudget } from "./actions.js";
import { addPool, changePool, liftPool, limitOf, poolName, setTimezone } from "./budget_actions.js";
import { h } from "./dom.js";
import { count, dollars, moment, percent, span } from "./format.js";
import { Reading } from "./reading.js";
import { mayAct, now, place, reachesAll, setPlace, state } from "./state.js";
import { taskLink } from "./task_widgets.js";
import { agentLink, button, empty, pageHeading, panel, Shortlist } from "./widgets.js";

const LOW_SHARE = 0.8;

const reading = new Reading({ polls: true });
const shortlists = {
  shared: new Shortlist(Infinity, "more budget"),
  agent: new Shortlist(6, "more budget"),
  task: new Shortlist(6, "more budget"),
};

export function budgetsPage() {
  const all = reading.get("budgets");
  const zone = state.activity?.timezone ?? all?.[0]?.timezone;
  const find = place().get("find") ?? "";
  const of = (kind) => all.filter((one) => one.kind === kind);
  const found = (kind) =>
    of(kind)
      .filter((one) => one.name.toLowerCase().includes(find.trim().toLowerCase()))
      .sort((a, b) => shareOf(b) - shareOf(a));
  const or = (none) => (find ? "None matches." : none);
  return h(
    "div.stack",
    {},
    pageHeading(
      "Budgets",
      zone && `Days begin at midnight ${zone}. Times here are by your own clock.`,
      filter(find),
      mayAct() && [
        button("Set time zone", setTimezone),
        button("Add shared budget", addPool, { class: "primary" }),
      ],
    ),
    reading.notice(),
    all && [
      reachesAll() &&
        list(
          "Shared budgets",
          "shared",
          of("shared"),
          "None yet. A shared budget limits what several agents spend together.",
        ),
      list("Agents' own budgets", "agent", found("agent"), or("No agent has one of its own.")),
      of("task").length > 0 && list("Tasks' budgets", "task", found("task"), "None matches."),
    ],
  );
}

function filter(find) {
  return h("input", {
    id: "filter",
    type: "search",
    value: find,
    "aria-label": "Find an agent's or a task's budget",
    placeholder: "Agent or task  ( / )",
    autocomplete: "off",
    oninput: (event) => setPlace("find", event.target.value),
  });
}

function list(title, kind, budgets, none) {
  const [shown, more] = shortlists[kind].of(budgets, state.visits);
  const spent = budgets.filter(isSpent).length;
  const summary = [
    count(budgets.length, "budget"),
    spent > 0 && `${spent.toLocaleString()} spent`,
    kind !== "shared" && "the fullest first",
  ];
  return panel(
    title,
    budgets.length > 1 && h("span.quiet", {}, summary.filter(Boolean).join(" · ")),
    budgets.length ? h("ul.budgets", {}, shown.map(row)) : empty(none),
    more && h("footer.more", {}, more),
  );
}

function row(budget) {
  const { kind, name, per, used_usd: used, usd_an_hour: rate, starts_again_at: again } = budget;
  const share = shareOf(budget);
  const fill = isSpent(budget) ? "full" : share >= LOW_SHARE && "high";
  return h(
    "li",
    { key: `${name} ${per}`, "data-budget": name },
    h("div.whose", {}, whose(budget)),
    h(
      "div.use",
      {},
      h(
        "p",
        {},
        h(
          "span",
          {},
          h("strong", {}, dollars(used)),
          h("span.quiet", {}, ` of ${limitOf(budget)}`),
        ),
        h("span.quiet", {}, percent(share)),
      ),
      h("div.meter", { "--share": Math.min(share, 1), class: fill }),
    ),
    h("div", {}, outlook(budget), rate > 0 && h("span.aside", {}, `${dollars(rate)} an hour`)),
    h(
      "div",
      {},
      again
        ? [`Starts again ${timeUntil(again)}`, h("span.aside", {}, moment(again))]
        : h("span.quiet", {}, "Never starts again"),
    ),
    mayAct() && h("div.controls", {}, kind !== "task" && buttons(budget)),
  );
}

function whose(budget) {
  if (budget.kind === "agent") return agentLink(budget.name);
  const drawing = budget.agents.length;
  return budget.kind === "task"
    ? taskLink(budget.name)
    : [h("span.name", {}, poolName(budget)), h("span.aside", {}, count(drawing, "agent"))];
}

function outlook(budget) {
  const { runs_out_at: end, usd_an_hour: rate } = budget;
  if (isSpent(budget)) return h("strong.error", {}, "Spent");
  if (end) return h("span.warning", {}, `Runs out ${timeUntil(end)}, at ${moment(end)}`);
  return rate ? "Lasts at this rate" : h("span.quiet", {}, "No spend just now");
}

function buttons(budget) {
  const named = (verb, action, props) =>
    button(verb, action, {
      "aria-label": `${verb} ${poolName(budget)}, ${limitOf(budget)}`,
      ...props,
    });
  if (budget.kind === "agent")
    return state.agents.has(budget.name) && named("Change", () => setBudget([budget.name]));
  return [
    named("Change", () => changePool(budget)),
    named("Lift", () => liftPool(budget), { class: "danger" }),
  ];
}

function timeUntil(time) {
  return `in ${span(Date.parse(time) - now())}`;
}

function isSpent(budget) {
  return budget.used_usd >= budget.usd;
}

function shareOf(budget) {
  return budget.usd ? budget.used_usd / budget.usd : 1;
}
