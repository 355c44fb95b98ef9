// What an operator can do to agents: the buttons, and what each asks.

import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { folded } from "./folding.js";
import { count, dollars, listed, parseDollars } from "./format.js";
import { modelField } from "./model_field.js";
import { EFFORTS } from "./models.js";
import { button } from "./widgets.js";
import { redraw, state } from "./state.js";
import { toast } from "./toasts.js";

const SETTING_HINT = "It applies from the next turn. Unset lets each agent's own setting apply.";
export const MAX_LISTED = 1000; // Of one agent's waiting mail.
const MAX_REMEMBERED = 200;
const AGENTS_A_REQUEST = 100;

const underWay = new Set();
const done = new Set();

export function actionButtons(agents) {
  const who = listed(agents);
  const all = agents.map((name) => state.agents.get(name));
  const held = (agent) => agent.requested_pause || ["paused", "parked"].includes(agent.turn_state);
  return [
    button("Set model", () => setModel(agents)),
    button("Set effort", () => setEffort(agents)),
    button("Set budget", () => setBudget(agents)),
    // Both are always there, or a double click would pause and then resume.
    button("Pause", () => act("pause", { agents }, `Pausing ${who}`), {
      unavailable: all.every((agent) => agent.requested_pause),
    }),
    button("Resume", () => act("resume", { agents }, `Resuming ${who}`), {
      unavailable: !all.some(held),
    }),
    button("Interrupt", () => interrupt(agents), { class: "danger" }),
    button("Reset", () => reset(agents), { class: "danger" }),
  ];
}

/** Returns whether it worked. While the same is under way, it does nothing. */
export async function act(path, body, success) {
  const request = JSON.stringify([path, body]);
  if (underWay.has(request)) return false;
  underWay.add(request);
  try {
    await call(path, body);
    toast(success);
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  } finally {
    underWay.delete(request);
  }
}

/** For what can be dealt with only once, such as a question, and is shown a moment longer. */
export async function actOnce(key, path, body, success) {
  if (done.has(key)) return false;
  done.add(key);
  if (done.size > MAX_REMEMBERED) done.delete(done.values().next().value);
  redraw();
  if (!(await act(path, body, success))) done.delete(key);
  return done.has(key);
}

export function isDone(key) {
  return done.has(key);
}

/** What they all have, if it is the same. */
function shared(agents, valueOf) {
  const values = new Set(agents.map((name) => valueOf(state.agents.get(name))));
  return values.size === 1 ? ([...values][0] ?? "") : "";
}

/** `name` is "model" or "effort". */
function askSetting(agents, name, fields, mayGoOn = () => true) {
  const who = listed(agents);
  const set = async (form) => {
    const value = form[name].trim();
    if (!mayGoOn(value)) return null;
    await call(`set-${name}`, { agents, [name]: value });
    return `${who}: ${name} ${value}`;
  };
  const unset = async () => {
    await call("unset", { agents, fields: [name] });
    return `${who}: its own ${name} applies`;
  };
  const title = `${name[0].toUpperCase()}${name.slice(1)} of ${who}`;
  ask(title, "Set", fields, set, { label: "Unset", submit: unset });
}

export function setModel(agents) {
  const value = shared(agents, (agent) => agent.requested.model);
  const { view, accepts } = modelField({ value, required: true, hint: SETTING_HINT });
  askSetting(agents, "model", view, accepts);
}

export function setEffort(agents) {
  const value = shared(agents, (agent) => agent.requested.effort);
  const options = ["", ...EFFORTS].map((value) => h("option", { value }, value));
  const select = h("select", { name: "effort", required: true, value }, options);
  askSetting(agents, "effort", field("Effort", select, SETTING_HINT));
}

export function setBudget(agents) {
  // The field starts empty, so that what is typed cannot be joined to the old figure.
  const now = shared(agents, ({ requested_budget_usd: usd }) =>
    usd === null ? "none" : dollars(usd),
  );
  const input = h("input", {
    name: "usd",
    inputmode: "decimal",
    required: true,
    autocomplete: "off",
  });
  const zone = state.activity ? `, from midnight ${state.activity.timezone}` : "";
  const hint = `${now && `It is ${now} now. `}For each agent and each day${zone}. Type none to lift it.`;
  ask(
    `Budget of ${listed(agents)}`,
    "Set",
    field("US dollars a day", input, hint),
    async (form) => {
      const usd = parseDollars(form.usd);
      if (usd === null && form.usd.trim().toLowerCase() !== "none")
        throw new Error("give dollars, like 20 or 2.50, or none");
      await call("set-budget", { agents, usd });
      return `${listed(agents)}: ${usd === null ? "no budget" : `${dollars(usd)} a day`}`;
    },
  );
}

export function interrupt(agents) {
  const warning = h(
    "p",
    {},
    "The running turn ends and all subagents stop. The turn's mail counts as handled, and does not come again.",
  );
  ask(`Interrupt ${listed(agents)}?`, "Interrupt", warning, async () => {
    const results = await call("interrupt", { agents });
    return `Interrupted ${whoObeyed(results)}`;
  });
}

function whoObeyed(results) {
  const deaf = results.filter((result) => !result.confirmed).map((result) => result.agent);
  if (deaf.length) throw new Error(`${listed(deaf)} may not have heard; try again`);
  return count(results.filter((result) => result.needed).length, "agent");
}

function reset(agents) {
  const warning =
    "The conversation is forgotten, and the next turn starts a fresh one. Waiting mail, spend and the transcript stay.";
  ask(`Reset ${listed(agents)}?`, "Reset", h("p", {}, warning), async () => {
    await call("reset", { agents });
    return `Reset ${listed(agents)}`;
  });
}

export function setAside(agents) {
  const warning =
    "The mail of the turn that failed becomes dead letters, which you can replay. Work goes on with the next mail.";
  ask(
    `Set aside the mail that parks ${listed(agents)}?`,
    "Set aside",
    h("p", {}, warning),
    async () => {
      const results = await call("set-aside", { agents });
      return `Set aside the mail of ${whoObeyed(results)}`;
    },
  );
}

export function dropMail(mail) {
  const ids = mail.map(({ id }) => id);
  const what = count(ids.length, "message");
  const whose = listed([...new Set(mail.map(({ agent }) => agent))]);
  const fields = () => [
    h("p", {}, `${whose} will never get ${ids.length === 1 ? "this" : "them"}.`),
    ids.length === 1 && folded(`dropping ${ids[0]}`, mail[0].body, { size: "brief" }),
  ];
  ask(`Drop ${what} for good?`, "Drop", fields, async () => {
    await call("mail/drop", { ids }).finally(() => (state.mailChanges += 1));
    return `Dropped ${what}`;
  });
}

export async function dropAllMail(agents) {
  const mail = [];
  try {
    for (let at = 0; at < agents.length; at += AGENTS_A_REQUEST)
      mail.push(
        await call(`mail?most=${MAX_LISTED}&agents=${agents.slice(at, at + AGENTS_A_REQUEST)}`),
      );
  } catch (error) {
    toast(error.message, true);
    return;
  }
  if (mail.flat().length) dropMail(mail.flat());
  else toast("No mail is waiting");
}
