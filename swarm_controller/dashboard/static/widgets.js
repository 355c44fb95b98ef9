// Small views that more than one page shows.

import { h } from "./dom.js";
import { count, dollars, span } from "./format.js";
import { linkTo, mayAct, now, redraw, state } from "./state.js";

/** The most urgent first. */
export const STATES = [
  "waiting",
  "parked",
  "offline",
  "paused",
  "attached",
  "thinking",
  "compacting",
  "queued",
  "idle",
  "done",
];

const MAX_SHORTLISTED = 200;

const SOURCES = {
  swarm: "swarm",
  agent_nix: "declared",
  local_file: "local file",
  default: "default",
};

/** A class that gives the state's colour. An agent may report a state that is unknown here. */
export function tone(turnState) {
  return STATES.includes(turnState) ? `is-${turnState}` : "is-idle";
}

export function stateOf(agent) {
  const pausing = agent.requested_pause !== (agent.turn_state === "paused");
  return h(
    "span.state",
    { class: tone(agent.turn_state) },
    h("span.dot"),
    h("span.state-name", {}, agent.turn_state),
    agent.since && h("span.quiet", {}, span(now() - Date.parse(agent.since))),
    pausing && requested(agent.requested_pause ? "pause" : "resume"),
  );
}

/** `name` is "model" or "effort". */
export function setting(agent, name) {
  const source = agent[`${name}_source`];
  return h(
    "span.setting",
    { "data-setting": name },
    h("span.effective", {}, agent[name] ?? "–"),
    source && h("span.source", {}, SOURCES[source]),
    agent.not_in_effect.includes(name) && requested(agent.requested[name] ?? "unset"),
  );
}

export function spendOf(agent) {
  const [spent, wanted] = [agent.spend_today_usd, agent.requested_budget_usd];
  const budget = agent.version ? (agent.budget_usd ?? null) : wanted; // Or it has never run.
  const share = budget ? Math.min(spent / budget, 1) : 1;
  return h(
    "span.spend",
    {},
    h("span", { class: !spent && "quiet" }, dollars(spent)),
    budget !== null && h("span.quiet", {}, `of ${dollars(budget)}`),
    wanted !== budget && requested(wanted === null ? "no budget" : dollars(wanted)),
    budget !== null && h("span.meter", { "--share": share, class: share >= 0.8 && "high" }),
  );
}

export function remarks(agent) {
  const alerts = otherAlerts(agent);
  const ofTasks = alerts.filter((alert) => alert.code.startsWith("task_"));
  return [
    agent.turn_state !== "waiting" && agent.reason,
    ...alerts.filter((alert) => !ofTasks.includes(alert)).map((alert) => alert.text),
    ofTasks.length > 0 && (ofTasks.length > 1 ? "tasks need you" : "a task needs you"),
  ].filter(Boolean);
}

/** The one that says why it is parked or offline. Null in any other state. */
export function mainAlert({ turn_state: stuck, reason, alerts }) {
  if (!["parked", "offline"].includes(stuck)) return null;
  const found = alerts.find(({ code, text }) => code === "offline" || text === reason);
  return found ?? { code: stuck, text: reason ?? "", mend: "" };
}

/** Those that neither its state nor its count of dead letters tells of. */
export function otherAlerts(agent) {
  const main = mainAlert(agent);
  return agent.alerts.filter((alert) => alert !== main && alert.code !== "dead_letters");
}

export function tagsOf(agent) {
  return h("span.tags", {}, agent.tags.map((tag) => `@${tag}`).join(" "));
}

export function agentLink(name) {
  return state.agents.has(name)
    ? h("a.name", { href: linkTo(name) }, name)
    : h("span.name", {}, name);
}

/** The first few, and a link to the table of them all. */
export function agentLinks(names, most = 12) {
  const all = () => `#${new URLSearchParams({ name: names.join(",") })}`;
  return h(
    "p.names",
    {},
    names.slice(0, most).map(agentLink),
    names.length > most &&
      h("a", { href: all() }, `and ${(names.length - most).toLocaleString()} more`),
  );
}

/** While `unavailable` it does nothing. Unlike a disabled one, it keeps the focus. */
export function button(label, action, { unavailable, ...props } = {}) {
  const onclick = unavailable ? null : action;
  return h(
    "button",
    { type: "button", onclick, "aria-disabled": unavailable || null, ...props },
    label,
  );
}

/** Buttons of which one is pressed. */
export function choice(label, options, chosen, choose) {
  return h(
    "div.choice",
    { role: "group", "aria-label": label },
    options.map((option) =>
      button(option, () => choose(option), { "aria-pressed": option === chosen }),
    ),
  );
}

export function pageHeading(title, remark, ...controls) {
  return h(
    "div.heading.page-heading",
    {},
    h("div.title", {}, h("h1", { tabindex: -1 }, title), h("p.quiet", {}, remark)),
    h("div.controls", {}, controls),
  );
}

export function panel(title, aside, ...content) {
  return h(
    "section.panel",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), aside),
    content,
  );
}

/** Each row is a label and a value. One with no value is left out. */
export function factList(rows) {
  return h(
    "dl.facts",
    {},
    rows.map(([label, value]) => value && [h("dt.quiet", {}, label), h("dd", {}, value)]),
  );
}

/** What is between backticks becomes code. */
export function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

export function mend(text) {
  return text && h("p.quiet.text", {}, "Mend: ", withCode(text));
}

export function card(key, tone, title, aside, body, controls) {
  return h(
    "article.card",
    { key, class: tone },
    h("header", {}, h("h3", {}, title), h("span.quiet", {}, aside)),
    body,
    mayAct() && controls && h("div.controls", {}, controls),
  );
}

/** Shows the first few of a list, until a button asks for the rest. */
export class Shortlist {
  #few;
  #noun;
  #openFor = null;

  constructor(few, noun) {
    [this.#few, this.#noun] = [few, noun];
  }

  /** The items to show, and what tells of the others. `owner` is whose list it is now. */
  of(items, owner = "") {
    if (items.length <= this.#few) this.#openFor = null;
    const isOpen = this.#openFor === owner;
    const shown = items.slice(0, isOpen ? MAX_SHORTLISTED : this.#few);
    const rest = count(items.length - shown.length, this.#noun);
    const open = () => {
      this.#openFor = owner;
      redraw();
    };
    const more = isOpen
      ? h("p.quiet", {}, `${rest} not shown`)
      : button(`Show ${rest}`, open, { class: "fold" });
    return [shown, shown.length < items.length && more];
  }
}

export function empty(text) {
  return h("p.empty", {}, text);
}

function requested(text) {
  return h("span.requested", {}, `→ ${text}`);
}
