// Events, told as a conversation.

import { h, lazy } from "./dom.js";
import { folded, prose, unfolded } from "./folding.js";
import { clock, count, day, dollars, span } from "./format.js";
import { argumentList, parseArguments, toolName } from "./tool_arguments.js";
import { agentLink } from "./widgets.js";

const GIST_CHARS = 200;
const GOOD_ENDINGS = ["answered", "interrupted", "halted", "stopped"];
/** What happened. The event's text follows it. */
const CAPTIONS = new Map(
  Object.entries({
    refused: (event) => `Mail to ${event.to} was refused (${event.code})`,
    dead: (event) => `Mail from ${event.from} became a dead letter`,
    dropped: (event) => `Mail from ${event.from} was dropped (${event.code})`,
    reported: (event) => `Reported ${event.code}`,
    subagent_started: (event) => `Started on ${event.model}`,
    subagent_ended: (event) => `Subagent ${event.code}`,
    question_asked: (event) => (event.mode === "question" ? "Asked" : "Asked permission"),
    question_closed: (event) => `Question ${event.code}`,
    conversation_reset: (event) =>
      event.code === "by_operator" ? "The operator reset the conversation" : "Started afresh",
  }),
);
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

export function transcript(events, isOffline) {
  const starts = new Map();
  const results = new Map();
  const open = new Map();
  const over = new Set();
  const latest = new Map(); // The turn of each conversation.
  for (const event of events) {
    const call = `${event.turn} ${event.call}`;
    if (event.event === "tool_call") open.set(call, event);
    if (event.event === "tool_result" && open.has(call)) results.set(open.get(call), event);
    if (event.event === "turn_ended") over.add(event.turn);
    if (event.event === "turn_started") starts.set(event.turn, event);
    if (event.event === "turn_started" && latest.has(event.subagent))
      over.add(latest.get(event.subagent));
    if (["turn_started", "tool_call"].includes(event.event)) latest.set(event.subagent, event.turn);
  }
  const paired = new Set(results.values());
  let [speaker, shownDay] = [null, new Date().toDateString()];
  return events.flatMap((event) => {
    const isOver = isOffline || over.has(event.turn);
    const content =
      !paired.has(event) && entry(event, starts.get(event.turn), results.get(event), isOver);
    if (!content) return [];
    const [subagent, itsDay] = [subagentOf(event), new Date(event.at).toDateString()];
    const [isNewSpeaker, isNewDay] = [subagent !== speaker, itsDay !== shownDay];
    [speaker, shownDay] = [subagent, itsDay];
    return [
      isNewDay && h("li.day", { key: `day ${event.key}` }, day(event.at)),
      h(
        "li.entry",
        { key: event.key, class: subagent && "of-subagent", "data-event": event.event },
        h("time.quiet", { datetime: event.at }, clock(event.at)),
        h(
          "div",
          {},
          isNewSpeaker && subagent && h("span.handle", {}, subagent),
          content,
          missing(event),
        ),
      ),
    ];
  });
}

/** Who it is from or to, and all that sets it apart from plain mail. */
export function letterhead(direction, other, mail, time) {
  // The operator's key carries a guest's mail, but the words are not the operator's.
  const isOutsiders = mail.guest && direction === "from" && other === "operator";
  const marks = [
    mail.guest && !isOutsiders && "for a guest",
    mail.attempt > 1 && `retry, attempt ${mail.attempt}`,
    mail.replayed && "replayed dead letter",
    mail.mode === "attach" ? "typed while attached" : mail.mode !== "steer" && mail.mode,
  ];
  return h(
    "p.letterhead.quiet",
    {},
    h("span", {}, `${direction} `, isOutsiders ? h("span.name", {}, "a guest") : agentLink(other)),
    marks.map((mark) => mark && h("span.badge", {}, mark)),
    mail.hop > 0 && h("span", {}, `hop ${mail.hop}`),
    time && h("span", {}, time),
  );
}

function entry(event, start, result, isOver) {
  switch (event.event) {
    case "turn_started":
    case "handled":
      return null;
    case "taken":
      return [event.notice && notice(event), (event.text || !event.notice) && mail(event, "from")];
    case "accepted":
      return mail(event, "to");
    case "said":
      return prose(event.key, event.text);
    case "tool_call":
      return toolCall(event, result, Boolean(isOver && event.call && !result));
    case "tool_result":
      return toolCall({ key: event.key, tool: "The result of an earlier call" }, event, false);
    case "turn_ended":
      return ending(event, start);
    default:
      return remark(event);
  }
}

function mail(event, direction) {
  return h(
    "div.letter",
    { class: `${direction}${event.guest ? " guest" : ""}` },
    letterhead(direction, event[direction], event),
    prose(event.key, event.text),
  );
}

function notice(event) {
  return h(
    "div.notice",
    {},
    h(
      "p.letterhead",
      {},
      h("span.badge", {}, "runtime notice"),
      !event.text && event.attempt > 1 && h("span.badge", {}, `retry, attempt ${event.attempt}`),
    ),
    folded(`${event.key} notice`, event.notice),
  );
}

function remark(event) {
  const caption = CAPTIONS.get(event.event)?.(event) ?? event.event.replaceAll("_", " ");
  const isAlarming = ALARMING.includes(event.event) && event.code !== "by_operator";
  const isACall = event.event === "question_asked" && event.mode === "permission"; // Just above.
  return h(
    "div.remark",
    { class: isAlarming ? "error" : "quiet" },
    h("p.caption", {}, caption, isACall && ` for ${toolName(event.text?.split(" ", 1)[0])}`),
    event.text && !isACall && folded(event.key, event.text, { size: "brief" }),
  );
}

function missing(event) {
  const lost = event.cut > 0 && count(event.cut, "more character");
  return lost && h("p.error", {}, `${lost} went past the bound, and were not kept.`);
}

function toolCall(event, result, isCutOff) {
  const props = { class: result?.code && "failed" };
  return lazy("details.tool", props, [event.text, result, isCutOff, unfolded], () => {
    const given = parseArguments(event.text);
    const long = (name, text) => folded(`${event.key} ${name}`, text);
    const values = given?.map(([, text]) => text) ?? [event.text ?? ""];
    const gist = values.map((text) => text.slice(0, GIST_CHARS)).join("  ");
    return [
      h(
        "summary",
        {},
        h("strong", {}, toolName(event.tool)),
        h("span.gist", {}, gist.length > GIST_CHARS ? `${gist.slice(0, GIST_CHARS)}…` : gist),
        result?.code && h("span.error", {}, "failed"),
        isCutOff && h("span.error", {}, "cut off"),
      ),
      event.reason && h("p.text.quiet", {}, event.reason),
      given
        ? given.length > 0 && argumentList(given, long)
        : event.text && h("div.code", {}, long("arguments", event.text)),
      result &&
        h(
          "div.code.result",
          {},
          folded(result.key, result.text || "(no output)"),
          event.text && missing(result),
        ),
      isCutOff && h("p.error", {}, "Its turn ended before a result came. It may have run in part."),
    ];
  });
}

function ending(event, start) {
  const facts = [
    event.code,
    start?.model && `${start.model}, ${start.effort}`,
    start && span(Date.parse(event.at) - Date.parse(start.at)),
    event.usd > 0 && dollars(event.usd),
  ];
  return [
    event.text &&
      (GOOD_ENDINGS.includes(event.code)
        ? prose(event.key, event.text)
        : h("div.error", {}, folded(event.key, event.text))),
    h("p.ending.quiet", {}, facts.filter(Boolean).join(" · ")),
  ];
}
