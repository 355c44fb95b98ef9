// What an operator can do to agents: the buttons, and what each asks.

import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, listed } from "./format.js";
import { button } from "./widgets.js";
import { state } from "./state.js";
import { toast } from "./toasts.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const MODES = {
  steer: "Steer: join a running turn",
  queue: "Queue: wait for the next turn",
  note: "Note: start no turn",
};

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
  ];
}

export async function act(path, body, done) {
  try {
    await call(path, body);
    toast(done);
  } catch (error) {
    toast(error.message, true);
  }
}

export function sendTo(agents) {
  const id = newKey();
  const fields = [
    field("Message", h("textarea", { name: "text", rows: 5, required: true })),
    field("Mode", modeSelect()),
  ];
  ask(`Send to ${listed(agents)}`, "Send", fields, (form) => send(agents, form, id));
}

/** Under the same `key`, trying the same text again delivers it once. */
export async function send(agents, { text, mode }, key) {
  const results = await call("send", { agents, text, mode, id: `${key} ${mode} ${text}` });
  const refused = results.filter((result) => result.error);
  if (refused.length) {
    const names = listed(refused.map((result) => result.agent));
    throw new Error(
      `${results.length - refused.length} took it, but not ${names}: ${refused[0].error}`,
    );
  }
  return `Sent to ${listed(agents)}`;
}

export function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export function modeSelect() {
  return h(
    "select",
    { name: "mode", "aria-label": "Mode" },
    Object.entries(MODES).map(([value, label]) => h("option", { value }, label)),
  );
}

/** What they all have, if it is the same. */
function shared(agents, valueOf) {
  const values = new Set(agents.map((name) => valueOf(state.agents.get(name))));
  return values.size === 1 ? ([...values][0] ?? "") : "";
}

/** `name` is "model" or "effort". */
function askSetting(agents, name, label, control, more) {
  const who = listed(agents);
  const set = async (form) => {
    await call(`set-${name}`, { agents, [name]: form[name] });
    return `${who}: ${name} ${form[name].trim()}`;
  };
  const unset = async () => {
    await call("unset", { agents, fields: [name] });
    return `${who}: its own ${name} applies`;
  };
  const hint = "It applies from the next turn. Unset lets each agent's own setting apply.";
  ask(`${label} of ${who}`, "Set", [field(label, control, hint), more], set, {
    label: "Unset",
    submit: unset,
  });
}

function setModel(agents) {
  const known = new Set([
    "haiku",
    "sonnet",
    "opus",
    "fable",
    ...[...state.agents.values()].map((agent) => agent.model),
  ]);
  const value = shared(agents, (agent) => agent.requested.model);
  const input = h("input", {
    name: "model",
    list: "models",
    required: true,
    value,
    autocomplete: "off",
    onfocus: (e) => e.target.select(),
  });
  const options = [...known]
    .filter(Boolean)
    .slice(0, 20)
    .map((value) => h("option", { value }));
  askSetting(agents, "model", "Model", input, h("datalist", { id: "models" }, options));
}

function setEffort(agents) {
  const value = shared(agents, (agent) => agent.requested.effort);
  const options = ["", ...EFFORTS].map((value) => h("option", { value }, value));
  askSetting(
    agents,
    "effort",
    "Effort",
    h("select", { name: "effort", required: true, value }, options),
  );
}

export function setBudget(agents) {
  const value = shared(agents, (agent) => agent.requested_budget_usd);
  const input = h("input", {
    name: "usd",
    inputmode: "decimal",
    value,
    required: true,
    autocomplete: "off",
  });
  const hint = "For each agent and each day, by UTC. Type none to lift it.";
  ask(
    `Budget of ${listed(agents)}`,
    "Set",
    field("US dollars a day", input, hint),
    async (form) => {
      // No comma: 1,000 is a thousand in one country and one in another.
      const typed = form.usd.trim().match(/^(?:none|\$? ?(\d{1,9}\.?\d*|\.\d+))$/i);
      if (!typed) throw new Error("give dollars, like 20 or 2.50, or none");
      await call("set-budget", { agents, usd: typed[1] ? Number(typed[1]) : null });
      return `${listed(agents)}: ${typed[1] ? `$${typed[1]} a day` : "no budget"}`;
    },
  );
}

function interrupt(agents) {
  const warning = h(
    "p",
    {},
    "The running turn ends and all subagents stop. The turn's mail counts as handled, and does not come again.",
  );
  ask(`Interrupt ${listed(agents)}?`, "Interrupt", warning, async () => {
    const results = await call("interrupt", { agents });
    const deaf = results.filter((result) => !result.confirmed).map((result) => result.agent);
    if (deaf.length) throw new Error(`${listed(deaf)} may not have heard; try again`);
    return `Interrupted ${count(results.filter((result) => result.needed).length, "agent")}`;
  });
}
