// The mail that an agent has yet to take, below its transcript.

import { dropMail, MAX_LISTED } from "./actions.js";
import { Fetched } from "./api.js";
import { h } from "./dom.js";
import { prose } from "./folding.js";
import { count, moment } from "./format.js";
import { mayAct, state } from "./state.js";
import { letterhead } from "./transcript.js";
import { button, Shortlist } from "./widgets.js";

const HELD = ["offline", "parked", "paused"];

const mailbox = new Fetched();
const shortlist = new Shortlist(5, "older message");

export function waitingMail(agent, events) {
  const version = [agent.pending, agent.turn, agent.dead_letters, state.mailChanges];
  const stored = mailbox.get(`mail?agents=${agent.agent}&most=${MAX_LISTED}`, version) ?? [];
  const taken = takenIn(events, agent);
  const waiting = stored.filter(({ id }) => !taken.has(id));
  const [newest, more] = shortlist.of(waiting.toReversed(), agent.agent);
  const unlisted = agent.pending - stored.length;
  return (
    waiting.length > 0 &&
    h(
      "section.waiting-mail",
      { "aria-label": "Waiting mail" },
      h(
        "header.quiet",
        {},
        `${count(waiting.length, "message")} waiting`,
        mailbox.isCurrent && unlisted > 0 && `, and ${unlisted.toLocaleString()} more`,
        mayAct() &&
          waiting.length > 1 &&
          button("Drop all", () => dropMail(waiting), { class: "plain danger" }),
      ),
      more,
      newest.toReversed().map(letter),
    )
  );
}

function letter(mail) {
  return h(
    "div.letter.waiting",
    { key: mail.id },
    h(
      "header",
      {},
      letterhead("from", mail.from, mail, moment(mail.at)),
      mayAct() && button("Drop", () => dropMail([mail]), { class: "plain danger" }),
    ),
    prose(`waiting ${mail.id}`, mail.body, "brief"),
  );
}

/** The mailbox holds these until their turn has ended, but the transcript shows them already. */
function takenIn(events, agent) {
  const ended = new Set(events.filter(({ event }) => event === "turn_ended").map((e) => e.turn));
  const isRunning = (turn) =>
    !ended.has(turn) && (agent.turn ?? turn) === turn && !HELD.includes(agent.turn_state);
  const found = events.filter(
    ({ event, turn }) => event === "handled" || (event === "taken" && isRunning(turn)),
  );
  return new Set(found.map((event) => event.message_id));
}
