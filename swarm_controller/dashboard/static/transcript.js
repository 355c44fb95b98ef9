// Events, told as a conversation.

import { h } from "./dom.js";
import { dollars, moment, span } from "./format.js";
import { agentLink } from "./widgets.js";

const GOOD_ENDINGS = ["answered", "interrupted", "halted", "stopped"];
const SENTENCES = {
  refused: (event) => `Mail to ${event.to} was refused (${event.code}): ${event.text}`,
  dead: (event) => `Mail from ${event.from} became a dead letter: ${event.text}`,
  dropped: (event) => `Mail from ${event.from} was dropped (${event.code})`,
  reported: (event) => `Reported ${event.code}`,
  subagent_started: (event) => `Started on ${event.model}`,
  subagent_ended: (event) => [`Subagent ${event.code}`, event.text].filter(Boolean).join(": "),
  question_asked: (event) =>
    `${event.mode === "question" ? "Asked" : "Asked permission"}: ${event.text}`,
  question_closed: (event) => [`Question ${event.code}`, event.text].filter(Boolean).join(": "),
  conversation_reset: (event) => `Started a fresh conversation: ${event.text}`,
};
const ALARMING = [
  "refused",
  "dead",
  "warning",
  "model_fallback",
  "conversation_reset",
  "events_lost",
];

/** The subagent in whose conversation it happened, if any. */
export function subagentOf(event) {
  const party = event.event === "taken" ? event.to : event.event === "accepted" && event.from;
  return event.subagent ?? (party && party.includes("/") ? party : null);
}

export function transcript(events) {
  const starts = new Map();
  const results = new Map();
  const open = new Map();
  for (const event of events) {
    const call = `${event.turn} ${event.call}`;
    if (event.event === "turn_started") starts.set(event.turn, event);
    if (event.event === "tool_call") open.set(call, event);
    if (event.event === "tool_result") results.set(open.get(call), event);
  }
  let speaker = null;
  return events.map((event) => {
    const content = entry(event, starts.get(event.turn), results.get(event));
    const subagent = subagentOf(event);
    if (!content) return null;
    const isNew = subagent !== speaker;
    speaker = subagent;
    return h(
      "li",
      { key: event.key, class: subagent && "of-subagent", "data-event": event.event },
      h(
        "time.quiet",
        { datetime: event.at, title: new Date(event.at).toLocaleString() },
        moment(event.at),
      ),
      h("div", {}, isNew && subagent && h("span.handle", {}, subagent), content),
    );
  });
}

function entry(event, start, result) {
  switch (event.event) {
    case "turn_started":
    case "tool_result":
    case "handled":
      return null;
    case "taken":
      return mail(event, "from", event.from);
    case "accepted":
      return mail(event, "to", event.to);
    case "said":
      return h("p.text", {}, event.text);
    case "tool_call":
      return toolCall(event, result);
    case "turn_ended":
      return ending(event, start);
    default: {
      const sentence = Object.hasOwn(SENTENCES, event.event)
        ? SENTENCES[event.event](event)
        : (event.text ?? event.event);
      return h("p.text", { class: ALARMING.includes(event.event) ? "error" : "quiet" }, sentence);
    }
  }
}

function mail(event, direction, other) {
  return h(
    "div.letter",
    { class: direction },
    h(
      "p.quiet",
      {},
      `${direction} `,
      agentLink(other),
      event.mode !== "steer" && ` · ${event.mode}`,
      event.hop > 0 && ` · hop ${event.hop}`,
    ),
    h("p.text", {}, event.text),
  );
}

function toolCall(event, result) {
  let [gist, whole] = [event.text, event.text];
  try {
    const given = JSON.parse(event.text);
    gist = Object.values(given)
      .map((value) => (typeof value === "string" ? value : JSON.stringify(value)))
      .join("  ");
    whole = JSON.stringify(given, null, 2);
  } catch {
    // A long call is cut, and is then no JSON.
  }
  return h(
    "details.tool",
    { class: result?.code && "failed" },
    h(
      "summary",
      {},
      h("strong", {}, event.tool?.replace("mcp__swarm__", "")),
      h("span.gist", {}, gist),
      result?.code && h("span.error", {}, "failed"),
    ),
    event.reason && h("p.text.quiet", {}, event.reason),
    h("pre.text", {}, whole),
    result && h("pre.text.result", {}, result.text || "(no output)"),
  );
}

function ending(event, start) {
  const facts = [
    event.code,
    start?.model && `${start.model}, ${start.effort}`,
    start && span(Date.parse(event.at) - Date.parse(start.at)),
    event.usd > 0 && dollars(event.usd),
  ];
  return [
    event.text && h("p.text", { class: !GOOD_ENDINGS.includes(event.code) && "error" }, event.text),
    h("p.ending.quiet", {}, facts.filter(Boolean).join(" · ")),
  ];
}
