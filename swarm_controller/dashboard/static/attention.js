// Whatever needs a person: questions, parked and offline agents, other alerts, and dead letters.

import { causeCard, causesOf } from "./causes.js";
import { deadLetterCards } from "./dead_letters.js";
import { h } from "./dom.js";
import { sum } from "./format.js";
import { openQuestions, questionCard } from "./questions.js";
import { Settling } from "./settling.js";
import { otherAlerts, Shortlist } from "./widgets.js";

const settling = new Settling();
const settlingAtComposer = new Settling();
const questions = new Shortlist(6, "newer question");
const questionsAtComposer = new Shortlist(1, "newer question");
const causes = new Shortlist(9, "more cause");

export function needsAPerson(agents) {
  const stuck = (agent) => ["parked", "offline"].includes(agent.turn_state);
  const others = (agent) => agent.open_questions.length + otherAlerts(agent).length;
  return sum(agents, (agent) => others(agent) + agent.dead_letters + stuck(agent));
}

export function attention(agents) {
  settling.begin();
  const [asked, moreQuestions] = questions.of(openQuestions(agents));
  const [found, moreCauses] = causes.of(causesOf(agents));
  const cards = [
    ...asked.map((question) => questionCard(question, settling)),
    ...found.map((cause) => causeCard(cause, settling)),
    ...deadLetterCards(agents, 3, settling),
  ];
  return (
    cards.length > 0 &&
    h(
      "section.attention",
      { "aria-label": "Needs you" },
      h("h2", {}, "Needs you", h("span.tally", {}, needsAPerson(agents).toLocaleString())),
      h("div.cards", {}, cards),
      (moreQuestions || moreCauses) && h("div.controls", {}, moreQuestions, moreCauses),
    )
  );
}

/** For the top of an agent's page. */
export function alertsOf(agent) {
  settling.begin();
  const cards = [
    ...causesOf([agent]).map((cause) => causeCard(cause, settling)),
    ...deadLetterCards([agent], 12, settling),
  ];
  return cards.length > 0 && h("section.cards", { "aria-label": "Alerts" }, cards);
}

/** For just above an agent's composer, which is where its operator is looking. */
export function questionsOf(agent) {
  settlingAtComposer.begin();
  const [asked, more] = questionsAtComposer.of(openQuestions([agent]), agent.agent);
  const cards = asked.map((question) => questionCard(question, settlingAtComposer));
  return cards.length > 0 && h("section.questions", { "aria-label": "Needs you" }, cards, more);
}
