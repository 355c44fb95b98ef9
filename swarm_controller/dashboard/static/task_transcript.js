// The turns of a task's workers and reviewers. They are slow to find, so only on request.

import { Fetched } from "./api.js";
import { h, lazy } from "./dom.js";
import { unfolded } from "./folding.js";
import { count } from "./format.js";
import { redraw, state } from "./state.js";
import { transcript } from "./transcript.js";
import { agentLink, button, empty, panel } from "./widgets.js";

const FOLLOW_MS = 4000;

export class TaskTranscript {
  #fetched = new Fetched();
  #isOpen = false;

  view(task) {
    if (!Object.keys(task.usd_by_agent).length) return null; // Nobody has held it.
    const toggle = () => {
      this.#isOpen = !this.#isOpen;
      redraw();
    };
    return panel(
      "Transcript",
      button(this.#isOpen ? "Hide" : "Show", toggle, { "aria-expanded": this.#isOpen }),
      this.#isOpen && this.#turns(task),
    );
  }

  #turns(task) {
    const holder = state.agents.get(task.agent);
    const isHeld = holder?.task === task.id;
    // A turn's last entries can reach the broker after the task has moved on.
    const news = isHeld ? Math.floor(Date.now() / FOLLOW_MS) : holder?.logged;
    const found = this.#fetched.get(`tasks/${task.id}/transcript`, [task.changed_at, news]);
    if (!found) return empty(this.#fetched.error ?? "Loading…");
    if (!found.length) return empty("The broker has none of its turns.");
    return found.map((one) => turnsOf(task, one, isHeld && one.agent === task.agent));
  }
}

function turnsOf(task, { agent, events, left_out: leftOut }, isRunning) {
  const entries = () =>
    transcript(
      events.map((event, index) => ({ ...event, key: `${task.id} ${agent} ${leftOut + index}` })),
      !isRunning,
    );
  const command = h("code", {}, `swarm-controller task transcript ${task.id}`);
  return h(
    "div.turns.padded",
    { key: agent },
    h("h3", {}, agentLink(agent)),
    leftOut > 0 && empty([command, ` prints ${count(leftOut, "earlier event")} too.`]),
    lazy("ol", {}, [events, isRunning, unfolded], entries),
  );
}
