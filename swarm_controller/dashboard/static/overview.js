// The first page: the whole swarm.

import { attention } from "./attention.js";
import { h } from "./dom.js";
import { fleet } from "./fleet.js";
import { count, dollars, sum } from "./format.js";
import { projectList } from "./projects.js";
import { STATES, tone } from "./widgets.js";
import { spend } from "./spend.js";
import { state } from "./state.js";
import { traffic } from "./traffic.js";

export function overview(agents) {
  return [
    h("h1.unseen", { tabindex: -1 }, "The swarm"),
    totals(agents),
    attention(agents),
    projectList(),
    h("div.columns", {}, fleet(agents), state.activity && h("div.side", {}, traffic(), spend())),
  ];
}

function totals(agents) {
  const states = STATES.map((name) => ({
    name,
    number: agents.filter((agent) => agent.turn_state === name).length,
  })).filter(({ number }) => number);
  const unbounded = agents.filter((agent) => agent.requested_budget_usd === null).length;
  const budgets = `of ${dollars(sum(agents, (agent) => agent.requested_budget_usd))} in own budgets`;
  const without = `${count(unbounded, "agent")} with no budget of ${unbounded === 1 ? "its" : "their"} own`;
  const hives = new Set(
    agents.filter((agent) => agent.turn_state !== "offline").map((agent) => agent.hive),
  );
  const subagents = sum(agents, (agent) => agent.subagents);
  const waitingFor = agents.filter((agent) => agent.pending).length;
  return h(
    "section.totals",
    { "aria-label": "Totals" },
    total(
      agents.length.toLocaleString(),
      `agent${agents.length === 1 ? "" : "s"} on ${count(hives.size, "hive")}`,
      h(
        "div.shares",
        {},
        states.map(({ name, number }) => h("span", { class: tone(name), "--share": number })),
      ),
      h(
        "ul.legend",
        {},
        states.map(({ name, number }) =>
          h(
            "li",
            { key: name, class: tone(name) },
            h("span.dot"),
            h("a", { href: `#state=${name}` }, `${number.toLocaleString()} ${name}`),
          ),
        ),
      ),
    ),
    total(
      dollars(sum(agents, (agent) => agent.spend_today_usd)),
      "spent today",
      h("p.quiet", {}, h("a", { href: "#budgets" }, unbounded ? without : budgets)),
    ),
    total(
      sum(agents, (agent) => agent.pending).toLocaleString(),
      "mail waiting",
      h("p.quiet", {}, `for ${count(waitingFor, "agent")}`),
    ),
    total(
      subagents.toLocaleString(),
      `subagent${subagents === 1 ? "" : "s"}`,
      h("p.quiet", {}, "running now"),
    ),
  );
}

function total(value, label, ...detail) {
  return h("div.total", {}, h("p", {}, h("strong", {}, value), " ", label), detail);
}
