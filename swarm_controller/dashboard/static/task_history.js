// All that has happened to a task, with each check's output and each note.

import { h } from "./dom.js";
import { folded, prose } from "./folding.js";
import { moment } from "./format.js";
import { agentLink, panel, Shortlist } from "./widgets.js";

const WORDS = {
  added: "added it",
  claimed: "took it",
  released: "let go of it",
  committed: "committed",
  split: "split it",
  passed: "passed the check",
  approved: "approved it",
  returned: "sent it back",
  blocked: "blocked it",
  delayed: "put off its landing",
  landed: "landed it",
  retried: "retried it",
  budgeted: "set its budget",
  cancelled: "cancelled it",
};
/** The others may hold a check's output, which is shown as it was printed. */
const IN_MARKDOWN = ["committed", "split", "approved", "retried"];
const SETBACKS = ["returned", "blocked", "delayed"];

const latest = new Shortlist(30, "earlier event");

export function taskHistory(task) {
  const numbered = task.history.map((event, index) => ({ ...event, key: `${task.id} ${index}` }));
  const [shown, more] = latest.of(numbered.toReversed(), task.id);
  return panel("History", more, h("ol.history.padded", {}, shown.toReversed().map(entry)));
}

function entry({ key, at, by, what, text, detail }) {
  return h(
    "li",
    { key, "data-event": what },
    h(
      "p",
      {},
      h("time.quiet", { datetime: at }, moment(at)),
      agentLink(by),
      ` ${WORDS[what] ?? what}`,
      text && [": ", h("bdi", { class: SETBACKS.includes(what) ? "error" : "quiet" }, text)],
    ),
    detail &&
      (IN_MARKDOWN.includes(what) ? prose(key, detail) : h("div.code", {}, folded(key, detail))),
  );
}
