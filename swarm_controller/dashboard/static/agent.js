// One agent's page.

import { act, actionButtons } from "./actions.js";
import { Fetched } from "./api.js";
import { alertsOf, questionsOf } from "./attention.js";
import { h, lazy } from "./dom.js";
import { Events } from "./events.js";
import { folded, unfolded } from "./folding.js";
import { day, moment, span } from "./format.js";
import { composer } from "./sending.js";
import { Settling } from "./settling.js";
import { mayAct, redraw, seesTexts } from "./state.js";
import { subagents } from "./subagents.js";
import { taskLink } from "./task_widgets.js";
import { subagentOf, transcript } from "./transcript.js";
import { waitingMail } from "./waiting_mail.js";
import {
  button,
  empty,
  factList,
  mainAlert,
  panel,
  setting,
  spendOf,
  stateOf,
  tagsOf,
} from "./widgets.js";

const history = new Fetched();
const schedules = new Fetched();
const settling = new Settling();
let page = null;

export function agentPage(agent) {
  const name = agent.agent;
  if (page?.name !== name) page = { name, events: new Events(name), subagent: null };
  // Now and then too, since an entry can reach the broker after the event that tells of it.
  if (seesTexts()) page.events.follow([agent.logged, Math.floor(Date.now() / 10_000)]);
  const choose = (handle) => {
    page.subagent = handle;
    redraw();
  };
  return h(
    "div.agent-page",
    { key: name },
    heading(agent),
    alertsOf(agent),
    seesTexts()
      ? h(
          "div.columns",
          {},
          conversation(agent, choose),
          h(
            "div.side",
            {},
            facts(agent),
            subagents(agent, page.events.all ?? [], page.subagent, choose),
            scheduleList(agent),
            revisions(agent),
          ),
        )
      : [
          questionsOf(agent),
          h("div.cards.top-aligned", {}, facts(agent), revisions(agent)),
          empty(
            "This link shows no transcript, mail or schedules. A token with the scope read does.",
          ),
        ],
  );
}

function heading(agent) {
  const hasNoCard = !mainAlert(agent) && agent.turn_state !== "waiting";
  return h(
    "div.heading",
    {},
    h(
      "div",
      {},
      h(
        "div.title",
        {},
        h("h1", { tabindex: -1 }, agent.agent),
        stateOf(agent),
        agent.task && taskLink(agent.task),
        tagsOf(agent),
      ),
      agent.description && h("p.quiet.text", {}, agent.description),
      hasNoCard && agent.reason && h("p.remark.text", {}, agent.reason),
    ),
    mayAct() && h("div.controls", {}, actionButtons([agent.agent])),
  );
}

function conversation(agent, choose) {
  const { events, subagent } = page;
  const all = events.all ?? [];
  const isItsStart = (event) => event.event === "subagent_started" && event.subagent === subagent;
  if (subagent && !all.some(isItsStart)) events.loadEarlier();
  const isOffline = agent.turn_state === "offline";
  const entries = () =>
    transcript(
      all.filter((event) => !subagent || subagentOf(event) === subagent),
      isOffline,
    );
  const working = ["thinking", "compacting", "attached"].includes(agent.turn_state);
  return h(
    "section.panel.conversation",
    { "aria-label": "Transcript" },
    h(
      "header",
      {},
      h("h2", {}, "Transcript"),
      subagent && button(`Only ${subagent} ×`, () => choose(null)),
    ),
    h(
      "div.transcript",
      { tabindex: 0, role: "region", "aria-label": "Events" },
      h(
        "div",
        {},
        events.hasEarlier && earlier(agent.agent, events),
        lazy("ol", {}, [events.all, subagent, isOffline, unfolded, day(Date.now())], entries),
        !all.length && empty(events.all ? "Nothing has happened here yet." : "Loading…"),
        working && h("p.working", {}, stateOf(agent)),
        !subagent && events.all && waitingMail(agent, all),
      ),
    ),
    questionsOf(agent),
    mayAct() && composer(agent.agent),
  );
}

function earlier(name, events) {
  const command = h("code", {}, `swarm-controller transcript ${name}`);
  return events.isFull
    ? empty(["The page holds no more. ", command, " prints what came before."])
    : button("Load earlier", () => events.loadEarlier(), { class: "earlier" });
}

function facts(agent) {
  const machine = [agent.hive, agent.os, agent.arch].filter(Boolean).join(" · ");
  const rows = {
    Model: setting(agent, "model"),
    Effort: setting(agent, "effort"),
    Today: spendOf(agent),
    "In its mailbox": String(agent.pending),
    "Subagent models": agent.subagent_models && (agent.subagent_models.join(", ") || "none"),
    Harness: agent.harness && `${agent.harness} · version ${agent.version}`,
    Sandbox: agent.sandbox,
    Hive: machine,
  };
  return panel("Now", null, factList(Object.entries(rows)));
}

function scheduleList(agent) {
  const version = [agent.schedules, agent.next_firing, Math.floor(Date.now() / 10_000)];
  const found = schedules.get(`schedules?agents=${agent.agent}`, version);
  const when = ({ cron, tz, every_seconds: seconds }) => {
    const exact = [86400, 3600, 60, 1].find((size) => seconds % size === 0);
    return cron
      ? `${cron} (${tz})`
      : seconds
        ? `every ${seconds / exact}${span(exact * 1000).slice(1)}`
        : "once";
  };
  return panel(
    "Schedules",
    null,
    found?.length
      ? h(
          "ul.rows",
          {},
          found.map((one) =>
            h(
              "li",
              { key: one.name },
              h(
                "div",
                {},
                h("strong", {}, one.name),
                h("span.gist", {}, when(one)),
                h("div.quiet", {}, folded(`schedule ${one.name}`, one.text, { size: "brief" })),
              ),
              h("span.quiet", {}, one.next ? `next ${moment(one.next)}` : "over"),
            ),
          ),
        )
      : empty(found ? "None." : "Loading…"),
  );
}

function revisions(agent) {
  const found = history.get(
    `agents/${agent.agent}/history`,
    JSON.stringify([agent.requested, agent.revision]),
  );
  const described = (inference) =>
    Object.entries(inference ?? { "(does not decode)": "" })
      .map(([name, value]) => `${name}\u00a0${value}`)
      .join(", ") || "nothing set";
  settling.begin();
  const rollBack = (revision) =>
    act("rollback", { agent: agent.agent, revision }, `Back to revision ${revision}`);
  return panel(
    "Settings history",
    null,
    found?.length
      ? h(
          "ol.rows.revisions",
          { tabindex: 0 },
          found.toReversed().map((one, index) =>
            h(
              "li",
              { key: one.revision },
              h(
                "div",
                {},
                described(one.inference),
                h("span.gist", {}, `revision ${one.revision} · ${moment(one.at)}`),
              ),
              index === 0
                ? h("span.quiet", {}, "requested")
                : mayAct() &&
                    button("Restore", () => rollBack(one.revision), {
                      unavailable: settling.hasJustMoved(one.revision),
                      "aria-label": `Restore revision ${one.revision}`,
                    }),
            ),
          ),
        )
      : empty(found ? "Nothing was ever set." : "Loading…"),
  );
}
