// One agent's page.

import { act, actionButtons, modeSelect, newKey, send } from "./actions.js";
import { Fetched } from "./api.js";
import { attention } from "./attention.js";
import { formValues } from "./dialog.js";
import { h } from "./dom.js";
import { Events } from "./events.js";
import { moment, span } from "./format.js";
import { button, empty, panel, remarks, setting, spendOf, stateOf } from "./widgets.js";
import { Settling } from "./settling.js";
import { mayAct, redraw } from "./state.js";
import { subagents } from "./subagents.js";
import { toast } from "./toasts.js";
import { subagentOf, transcript } from "./transcript.js";

const history = new Fetched();
const schedules = new Fetched();
const settling = new Settling();
const drafts = new Map(); // By agent, so that one outlives a look at another page.
let page = null;

export function agentPage(agent) {
  const name = agent.agent;
  if (page?.name !== name) page = { name, events: new Events(name), subagent: null, drawn: {} };
  page.events.follow(agent.logged);
  const choose = (handle) => {
    page.subagent = handle;
    redraw();
  };
  return h(
    "div.agent-page",
    { key: name },
    heading(agent),
    attention([agent], name),
    h(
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
    ),
  );
}

function heading(agent) {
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
        h("span.tags", {}, agent.tags.map((tag) => `@${tag}`).join(" ")),
      ),
      agent.description && h("p.quiet.text", {}, agent.description),
      remarks(agent).map((remark) => h("p.remark.text", {}, remark)),
      agent.until && h("p.quiet", {}, `It goes on at ${moment(agent.until)}.`),
    ),
    mayAct() && h("div.controls", {}, actionButtons([agent.agent])),
  );
}

function conversation(agent, choose) {
  const { events, subagent } = page;
  // Thousands of entries need not be described anew each second.
  if (page.drawn.all !== events.all || page.drawn.subagent !== subagent) {
    const shown = (events.all ?? []).filter((event) => !subagent || subagentOf(event) === subagent);
    page.drawn = { all: events.all, subagent, list: h("ol", {}, transcript(shown)) };
  }
  const working = ["thinking", "compacting"].includes(agent.turn_state);
  return panel(
    "Transcript",
    subagent && button(`Only ${subagent} ×`, () => choose(null)),
    h(
      "div.transcript",
      { tabindex: 0, role: "region", "aria-label": "Events" },
      h(
        "div",
        {},
        events.hasEarlier &&
          button("Load earlier", () => events.loadEarlier(), { class: "earlier" }),
        page.drawn.list,
        !events.all?.length && empty(events.all ? "Nothing has happened here yet." : "Loading…"),
        working && h("p.working", {}, stateOf(agent)),
      ),
    ),
    mayAct() && composer(agent.agent),
  );
}

function composer(name) {
  const draft = drafts.get(name) ?? { text: "", key: newKey() };
  drafts.set(name, draft);
  const onsubmit = async (event) => {
    const sent = draft.text;
    try {
      toast(await send([name], formValues(event), draft.key));
      draft.key = newKey();
      if (draft.text === sent) draft.text = "";
    } catch (error) {
      toast(error.message, true);
    }
  };
  const oninput = (event) => {
    draft.text = event.target.value;
  };
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      event.target.form.requestSubmit();
  };
  return h(
    "form.composer",
    { onsubmit },
    h("textarea", {
      name: "text",
      rows: 2,
      required: true,
      value: draft.text,
      oninput,
      onkeydown,
      placeholder: `Write to ${name}. Ctrl+Enter sends.`,
      "aria-label": "Message",
    }),
    h("div.controls", {}, modeSelect(), h("button.primary", {}, "Send")),
  );
}

function facts(agent) {
  const machine = [agent.hive, agent.os, agent.arch].filter(Boolean).join(" · ");
  const rows = {
    Model: setting(agent, "model"),
    Effort: setting(agent, "effort"),
    Today: spendOf(agent),
    "Mail waiting": String(agent.pending),
    "Subagent models": agent.subagent_models && (agent.subagent_models.join(", ") || "none"),
    Harness: agent.harness && `${agent.harness} · version ${agent.version}`,
    Sandbox: agent.sandbox,
    Hive: machine,
  };
  return panel(
    "Now",
    null,
    h(
      "dl.facts",
      {},
      Object.entries(rows).map(
        ([label, value]) => value && [h("dt.quiet", {}, label), h("dd", {}, value)],
      ),
    ),
  );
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
                h("span.gist", { title: one.text }, one.text),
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
