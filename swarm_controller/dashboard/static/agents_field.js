// A dialog's field for some agents, as the commands take them.

import { field } from "./dialog.js";
import { h } from "./dom.js";
import { state } from "./state.js";

const MAX_SUGGESTED = 50;

export function agentsField(hint) {
  const tags = new Set([...state.agents.values()].flatMap((agent) => agent.tags));
  const options = ["all", ...[...tags].sort()]
    .slice(0, MAX_SUGGESTED)
    .map((tag) => h("option", { value: `@${tag}` }));
  const input = h("input", {
    name: "agents",
    list: "tags",
    required: true,
    placeholder: "@all, @tag or name,name",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
  });
  return [field("Agents", input, hint), h("datalist", { id: "tags" }, options)];
}
