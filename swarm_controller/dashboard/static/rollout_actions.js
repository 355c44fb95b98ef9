// What an operator can do with rollouts.

import { agentsField } from "./agents_field.js";
import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { count, listed } from "./format.js";
import { modelField } from "./model_field.js";
import { EFFORTS } from "./models.js";

/** What it tries. */
export function settingsOf({ model, effort }) {
  return [model, effort && `${effort} effort`].filter(Boolean).join(" at ");
}

export function startRollout() {
  const agents = agentsField("A few of them try it first, and are compared with the others.");
  const model = modelField({ placeholder: "unchanged" });
  const efforts = ["", ...EFFORTS].map((value) => h("option", { value }, value || "unchanged"));
  const number = (name, props) => h("input", { name, type: "number", min: 1, ...props });
  const fields = () => [
    agents,
    model.view(),
    field("Effort", h("select", { name: "effort" }, efforts)),
    h(
      "div.pair",
      {},
      field("Canaries", number("canary", { placeholder: "auto" })),
      field("Turns a step", number("turns", { max: 500, placeholder: 20 })),
      field(
        "Max cost ratio",
        number("max_cost_ratio", { min: 0.01, max: 1000, step: "any", placeholder: 1.5 }),
      ),
    ),
    h(
      "p.quiet",
      {},
      "The canaries go first: 2, or 1 of fewer than 4 agents. It spreads in steps, and is rolled back if it fails more, is much slower, or costs more than that many times as much.",
    ),
  ];
  ask("Start a rollout", "Start", fields, async (form) => {
    const settings = { model: form.model.trim() || null, effort: form.effort || null };
    if (!settingsOf(settings)) throw new Error("give a model, an effort or both");
    if (!model.accepts(form.model.trim())) return null;
    const bounds = ["canary", "turns", "max_cost_ratio"]
      .filter((name) => form[name])
      .map((name) => [name, Number(form[name])]);
    const body = { agents: form.agents, ...settings, ...Object.fromEntries(bounds) };
    const started = await call("rollouts", body);
    return `Trying ${settingsOf(started)} on ${listed(started.canaries)}`;
  });
}

export function promote(rollout) {
  const warning = `It changes all of its ${count(rollout.agents.length, "agent")} now, with no more evidence, and nothing rolls that back.`;
  ask(`Promote ${settingsOf(rollout)}?`, "Promote", h("p", {}, warning), async () => {
    await call(`rollouts/${rollout.id}/promote`, {});
    return `Promoted ${settingsOf(rollout)}`;
  });
}

export function abort(rollout) {
  const warning = "It ends, and each agent that it has changed gets back what it had.";
  ask(`Abort the rollout of ${settingsOf(rollout)}?`, "Abort", h("p", {}, warning), async () => {
    await call(`rollouts/${rollout.id}/abort`, {});
    return `Aborted the rollout of ${settingsOf(rollout)}`;
  });
}
