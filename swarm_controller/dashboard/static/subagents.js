// An agent's tree of subagents.

import { Fetched } from "./api.js";
import { h } from "./dom.js";
import { button, empty, panel } from "./widgets.js";

const TONES = new Map([
  ["running", "is-thinking"],
  ["finished", "is-done"],
  ["failed", "is-offline"],
]);
const MAX_DEPTH = 16;

const tree = new Fetched();

/** Choosing one calls `choose` with its handle, or with null if it was chosen already. */
export function subagents(agent, events, chosen, choose) {
  const latest = events.findLast(({ event }) => event.startsWith("subagent_"));
  const version = [agent.subagents, latest?.key, Math.floor(Date.now() / 10_000)];
  const members = tree.get(`agents/${agent.agent}/subagents`, version);
  const byHandle = new Map(members?.map((member) => [member.handle, member]));
  const entry = ({ handle, model, task, end }) => {
    const how = end ?? (agent.subagents ? "running" : "waiting");
    return button(
      [
        h(
          "span.state",
          { class: TONES.get(how) ?? "is-idle" },
          h("span.dot"),
          h("strong", {}, handle),
          h("span.quiet", {}, [how, model].filter(Boolean).join(" · ")),
        ),
        h("span.gist", {}, task),
      ],
      () => choose(handle === chosen ? null : handle),
      { class: "plain", "aria-pressed": handle === chosen },
    );
  };
  const branch = (isChild, depth) => {
    const children = [...byHandle.values()].filter(({ parent }) => isChild(parent));
    const item = (child) =>
      h(
        "li",
        { key: child.handle },
        entry(child),
        branch((parent) => parent === child.handle, depth + 1),
      );
    return children.length > 0 && depth < MAX_DEPTH && h("ul.tree", {}, children.map(item));
  };
  const cap = agent.max_subagents == null ? "" : ` of ${agent.max_subagents}`;
  return panel(
    "Subagents",
    h("span.quiet", {}, `${agent.subagents ?? 0}${cap} running`),
    branch((parent) => !byHandle.has(parent), 0) || empty(members ? "None." : "Loading…"),
  );
}
