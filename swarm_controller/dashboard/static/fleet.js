// The table of agents, its filters, and the selection that actions apply to.

import { actionButtons } from "./actions.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { sendTo } from "./sending.js";
import { mayAct, place, redraw, setPlace } from "./state.js";
import { taskLink } from "./task_widgets.js";
import {
  agentLink,
  button,
  empty,
  remarks,
  setting,
  spendOf,
  stateOf,
  STATES,
  tagsOf,
} from "./widgets.js";

const FILTERS = ["name", "tag", "state"];
const PAGE_ROWS = 50;
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Each gives a number, and the highest comes first. Names settle ties. */
const ORDERS = {
  Agent: () => 0,
  State: (agent) => STATES.toReversed().indexOf(agent.turn_state),
  Mail: (agent) => agent.pending,
  Today: (agent) => agent.spend_today_usd,
};

const selected = new Set();
let filteredBy = null;
let page = 0;

/** The order until another is chosen. Rows do not move as agents begin and end their turns. */
function urgency(agent) {
  const rank = STATES.slice(0, 3).indexOf(agent.turn_state);
  return rank < 0 ? Math.sign(agent.dead_letters) : 4 - rank;
}

export function fleet(agents) {
  const order = place().get("order");
  const rank = Object.hasOwn(ORDERS, order) ? ORDERS[order] : urgency;
  const matching = filtered(agents);
  matching.sort((a, b) => rank(b) - rank(a) || byName(a.agent, b.agent));
  deselectAllBut(matching);
  page = Math.max(Math.min(page, Math.ceil(matching.length / PAGE_ROWS) - 1), 0);
  const rows = matching.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS);
  return h(
    "section.panel.fleet",
    { "aria-label": "Agents" },
    h("header", {}, h("h2", {}, "Agents"), filters(agents)),
    mayAct() && rows.length > 0 && selection(rows),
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

/** An action must reach no agent that the filters hide. */
function deselectAllBut(matching) {
  const now = JSON.stringify(FILTERS.map((key) => place().get(key)));
  const kept = new Set(now === filteredBy ? matching.map((agent) => agent.agent) : []);
  for (const name of selected) if (!kept.has(name)) selected.delete(name);
  if (now !== filteredBy) [filteredBy, page] = [now, 0];
}

function filtered(agents) {
  const [typed, tag, turnState] = FILTERS.map((key) => place().get(key)?.trim().toLowerCase());
  const isNamed = matcher(typed ?? "", agents);
  return agents.filter(
    (agent) =>
      isNamed(agent) &&
      (!tag || agent.tags.includes(tag)) &&
      (!turnState || agent.turn_state.toLowerCase() === turnState),
  );
}

/** As in a command: names, `@tag` or `@all`. A part of a name or of a tag will do too. */
function matcher(typed, agents) {
  const terms = new Set(typed.split(/[\s,]+/).filter(Boolean));
  if (!terms.size || terms.has("@all")) return () => true;
  const namesOf = (agent) => [agent.agent, ...agent.tags.map((tag) => `@${tag}`)];
  const known = new Set(agents.flatMap(namesOf));
  // A name by itself may be the start of a longer one that is still being typed.
  const isWhole = (term) => known.has(term) && (term[0] === "@" || terms.size > 1);
  const parts = [...terms].filter((term) => !isWhole(term));
  const fits = (name) => (part) => (name[0] === "@") === (part[0] === "@") && name.includes(part);
  return (agent) => namesOf(agent).some((name) => terms.has(name) || parts.some(fits(name)));
}

function filters(agents) {
  const control = (key) => ({
    value: place().get(key) ?? "",
    "aria-label": `Filter by ${key}`,
    oninput: (event) => setPlace(key, event.target.value),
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
      placeholder: "Name or @tag  ( / )",
      autocomplete: "off",
    }),
    select("tag", [...new Set(agents.flatMap((agent) => agent.tags))].sort()),
    select("state", [...STATES, ...agents.map((agent) => agent.turn_state)]),
  );
}

/** It is there with no selection too, so that it never moves the rows or comes to cover one. */
function selection(rows) {
  const names = [...selected].sort(byName);
  const elsewhere = names.length - rows.filter((agent) => selected.has(agent.agent)).length;
  const clear = () => {
    choose(names, false);
    document.querySelector("thead input").focus({ preventScroll: true });
  };
  return h(
    "div.selection",
    { role: "group", "aria-label": "Selection", class: names.length > 0 && "in-use" },
    names.length
      ? [
          h(
            "strong",
            {},
            `${names.length.toLocaleString()} selected`,
            elsewhere > 0 && `, ${elsewhere.toLocaleString()} on other pages`,
          ),
          button("Send", () => sendTo(names)),
          actionButtons(names),
          button("Clear", clear, { class: "plain" }),
        ]
      : h("span.quiet", {}, "Tick agents to act on them together."),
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
      ORDERS[title]
        ? button(title, () => setPlace("order", title !== order && title), { class: "plain" })
        : title,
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
    h("th.agent", { scope: "row" }, agentLink(name), tagsOf(agent)),
    h("td.status", {}, stateOf(agent), agent.task && h("span.on-task", {}, taskLink(agent.task))),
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
    notes && h("td.remark", {}, notes),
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
    button("Previous", turn(-1), { unavailable: page === 0, class: "repeats" }),
    button("Next", turn(1), { unavailable: last === total, class: "repeats" }),
  );
}
