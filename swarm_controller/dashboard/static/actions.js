// What an operator can do to agents: the buttons, their dialogs, and word of how it went.

import { call } from "./api.js";
import { h } from "./dom.js";
import { count, listed } from "./format.js";
import { button } from "./parts.js";
import { redraw, state } from "./state.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const MODES = {
  steer: "Steer: join a running turn",
  queue: "Queue: wait for the next turn",
  note: "Note: start no turn",
};
const TOAST_MS = 5000;
const MAX_TOASTS = 4;

export function actionButtons(agents) {
  const who = listed(agents);
  const all = agents.map((name) => state.agents.get(name));
  const held = (agent) => agent.requested_pause || agent.turn_state === "parked";
  return [
    button("Set model", () => setModel(agents)),
    button("Set effort", () => setEffort(agents)),
    button("Set budget", () => setBudget(agents)),
    all.some((agent) => !agent.requested_pause) &&
      button("Pause", () => act("pause", { agents }, `Pausing ${who}`)),
    all.some(held) && button("Resume", () => act("resume", { agents }, `Resuming ${who}`)),
    button("Interrupt", () => interrupt(agents), { class: "danger" }),
  ];
}

/** Returns whether it was done. */
export async function act(path, body, done) {
  try {
    await call(path, body);
    toast(done);
    return true;
  } catch (error) {
    toast(error.message, true);
    return false;
  }
}

/** `submit` gets the form's values, and returns what to say. If it throws, the dialog stays. */
export function ask(title, verb, fields, submit) {
  state.dialog = { title, verb, fields, submit, error: null, busy: false };
  redraw();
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

export function formValues(event) {
  event.preventDefault();
  return Object.fromEntries(new FormData(event.currentTarget));
}

export function toast(text, failed = false) {
  const one = { text, failed, key: newKey() };
  state.toasts = [...state.toasts, one].slice(-MAX_TOASTS);
  if (!failed) setTimeout(() => dismiss(one), TOAST_MS);
  redraw();
}

export function toasts() {
  return h(
    "div.toasts",
    { role: "status" },
    state.toasts.map((one) =>
      h(
        "div.toast",
        { key: one.key, class: one.failed && "failed" },
        h("span", {}, one.text),
        button("×", () => dismiss(one), { "aria-label": "Dismiss" }),
      ),
    ),
  );
}

export function dialog() {
  const open = state.dialog;
  if (!open) return null;
  const close = () => document.querySelector("dialog")?.close();
  const onclose = () => {
    state.dialog = null;
    redraw();
  };
  const onsubmit = async (event) => {
    const values = formValues(event);
    if (open.busy) return;
    open.busy = true;
    redraw();
    try {
      toast(await open.submit(values));
      if (state.dialog === open) close();
    } catch (error) {
      if (state.dialog === open) open.error = error.message;
      else toast(error.message, true);
    }
    open.busy = false;
    redraw();
  };
  return h(
    "dialog",
    { created: (node) => node.showModal(), onclose, "aria-label": open.title },
    h(
      "form",
      { onsubmit },
      h("h2", {}, open.title),
      open.fields,
      open.error && h("p.error", { role: "alert" }, open.error),
      h(
        "footer",
        {},
        button("Cancel", close),
        h("button.primary", { "aria-disabled": open.busy }, open.verb),
      ),
    ),
  );
}

function dismiss(one) {
  state.toasts = state.toasts.filter((other) => other !== one);
  redraw();
}

function field(label, control, hint) {
  return [h("label", {}, label, control), hint && h("p.quiet", {}, hint)];
}

/** What they all have, if it is the same. */
function shared(agents, valueOf) {
  const values = new Set(agents.map((name) => valueOf(state.agents.get(name))));
  return values.size === 1 ? ([...values][0] ?? "") : "";
}

function setOrUnset(agents, name) {
  return async (form) => {
    const value = form[name].trim();
    await (value
      ? call(`set-${name}`, { agents, [name]: value })
      : call("unset", { agents, fields: [name] }));
    return `${listed(agents)}: ${name} ${value || "unset"}`;
  };
}

function setModel(agents) {
  const known = new Set([
    "haiku",
    "sonnet",
    "opus",
    ...[...state.agents.values()].map((agent) => agent.model),
  ]);
  const value = shared(agents, (agent) => agent.requested.model);
  const input = h("input", {
    name: "model",
    list: "models",
    value,
    autocomplete: "off",
    onfocus: (e) => e.target.select(),
  });
  ask(
    `Model of ${listed(agents)}`,
    "Set",
    [
      field(
        "Model",
        input,
        "It applies from the next turn. Leave it empty for the agent's own setting.",
      ),
      h(
        "datalist",
        { id: "models" },
        [...known]
          .filter(Boolean)
          .slice(0, 20)
          .map((value) => h("option", { value })),
      ),
    ],
    setOrUnset(agents, "model"),
  );
}

function setEffort(agents) {
  const select = h(
    "select",
    { name: "effort", value: shared(agents, (agent) => agent.requested.effort) },
    h("option", { value: "" }, "The agent's own setting"),
    EFFORTS.map((value) => h("option", { value }, value)),
  );
  ask(
    `Effort of ${listed(agents)}`,
    "Set",
    field("Effort", select, "It applies from the next turn."),
    setOrUnset(agents, "effort"),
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
