// What an operator can do to shared budgets, and to the time zone of all budgets.

import { agentsField } from "./agents_field.js";
import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, dollars, listed, parseDollars } from "./format.js";
import { state } from "./state.js";
import { toast } from "./toasts.js";

const PERIODS = { day: "a day", week: "a week", month: "a month", total: "in total" };

export function limitOf({ usd, per }) {
  return `${dollars(usd)} ${PERIODS[per]}`;
}

export function poolName(pool) {
  return listed(pool.name.split(","));
}

export function addPool() {
  const periods = Object.keys(PERIODS).map((value) => h("option", { value }, value));
  const fields = [
    agentsField("They draw on it together. @all and a tag also cover agents that come later."),
    h(
      "div.pair",
      {},
      field("US dollars", amountInput()),
      field("Per", h("select", { name: "per" }, periods)),
    ),
    h("p.quiet", {}, "It counts from now on. Each agent's own budget still binds."),
  ];
  ask("Add a shared budget", "Set", fields, (form) => share(form.agents, form.per, form.usd));
}

export function changePool(pool) {
  const hint = `It is ${dollars(pool.usd)} now, of which ${dollars(pool.used_usd)} is used. That stays counted.`;
  ask(
    `Shared budget of ${poolName(pool)}`,
    "Set",
    field(`US dollars ${PERIODS[pool.per]}`, amountInput(), hint),
    (form) => share(pool.name, pool.per, form.usd),
  );
}

export function liftPool(pool) {
  const warning = `The limit of ${limitOf(pool)} ends, and its count is forgotten. Other budgets still bind.`;
  ask(`Lift the shared budget of ${poolName(pool)}?`, "Lift", h("p", {}, warning), async () => {
    await call("set-budget", { agents: pool.name, usd: null, shared: true, per: pool.per });
    return `${poolName(pool)}: no shared budget ${PERIODS[pool.per]}`;
  });
}

/** An alert names its pool only in words, which are `Pool.in_words` of swarm_wire/swarm_pools.py. */
export function isOfAPool({ code, text }) {
  return (
    ["budget_spent", "budget_low", "allowance_used"].includes(code) &&
    text.includes("the shared budget of ")
  );
}

/** If the words fit no one pool, it shows them all. */
export async function changePoolOf([agent], { text }) {
  const isNamed = ({ kind, name, per }) =>
    kind === "shared" &&
    text.includes(`budget of ${listed(name.split(","), 5).replaceAll(", ", ",")} (`) &&
    text.includes(` ${PERIODS[per]})`);
  try {
    const pools = (await call(`budgets?agents=${agent}`)).filter(isNamed);
    if (pools.length === 1) changePool(pools[0]);
    else showBudgets();
  } catch (error) {
    toast(error.message, true);
  }
}

export function showBudgets() {
  location.hash = "budgets";
}

export function setTimezone() {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const zones = [...new Set([own, "UTC", ...Intl.supportedValuesOf("timeZone")])];
  const now = state.activity ? `It is ${state.activity.timezone} now. ` : "";
  const fields = [
    field(
      "Time zone",
      h("input", {
        name: "timezone",
        list: "zones",
        required: true,
        placeholder: "Europe/Berlin",
        autocomplete: "off",
      }),
      `${now}The days, weeks and months of all budgets begin at its midnight.`,
    ),
    h(
      "datalist",
      { id: "zones" },
      zones.map((value) => h("option", { value })),
    ),
  ];
  ask("Time zone of the swarm", "Set", fields, async (form) => {
    const { timezone } = await call("set-timezone", { timezone: form.timezone.trim() });
    return `Days begin at midnight ${timezone}`;
  });
}

function amountInput() {
  return h("input", { name: "usd", inputmode: "decimal", required: true, autocomplete: "off" });
}

async function share(agents, per, typed) {
  const usd = parseDollars(typed);
  if (usd === null) throw new Error("give dollars, like 20 or 2.50");
  const pool = await call("set-budget", { agents, usd, shared: true, per });
  return `${poolName(pool)}: ${limitOf(pool)}, shared by ${count(pool.agents.length, "agent")}`;
}
