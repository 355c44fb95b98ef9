// The cards of dead letters.

import { actOnce, isDone } from "./actions.js";
import { call, Fetched } from "./api.js";
import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { folded } from "./folding.js";
import { count, moment, sum } from "./format.js";
import { seesTexts } from "./state.js";
import { agentLink, button, card } from "./widgets.js";

const MAX_OWNERS = 20;

const deadLetters = new Fetched();

/** The oldest `most`. */
export function deadLetterCards(agents, most, settling) {
  const owners = agents.filter((agent) => agent.dead_letters);
  if (!owners.length) return [];
  const names = owners.slice(0, MAX_OWNERS).map((agent) => agent.agent);
  const total = sum(owners, (agent) => agent.dead_letters);
  if (!seesTexts()) {
    const links = h("p.names", {}, names.map(agentLink), owners.length > MAX_OWNERS && "…");
    return [card("dead letters", "is-offline", count(total, "dead letter"), null, links)];
  }
  const query = new URLSearchParams({ agents: names, most });
  const version = owners.map((agent) => `${agent.dead_letters} ${agent.logged}`).join();
  return (deadLetters.get(`dead-letters?${query}`, version) ?? []).map((letter, index) => {
    const key = `dead ${letter.id} ${letter.at}`;
    const unavailable = settling.hasJustMoved(key) || isDone(key);
    const brief = (part, text) => folded(`${key} ${part}`, text, { size: "brief" });
    const body = () => brief("body", letter.mail?.body ?? "It is not valid mail.");
    const drop = () =>
      ask("Delete this dead letter for good?", "Delete", body, async () => {
        await call(`dead-letters/${letter.id}/drop`, {});
        return "Deleted";
      });
    const replay = () =>
      actOnce(key, `dead-letters/${letter.id}/replay`, {}, `Replayed to ${letter.agent}`);
    const guest = letter.mail?.origin === "guest" && letter.from === "operator";
    const sender = guest ? h("strong", {}, "a guest") : agentLink(letter.from);
    return card(
      key,
      "is-offline",
      ["Dead letter from ", sender, " to ", agentLink(letter.agent)],
      total > 1 ? `${index + 1} of ${total.toLocaleString()}` : moment(letter.at),
      [body(), h("div.quiet", {}, brief("reason", letter.reason))],
      [
        letter.mail && button("Replay", replay, { unavailable }),
        button("Delete", drop, { class: "danger", unavailable }),
      ],
    );
  });
}
