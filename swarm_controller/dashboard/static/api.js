// Calls to the HTTP API.

import { redraw, state } from "./state.js";

const TIMEOUT_MS = 60_000;
const RETRY_MS = 3000;

/** With this tab's own `as`, which chooses among the browser's logins. */
export function apiUrl(path) {
  const url = new URL(`/api/${path}`, location.origin);
  const scope = new URLSearchParams(location.search).get("as");
  if (scope) url.searchParams.set("as", scope);
  return url;
}

export async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  const post = body && { method: "POST", headers, body: JSON.stringify(body) };
  let response;
  try {
    response = await fetch(apiUrl(path), { ...post, signal: AbortSignal.timeout(TIMEOUT_MS) });
  } catch {
    throw new Error(
      `the controller did not answer${body ? ", so this may not have been done" : ""}`,
    );
  } finally {
    if (body) state.changes += 1;
  }
  if (response.status === 401) {
    state.scope = "nobody";
    redraw();
  }
  const result = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(result.error ?? `the controller answered ${response.status}`);
  return result;
}

/** Something that a view shows and the stream does not carry. */
export class Fetched {
  #path = null;
  #version = null;
  #value = null;
  #busy = false;
  isCurrent = false;
  /** Why the last try failed, if it did. */
  error = null;

  get value() {
    return this.#value;
  }

  /** What it has, or null. It fetches again, in the background, whenever `version` changes. */
  get(path, version) {
    if (path !== this.#path)
      [this.#path, this.#version, this.#value, this.error] = [path, null, null, null];
    const wanted = `${state.connection} ${version}`;
    this.isCurrent = wanted === this.#version;
    if (!this.isCurrent && !this.#busy && !state.stale) this.#fetch(path, wanted);
    return this.#value;
  }

  async #fetch(path, version) {
    this.#busy = true;
    try {
      const value = await call(path);
      if (path === this.#path) [this.#value, this.#version, this.error] = [value, version, null];
    } catch (error) {
      if (path === this.#path) this.error = error.message;
      redraw();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#busy = false;
    redraw();
  }
}
