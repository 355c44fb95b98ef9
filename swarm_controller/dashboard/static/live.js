// Keeps `state` up to date from the server's events, and says when it cannot.

import { apiUrl, call } from "./api.js";
import { redraw, state } from "./state.js";

const SILENCE_MS = 7000; // The server speaks every two seconds.
const RETRY_MS = 1000;

let source = null;
let timer = null;
let leaveBackground = () => {};

export function stayLive() {
  document.addEventListener("visibilitychange", onVisibility);
  onVisibility();
}

// A browser opens six connections to a host at most. So of the tabs in the background only one
// keeps its stream, which is enough to show in a title that a person is needed.
function onVisibility() {
  leaveBackground();
  if (!document.hidden) {
    if (!source) connect();
    return;
  }
  disconnect();
  const left = new AbortController();
  leaveBackground = () => left.abort();
  const hold = () =>
    new Promise((release) => {
      left.signal.onabort = release;
      connect();
    });
  navigator.locks?.request("background stream", { signal: left.signal }, hold).catch(() => {});
}

function connect() {
  disconnect();
  source = new EventSource(apiUrl("stream"));
  source.onopen = askScope;
  source.onerror = lose;
  for (const [name, handle] of Object.entries({ pulse, agents, activity })) {
    source.addEventListener(name, (event) => {
      handle(JSON.parse(event.data));
      redraw();
    });
  }
  timer = setTimeout(lose, SILENCE_MS);
}

function disconnect() {
  source?.close();
  source = null;
  clearTimeout(timer);
}

function lose() {
  disconnect();
  state.stale = "the controller does not answer";
  askScope(); // An EventSource does not say why it failed.
  timer = setTimeout(connect, RETRY_MS);
  redraw();
}

async function askScope() {
  state.scope = (await call("session").catch(() => state)).scope;
  redraw();
}

function pulse({ now, problem, tasks }) {
  clearTimeout(timer);
  timer = setTimeout(lose, SILENCE_MS);
  if (state.stale && !problem) state.connection += 1;
  [state.stale, state.taskNews] = [problem, tasks];
  if (!problem) [state.freshAt, state.clockOffset] = [Date.now(), Date.parse(now) - Date.now()];
}

function agents({ whole, agents, removed }) {
  if (whole) {
    state.agents = new Map();
    state.connection += 1;
  }
  for (const agent of agents) state.agents.set(agent.agent, agent);
  for (const name of removed) state.agents.delete(name);
}

function activity(summary) {
  state.activity = summary;
}
