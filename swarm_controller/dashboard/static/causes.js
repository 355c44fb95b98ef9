// Parked and offline agents, and other alerts: a card for each cause, with what mends it.

import {
  act,
  dropAllMail,
  interrupt,
  setAside,
  setBudget,
  setEffort,
  setModel,
} from "./actions.js";
import { changePoolOf, isOfAPool, showBudgets } from "./budget_actions.js";
import { h } from "./dom.js";
import { count, moment, sum } from "./format.js";
import { taskAlertCard, taskCauseOf } from "./task_alerts.js";
import { agentLink, agentLinks, button, card, mainAlert, mend, otherAlerts } from "./widgets.js";

const MAX_WORDINGS = 4;

const order = (path, done) => (agents) => act(path, { agents }, done);
const TRY_NOW = ["Try now", order("resume", "Trying again")];
const DISMISS = ["Dismiss", order("dismiss", "Dismissed")];
const SET_ASIDE = ["Set mail aside", setAside];
const DROP_MAIL = ["Drop waiting mail", dropAllMail];
const SET_BUDGET = ["Set budget", setBudget];
const RAISE_POOL = ["Raise shared budget", changePoolOf];
const SET_MODEL = ["Set model", setModel];

const MENDS_OF_PARKED = new Map([
  ["budget_spent", [SET_BUDGET, DROP_MAIL]],
  ["model_failing", [TRY_NOW, SET_MODEL, SET_ASIDE]],
]);
/** An agent's own budget mends none of these, and nor does trying again. */
const MENDS_OF_A_POOL = new Map([
  ["budget_spent", [RAISE_POOL]],
  ["budget_low", [RAISE_POOL]],
  ["allowance_used", [["See budgets", showBudgets]]],
]);
const MENDS = new Map([
  ["budget_spent", [SET_BUDGET]],
  ["budget_low", [SET_BUDGET]],
  ["budget_unbound", [SET_BUDGET]],
  ["model_fallback", [SET_MODEL]],
  ["effort_refused", [["Set effort", setEffort], SET_MODEL]],
  ["subagent_parked", [TRY_NOW]],
  ["tool_stuck", [["Interrupt", interrupt]]],
  ["mailbox_full", [DROP_MAIL]],
  ["hop_limit", [["Let it go on", order("resume", "Sent on")], DISMISS]],
  ["question_expired", [DISMISS]],
  ["memory_lost", [DISMISS]],
  ["mail_lost", [DISMISS]],
  ["schedules_lost", [DISMISS]],
]);

/** Each has the `cases` that share it: an agent with its alert. The parked come first. */
export function causesOf(agents) {
  const causes = new Map();
  const add = (stuck, agent, alert) => {
    // One code stands for a rate limit and for a wrong key, so there the words count too.
    const words = { parked: alert.text, offline: agent.reason }[stuck] ?? "";
    const remedy = stuck === "offline" ? "" : alert.mend;
    const gist = unnamed(`${remedy} ${words}`, agent).replace(/[\w.]+/g, withoutFigures);
    const key =
      taskCauseOf(alert) ?? `${stuck} ${alert.code} ${isOfAPool(alert) ? alert.text : gist}`;
    if (!causes.has(key)) causes.set(key, { key, stuck, code: alert.code, cases: [] });
    causes.get(key).cases.push({ agent, alert });
  };
  for (const stuck of ["parked", "offline"]) {
    for (const agent of agents) if (agent.turn_state === stuck) add(stuck, agent, mainAlert(agent));
  }
  for (const agent of agents) for (const alert of otherAlerts(agent)) add(null, agent, alert);
  return [...causes.values()];
}

export function causeCard({ key, stuck, code, cases }, settling) {
  const unavailable = settling.hasJustMoved(key);
  const alerts = cases.map(({ alert }) => alert);
  if (taskCauseOf(alerts[0])) return taskAlertCard(key, alerts);
  const agents = [...new Set(cases.map(({ agent }) => agent))];
  const names = agents.map((agent) => agent.agent);
  const [only] = agents.length === 1 ? agents : [];
  const mends = mendsFor(stuck, alerts[0]);
  const waiting = stuck ? sum(agents, (agent) => agent.pending) : 0;
  const offered = mends?.filter((one) => one !== DROP_MAIL || waiting > 0 || !stuck);
  return card(
    key,
    stuck === "offline" ? "is-offline" : "is-parked",
    [
      only ? agentLink(only.agent) : h("strong", {}, count(agents.length, "agent")),
      stuck && ` ${only ? "is" : "are"} ${stuck}`,
      code !== stuck && `: ${inWords(code)}`,
    ],
    only?.until && stuck && `until ${moment(only.until)}`,
    [
      wordings(cases, !only),
      mendOf(cases),
      waiting > 0 && h("p.quiet", {}, `${count(waiting, "message")} waiting`),
    ],
    offered?.map(([label, action]) =>
      button(label, () => action(names, alerts[0]), { unavailable }),
    ),
  );
}

function mendsFor(stuck, alert) {
  const { code } = alert;
  if (isOfAPool(alert))
    return [...MENDS_OF_A_POOL.get(code), ...(stuck && code === "budget_spent" ? [DROP_MAIL] : [])];
  return stuck === "parked" ? (MENDS_OF_PARKED.get(code) ?? [TRY_NOW, SET_ASIDE]) : MENDS.get(code);
}

/** Each distinct text, with the agents that have it. */
function wordings(cases, withNames) {
  const byText = new Map();
  for (const { agent, alert } of cases) {
    const text = alert.text === inWords(alert.code) ? "" : alert.text; // The title says that.
    if (!byText.has(text)) byText.set(text, []);
    byText.get(text).push(agent.agent);
  }
  const all = [...byText];
  const rest = [...new Set(all.slice(MAX_WORDINGS).flatMap(([, names]) => names))];
  const wording = ([text, names]) =>
    h("div", {}, h("p.text", {}, text), withNames && agentLinks(names));
  if (!withNames) return all.map(wording);
  const others = rest.length > 0 && wording(["The same, in other words", rest]);
  return [all.slice(0, MAX_WORDINGS).map(wording), others];
}

function mendOf(cases) {
  const found = cases.filter(({ alert }) => alert.mend);
  if (!found.length) return null;
  const [{ agent, alert }] = found;
  const isShared = found.every((other) => other.alert.mend === alert.mend);
  return mend(isShared ? alert.mend : unnamed(alert.mend, agent));
}

function inWords(code) {
  return code.replaceAll("_", " ");
}

function withoutFigures(word) {
  return /\d/.test(word) ? "0" : word;
}

function unnamed(text, agent) {
  return text.replace(/[\w-]+/g, (word) => (word === agent.agent ? "NAME" : word));
}
