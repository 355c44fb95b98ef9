// The events of the agent that is shown: the latest page, what has come since, and earlier pages.

import { call } from "./api.js";
import { sum } from "./format.js";
import { redraw, state } from "./state.js";

const MAX_EVENTS = 3000;
const MAX_CHARS = 20_000_000;
const RETRY_MS = 2000;

export class Events {
  all = null;
  #agent;
  #pages = [];
  #after = null;
  #logged = null;
  #busy = false;

  constructor(agent) {
    this.#agent = agent;
  }

  get hasEarlier() {
    return Boolean(this.#pages[0]?.before);
  }

  /** Earlier pages are then not loaded, and new ones push the oldest out. */
  get isFull() {
    const events = sum(this.#pages, (page) => page.events.length);
    return events >= MAX_EVENTS || sum(this.#pages, (page) => page.chars) >= MAX_CHARS;
  }

  /** Fetches what is new, in the background, whenever `logged` has changed. */
  follow(logged) {
    if (this.#busy || state.stale) return;
    const wanted = `${state.connection} ${logged}`;
    if (wanted === this.#logged) return;
    this.#fetch(this.#after === null ? "" : `after=${this.#after}`, (page) => {
      if (this.#after !== null && page.epoch !== this.#pages[0].epoch) {
        this.#after = null; // The broker's store was replaced, and its numbers with it.
        return;
      }
      if (this.#after === null) this.#pages = [page];
      else if (page.events.length) this.#pages.push(page);
      while (page.events.length && this.#pages.length > 1 && this.isFull) this.#pages.shift();
      if (page.after === this.#after) this.#logged = wanted; // Until then, there may be more.
      this.#after = page.after;
    });
  }

  loadEarlier() {
    if (!this.#busy && !state.stale && this.hasEarlier && !this.isFull)
      this.#fetch(`before=${this.#pages[0].before}`, (page) => this.#pages.unshift(page));
  }

  async #fetch(query, take) {
    this.#busy = true;
    try {
      const page = await call(`agents/${this.#agent}/transcript?${query}`);
      page.events.forEach((event, index) => {
        event.key = `${this.#agent} ${page.after}.${index}`;
      });
      page.chars = sum(page.events, (event) => event.text?.length);
      take(page);
      if (page.events.length || !query.startsWith("after"))
        this.all = this.#pages.flatMap(({ events }) => events);
    } catch {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#busy = false;
    redraw();
  }
}
