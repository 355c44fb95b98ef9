// An agent's tree of subagents, as far as its loaded events tell of it.

import { h } from "./dom.js";
import { count } from "./format.js";
import { button, empty, panel } from "./widgets.js";
import { subagentOf } from "./transcript.js";

const TONES = { running: "is-thinking", finished: "is-done", failed: "is-offline" };
const MAX_DEPTH = 16;

/** Choosing one calls `choose` with its handle, or with null if it was chosen already. */
export function subagents(agent, events, chosen, choose) {
  const members = membersOf(events);
  const running = [...members.values()].filter((member) => member.state === "running");
  const unseen = (agent.subagents ?? 0) - running.length;
  if (!agent.subagents) for (const member of running) member.state = "cut short";
  const branch = (children, depth) =>
    children.length > 0 &&
    depth < MAX_DEPTH &&
    h(
      "ul.tree",
      {},
      children.map((member) =>
        h(
          "li",
          { key: member.handle },
          button(
            [
              h(
                "span.state",
                { class: Object.hasOwn(TONES, member.state) ? TONES[member.state] : "is-idle" },
                h("span.dot"),
                h("strong", {}, member.handle),
                h("span.quiet", {}, [member.state, member.model].filter(Boolean).join(" · ")),
              ),
              h("span.gist", {}, member.task),
            ],
            () => choose(member.handle === chosen ? null : member.handle),
            { class: "plain", "aria-pressed": member.handle === chosen },
          ),
          branch(
            [...members.values()].filter(({ parent }) => parent === member.handle),
            depth + 1,
          ),
        ),
      ),
    );
  const cap = agent.max_subagents == null ? "" : ` of ${agent.max_subagents}`;
  return panel(
    "Subagents",
    h("span.quiet", {}, `${agent.subagents ?? 0}${cap} running`),
    branch(
      [...members.values()].filter(({ parent }) => !members.has(parent)),
      0,
    ) ||
      (unseen <= 0 && empty("None lately.")),
    unseen > 0 && empty(`${count(unseen, "more subagent")} started before what is loaded.`),
  );
}

function membersOf(events) {
  const members = new Map();
  for (const event of events) {
    const handle = subagentOf(event);
    if (!handle) continue;
    const member = members.get(handle) ?? { handle, state: "running" };
    members.set(handle, member);
    if (event.event === "subagent_started") {
      Object.assign(member, {
        state: "running",
        parent: event.from,
        model: event.model,
        task: event.text,
      });
    } else if (event.event === "subagent_ended") {
      member.state = event.code;
    }
  }
  return members;
}
