// The table of agents, its filters, and the selection that actions apply to.

import { actionButtons, sendTo } from "./actions.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { agentLink, button, empty, remarks, setting, spendOf, stateOf, STATES } from "./widgets.js";
import { mayAct, place, redraw, setPlace, state } from "./state.js";

const PAGE_ROWS = 50;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Each gives a number, and the highest comes first. Names settle ties. */
const ORDERS = {
  Agent: () => 0,
  State: (agent) => {
    const rank = STATES.slice(0, 3).indexOf(agent.turn_state);
    return rank < 0 ? Math.sign(agent.dead_letters) : 4 - rank;
  },
  Mail: (agent) => agent.pending,
  Today: (agent) => agent.spend_today_usd,
};

const selected = new Set();
let page = 0;

export function fleet(agents) {
  for (const name of selected) if (!state.agents.has(name)) selected.delete(name);
  const order = Object.hasOwn(ORDERS, place().get("order")) ? place().get("order") : "State";
  const matching = filtered(agents);
  matching.sort((a, b) => ORDERS[order](b) - ORDERS[order](a) || byName(a.agent, b.agent));
  page = Math.max(Math.min(page, Math.ceil(matching.length / PAGE_ROWS) - 1), 0);
  const rows = matching.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  return h(
    "section.panel.fleet",
    { "aria-label": "Agents" },
    h("header", {}, h("h2", {}, "Agents"), filters(agents)),
    selected.size > 0 && selection(matching),
    rows.length > 0 &&
      h("table", {}, h("thead", {}, headings(matching, order)), h("tbody", {}, rows.map(row))),
    !rows.length &&
      empty(
        agents.length
          ? "No agent matches."
          : "No agents yet. Add one with `swarm-controller add-agent NAME`.",
      ),
    matching.length > PAGE_ROWS && pager(matching.length),
  );
}

function filtered(agents) {
  const [name, tag, turnState] = ["name", "tag", "state"].map((key) =>
    place().get(key)?.trim().toLowerCase(),
  );
  return agents.filter(
    (agent) =>
      (!name || agent.agent.includes(name)) &&
      (!tag || agent.tags.includes(tag)) &&
      (!turnState || agent.turn_state.toLowerCase() === turnState),
  );
}

function filters(agents) {
  const control = (key) => ({
    value: place().get(key) ?? "",
    "aria-label": `Filter by ${key}`,
    oninput: (event) => {
      page = 0;
      setPlace(key, event.target.value);
    },
  });
  const select = (key, options) =>
    h(
      "select",
      control(key),
      h("option", { value: "" }, `Any ${key}`),
      [...new Set([...options, place().get(key)])]
        .filter(Boolean)
        .map((value) => h("option", { key: value, value }, value)),
    );
  return h(
    "div.filters",
    { role: "search" },
    h("input", {
      ...control("name"),
      id: "filter",
      type: "search",
      placeholder: "Filter by name  ( / )",
      autocomplete: "off",
    }),
    select("tag", [...new Set(agents.flatMap((agent) => agent.tags))].sort()),
    select("state", [...STATES, ...agents.map((agent) => agent.turn_state)]),
  );
}

function selection(matching) {
  const names = [...selected].sort(byName);
  const hidden = names.length - matching.filter((agent) => selected.has(agent.agent)).length;
  return h(
    "div.selection.controls",
    { role: "group", "aria-label": "Selection" },
    h(
      "strong",
      {},
      `${names.length.toLocaleString()} selected`,
      hidden > 0 && `, ${hidden} not shown`,
    ),
    button("Send", () => sendTo(names)),
    actionButtons(names),
    button("Clear", () => choose(names, false), { class: "plain" }),
  );
}

function choose(names, chosen) {
  for (const name of names) selected[chosen ? "add" : "delete"](name);
  redraw();
}

function checkbox(label, names) {
  const chosen = names.filter((name) => selected.has(name)).length;
  return h("input", {
    type: "checkbox",
    "aria-label": label,
    checked: chosen === names.length,
    indeterminate: chosen > 0 && chosen < names.length,
    onchange: (event) => choose(names, event.target.checked),
  });
}

function headings(matching, order) {
  const heading = (title) =>
    h(
      "th",
      { scope: "col", class: title.toLowerCase(), "aria-sort": title === order ? "other" : null },
      ORDERS[title] ? button(title, () => setPlace("order", title), { class: "plain" }) : title,
    );
  return h(
    "tr",
    {},
    mayAct() &&
      h(
        "td.pick",
        {},
        checkbox(
          `Select all ${count(matching.length, "agent")}`,
          matching.map((agent) => agent.agent),
        ),
      ),
    ["Agent", "State", "Model", "Effort", "Mail", "Subagents", "Today", "Hive"].map(heading),
  );
}

function row(agent) {
  const name = agent.agent;
  const notes = remarks(agent).join("; ");
  const cell = (label, ...content) =>
    h("td", { class: label.toLowerCase(), "data-label": label }, content);
  const number = (value) => h("span", { class: !value && "quiet" }, value ?? 0);
  return h(
    "tr",
    { key: name, "data-agent": name, class: selected.has(name) && "selected" },
    mayAct() && h("td.pick", {}, checkbox(`Select ${name}`, [name])),
    h(
      "th.agent",
      { scope: "row" },
      agentLink(name),
      h("span.tags", {}, agent.tags.map((tag) => `@${tag}`).join(" ")),
    ),
    h("td.status", {}, stateOf(agent), notes && h("span.remark", { title: notes }, notes)),
    cell("Model", setting(agent, "model")),
    cell("Effort", setting(agent, "effort")),
    cell(
      "Mail",
      number(agent.pending),
      agent.dead_letters > 0 && h("span.dead", {}, `${agent.dead_letters} dead`),
    ),
    cell(
      "Subagents",
      number(agent.subagents),
      agent.max_subagents != null && h("span.quiet", {}, ` of ${agent.max_subagents}`),
    ),
    cell("Today", spendOf(agent)),
    cell("Hive", h("span.quiet", {}, agent.hive ?? "–")),
  );
}

function pager(total) {
  const last = Math.min((page + 1) * PAGE_ROWS, total);
  const turn = (by) => () => {
    page += by;
    redraw();
  };
  return h(
    "footer.controls",
    {},
    h("span.quiet", {}, `${page * PAGE_ROWS + 1}–${last} of ${total.toLocaleString()}`),
    button("Previous", turn(-1), { unavailable: page === 0 }),
    button("Next", turn(1), { unavailable: last === total }),
  );
}
