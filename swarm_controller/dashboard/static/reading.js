// Readings that cost the controller too much to repeat on every change.

import { call } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { redraw, state } from "./state.js";
import { button, empty } from "./widgets.js";

const REST_MS = 5000;
const RESTS_A_READ = 4;

/**
 * It reads when its page opens, and after this page has changed something. If it `polls`, it also
 * reads after a rest, which is longer when the controller is slow. It reads only while it is drawn
 * in a visible tab, and never twice at once.
 */
export class Reading {
  #polls;
  #path = null;
  #readFor = null;
  #dueAt = 0;
  #isBusy = false;
  #last = {};

  constructor({ polls = false } = {}) {
    this.#polls = polls;
  }

  /** What it has of that path, or null. */
  get(path) {
    if (path !== this.#path) [this.#path, this.#last, this.#readFor] = [path, {}, null];
    const wanted = `${state.visits} ${state.changes}`;
    const isDue = wanted !== this.#readFor || (this.#polls && performance.now() >= this.#dueAt);
    if (isDue && !this.#isBusy && !state.stale && !document.hidden) this.#read(path, wanted);
    return this.#last.value ?? null;
  }

  /** Why the last try failed, or else that the first is under way. */
  notice() {
    const { value, error, at } = this.#last;
    if (!error) return !value && empty("Loading…");
    const since = value ? `. What you see is from ${moment(at)}.` : "";
    return h("p.error", { role: "alert" }, error, since);
  }

  /** For one that does not poll. */
  refreshButton() {
    const again = () => {
      this.#readFor = null;
      redraw();
    };
    return button("Refresh", again, { unavailable: this.#isBusy });
  }

  age() {
    return this.#last.at && `Read at ${moment(this.#last.at)}.`;
  }

  async #read(path, wanted) {
    [this.#isBusy, this.#readFor] = [true, wanted];
    const began = performance.now();
    const found = await call(path).then(
      (value) => ({ value, at: Date.now(), error: null }),
      (error) => ({ error: error.message }),
    );
    if (path === this.#path) this.#last = { ...this.#last, ...found };
    const ended = performance.now();
    this.#dueAt = ended + Math.max(REST_MS, RESTS_A_READ * (ended - began));
    this.#isBusy = false;
    redraw();
  }
}
