// What is typed and not yet sent. It outlives a reload, and ends with the tab or a log-out.

import { redraw } from "./state.js";

const PREFIX = "draft ";
const MAX_DRAFTS = 50;

const drafts = new Map();

for (const [key, stored] of Object.entries(sessionStorage)) {
  if (key.startsWith(PREFIX)) drafts.set(key.slice(PREFIX.length), JSON.parse(stored));
}

/** Its `key` stays the same until it is sent, so that a second try delivers it once. */
export function draftOf(name) {
  return drafts.get(name) ?? { text: "" };
}

export function changeDraft(name, change) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const draft = { key, ...draftOf(name), ...change };
  dropDraft(name);
  drafts.set(name, draft);
  if (drafts.size > MAX_DRAFTS) dropDraft(drafts.keys().next().value);
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(draft));
  } catch {
    // It is more than the browser stores, and so lasts only until a reload.
  }
}

export function dropDraft(name) {
  drafts.delete(name);
  sessionStorage.removeItem(PREFIX + name);
  redraw();
}

export function dropAllDrafts() {
  for (const name of drafts.keys()) dropDraft(name);
}

/** The props of a field that holds the draft's text. */
export function boundToDraft(name) {
  return {
    name: "text",
    dir: "auto",
    value: draftOf(name).text,
    oninput: (event) => changeDraft(name, { text: event.target.value }),
  };
}
