// What has only just moved under the pointer must not take a click that was meant for another.

import { redraw } from "./state.js";

const SETTLE_MS = 600;

export class Settling {
  #before = new Map();
  #now = new Map();

  /** Call it each time before the list is drawn. */
  begin() {
    [this.#before, this.#now] = [this.#now, new Map()];
  }

  /** Call it for each item, in order. */
  hasJustMoved(key) {
    let place = this.#before.get(key);
    if (place?.index !== this.#now.size) {
      place = { index: this.#now.size, since: Date.now() };
      setTimeout(redraw, SETTLE_MS + 10);
    }
    this.#now.set(key, place);
    return Date.now() - place.since < SETTLE_MS;
  }
}
