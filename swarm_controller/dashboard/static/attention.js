// Whatever needs a person: questions, parked and offline agents, other alerts, and dead letters.

import { act, setBudget } from "./actions.js";
import { call, Fetched } from "./api.js";
import { ask, formValues } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment, span, sum } from "./format.js";
import { agentLink, button, otherAlerts } from "./widgets.js";
import { Settling } from "./settling.js";
import { mayAct, now } from "./state.js";

const MOST_OF_A_KIND = 6;
const LONG_CHARS = 300;
const DISMISSABLE = ["hop_limit", "question_expired", "mail_lost", "schedules_lost"];

const deadLetters = new Fetched();
const settling = new Settling();

export function needsAPerson(agents) {
  const stuck = (agent) => ["parked", "offline"].includes(agent.turn_state);
  const others = (agent) => agent.open_questions.length + otherAlerts(agent).length;
  return sum(agents, (agent) => others(agent) + agent.dead_letters + stuck(agent));
}

/** On an agent's own page, `only` is its name. */
export function attention(agents, only) {
  const questions = agents.flatMap((agent) => agent.open_questions);
  questions.sort((a, b) => Date.parse(a.asked_at) - Date.parse(b.asked_at));
  settling.begin();
  const cards = [
    questions.slice(0, MOST_OF_A_KIND).map(question),
    only ? [] : stuckCards(agents, "parked"),
    only ? [] : stuckCards(agents, "offline"),
    alertCards(agents),
    dead(agents, only),
  ];
  const total = needsAPerson(agents);
  const hidden = Math.max(questions.length - MOST_OF_A_KIND, 0);
  return (
    cards.flat().length > 0 &&
    h(
      "section.attention",
      { "aria-label": "Needs you" },
      h("h2", {}, "Needs you", !only && h("span.tally", {}, total.toLocaleString())),
      h("div.cards", {}, cards),
      hidden > 0 && h("p.quiet", {}, `${count(hidden, "newer question")} will follow.`),
    )
  );
}

function question({ id, agent, subagent, guest, kind, text, options = [], grants = [], deadline }) {
  const permission = ["permission", "host"].includes(kind);
  const unavailable = settling.hasJustMoved(id);
  const answer = (text) => act("answer", { id, text }, `Answered ${agent}`);
  const controls = permission
    ? [
        button("Allow", () => answer("yes"), { class: "primary", unavailable }),
        grants.length > 0 && button("Always", () => answer("always"), { unavailable }),
        button("Deny", () => answer("no"), { unavailable }),
      ]
    : [
        options.map((option) => button(option, () => answer(option), { unavailable })),
        h(
          "form.inline",
          { onsubmit: (event) => answer(formValues(event).text) },
          h("input", {
            name: "text",
            required: true,
            autocomplete: "off",
            placeholder: "Your answer",
            "aria-label": `Answer to ${agent}`,
          }),
          h("button.primary", {}, "Answer"),
        ),
      ];
  return card(
    id,
    text.length > LONG_CHARS ? "is-waiting wide" : "is-waiting",
    [
      agentLink(agent),
      subagent && ` (${subagent})`,
      permission ? " asks permission" : " asks",
      guest && ", for a guest",
    ],
    `${span(Date.parse(deadline) - now())} left`,
    [
      h(permission ? "pre.text" : "p.text", {}, text),
      grants.map((grant) => h("p.quiet.text", {}, `Always allows: ${grant}`)),
    ],
    controls,
  );
}

function stuckCards(agents, turnState) {
  const found = agents.filter((agent) => agent.turn_state === turnState);
  const tone = `is-${turnState}`;
  const mend = (some) => {
    const agents = some.map((agent) => agent.agent);
    const spent = some.every(
      (agent) => agent.budget_usd != null && agent.spend_today_usd >= agent.budget_usd,
    );
    const unavailable = settling.hasJustMoved(agents.join());
    const tryNow = button("Try now", () => act("resume", { agents }, "Trying again"), {
      unavailable,
    });
    return (
      turnState === "parked" && (spent ? button("Set budget", () => setBudget(agents)) : tryNow)
    );
  };
  if (found.length > 2) {
    const names = found.slice(0, 12).map((agent) => [agentLink(agent.agent), " "]);
    const all = h("a", { href: `#state=${turnState}` }, "Show them all");
    return [
      card(
        turnState,
        tone,
        `${count(found.length, "agent")} are ${turnState}`,
        all,
        h("p.text", {}, names, found.length > 12 && "…"),
        mend(found),
      ),
    ];
  }
  return found.map((agent) =>
    card(
      `${turnState} ${agent.agent}`,
      tone,
      [agentLink(agent.agent), ` is ${turnState}`],
      agent.until && `until ${moment(agent.until)}`,
      [
        h("p.text", {}, agent.reason),
        mendOf(agent.alerts.find(({ code, text }) => code === "offline" || text === agent.reason)),
        agent.pending > 0 && h("p.quiet", {}, `${count(agent.pending, "message")} waiting`),
      ],
      mend([agent]),
    ),
  );
}

function alertCards(agents) {
  const all = agents.flatMap((agent) => otherAlerts(agent).map((alert) => [agent.agent, alert]));
  return all.slice(0, MOST_OF_A_KIND).map(([name, alert], index) => {
    const key = `${name} ${alert.code} ${alert.text}`;
    const unavailable = settling.hasJustMoved(key);
    const order = (label, action, done) =>
      button(label, () => act(action, { agents: [name] }, done), { unavailable });
    return card(
      key,
      "is-parked",
      [agentLink(name), `: ${alert.code.replaceAll("_", " ")}`],
      all.length > MOST_OF_A_KIND && `${index + 1} of ${all.length.toLocaleString()}`,
      [h("p.text", {}, alert.text), mendOf(alert)],
      DISMISSABLE.includes(alert.code) && [
        alert.code === "hop_limit" && order("Let it go on", "resume", "Sent on"),
        order("Dismiss", "dismiss", "Dismissed"),
      ],
    );
  });
}

function mendOf(alert) {
  return alert && h("p.quiet.text", {}, `Mend: ${alert.mend}`);
}

function dead(agents, only) {
  const owners = agents.filter((agent) => agent.dead_letters);
  if (!owners.length) return [];
  const query = new URLSearchParams({
    agents: owners.slice(0, 20).map((agent) => agent.agent),
    most: only ? 12 : 3,
  });
  const version = owners.map((agent) => `${agent.dead_letters} ${agent.logged}`).join();
  const total = sum(owners, (agent) => agent.dead_letters);
  return (deadLetters.get(`dead-letters?${query}`, version) ?? []).map((letter, index) => {
    const unavailable = settling.hasJustMoved(letter.id);
    const drop = () =>
      ask(
        "Delete this dead letter for good?",
        "Delete",
        h("p.text", {}, letter.mail?.body.slice(0, 500)),
        async () => {
          await call(`dead-letters/${letter.id}/drop`, {});
          return "Deleted";
        },
      );
    const replay = () => act(`dead-letters/${letter.id}/replay`, {}, `Replayed to ${letter.agent}`);
    return card(
      letter.id,
      "is-offline",
      ["Dead letter from ", agentLink(letter.from), " to ", agentLink(letter.agent)],
      total > 1 ? `${index + 1} of ${total.toLocaleString()}` : moment(letter.at),
      [
        h(
          "p.text.clipped",
          { tabindex: 0 },
          letter.mail?.body.slice(0, 2000) ?? "It is not valid mail.",
        ),
        h("p.quiet.text", {}, letter.reason.slice(0, 300)),
      ],
      [
        letter.mail && button("Replay", replay, { unavailable }),
        button("Delete", drop, { class: "danger" }),
      ],
    );
  });
}

function card(key, tone, title, aside, body, controls) {
  return h(
    "article.card",
    { key, class: tone },
    h("header", {}, h("h3", {}, title), h("span.quiet", {}, aside)),
    body,
    mayAct() && controls && h("div.controls", {}, controls),
  );
}
