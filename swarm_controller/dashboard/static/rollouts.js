// Rollouts: how far each has come, and how its new settings do against the old.

import { h } from "./dom.js";
import { count, dollars, moment } from "./format.js";
import { Reading } from "./reading.js";
import { abort, promote, settingsOf, startRollout } from "./rollout_actions.js";
import { mayAct, state } from "./state.js";
import { agentLinks, button, empty, pageHeading, Shortlist, withCode } from "./widgets.js";

const STATES = {
  canary: ["being tried", "is-thinking"],
  spreading: ["spreading", "is-thinking"],
  done: ["done", "is-done"],
  rolled_back: ["rolled back", "is-offline"],
  aborted: ["aborted", "is-idle"],
};
const OF_TURNS = [
  ["Agents", (side) => side.agents.toLocaleString()],
  ["Turns", (side) => side.turns.toLocaleString()],
  ["Failed", (side) => side.failed.toLocaleString()],
  ["Parks", (side) => side.parks.toLocaleString()],
  ["Cost a turn", ({ usd_per_turn: usd }) => usd != null && dollars(usd)],
  ["Time a turn", ({ seconds_per_turn: time }) => time != null && `${time.toFixed(1)} s`],
];
const OF_TASKS = [
  ["Tasks landed", (side) => `${side.landed} of ${side.tasks}`],
  ["Cost a task", ({ usd_per_task: usd }) => usd != null && dollars(usd)],
];

const reading = new Reading({ polls: true });
const shortlist = new Shortlist(4, "earlier rollout");

export function rolloutsPage() {
  const all = reading.get("rollouts")?.toReversed();
  const open = all?.filter((one) => !one.ended_at) ?? [];
  const [ended, more] = shortlist.of(all?.filter((one) => one.ended_at) ?? [], state.visits);
  return h(
    "div.stack",
    {},
    pageHeading(
      "Rollouts",
      "A model or an effort is tried on a few agents, and then spreads or is rolled back.",
      mayAct() && button("Start rollout", startRollout, { class: "primary" }),
    ),
    reading.notice(),
    all?.length === 0 && h("div.panel", {}, empty("No rollouts yet.")),
    all?.length > 0 && h("div.rollouts", {}, [...open, ...ended].map(rolloutCard)),
    more,
  );
}

function rolloutCard(rollout) {
  const { id, by, started_at: started, ended_at: ended, taken_out: out, figures } = rollout;
  const [words, tone] = STATES[rollout.state] ?? [rollout.state, "is-idle"];
  const ending = ended ? ` · ended ${moment(ended)}` : "";
  return h(
    "article.card.rollout",
    { key: id, class: tone, "aria-label": `Rollout ${id}` },
    h("header", {}, h("h2", {}, settingsOf(rollout)), h("span.state", {}, h("span.dot"), words)),
    h("p.aside", {}, h("code", {}, id), ` · started ${moment(started)} by ${by}${ending}`),
    h(
      "div.halves",
      {},
      h(
        "div.course",
        {},
        h("p.text", {}, withCode(rollout.reason)),
        progress(rollout),
        out?.length > 0 && h("div", {}, h("p.quiet", {}, "Taken out"), agentLinks(out)),
        costRatio(figures.cost_ratio, rollout.bounds.max_cost_ratio),
      ),
      (figures.new.agents > 0 || figures.old.agents > 0) && sideBySide(figures),
    ),
    mayAct() &&
      !ended &&
      h(
        "div.controls",
        {},
        button("Promote", () => promote(rollout)),
        button("Abort", () => abort(rollout), { class: "danger" }),
      ),
  );
}

function progress({ state: stage, changed, agents }) {
  const verb = ["rolled_back", "aborted"].includes(stage) ? "Put back" : "Changed";
  return h(
    "div.progress",
    {},
    h(
      "p.quiet",
      {},
      `${verb} ${changed.length.toLocaleString()} of ${count(agents.length, "agent")}`,
    ),
    h("div.meter", { "--share": changed.length / (agents.length || 1) }),
    agentLinks(changed),
  );
}

function sideBySide(figures) {
  const sides = [figures.new, figures.old];
  const rows = [...OF_TURNS, ...(sides.some((side) => side.tasks) ? OF_TASKS : [])];
  const heading = (text) => h("th", { scope: "col" }, text);
  return h(
    "table.figures",
    {},
    h("thead", {}, h("tr", {}, ["Latest step", "New", "Old"].map(heading))),
    h(
      "tbody",
      {},
      rows.map(([label, shown]) =>
        h(
          "tr",
          {},
          h("th", { scope: "row" }, label),
          sides.map((side) => h("td", {}, shown(side) || "–")),
        ),
      ),
    ),
  );
}

/** On a scale from nothing to twice the bound. */
function costRatio(ratio, bound) {
  if (!ratio) return null;
  const { estimate, low, high } = ratio;
  const at = (value) => Math.min(value / (2 * bound), 1);
  const times = (value) => (value > 1000 ? "over 1000" : value.toFixed(2));
  return h(
    "div.ratio",
    { class: estimate > bound ? "is-offline" : high > bound ? "is-parked" : "is-done" },
    h(
      "p",
      {},
      h("span.quiet", {}, "Cost ratio "),
      h("strong", {}, `${times(estimate)}×`),
      h("span.quiet", {}, ` (${times(low)} to ${times(high)})`),
    ),
    h(
      "div.interval",
      { "--low": at(low), "--estimate": at(estimate), "--high": at(high) },
      h("span.aside", {}, `bound ${bound}×`),
    ),
  );
}
