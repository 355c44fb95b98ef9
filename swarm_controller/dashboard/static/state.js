// All that the page knows. Whoever changes it calls `redraw`.

export const state = {
  scope: null, // "operator", "read", "view", or "nobody" once the token is known to be refused.
  agents: null, // A Map by name, once the first have come.
  activity: null, // A token that reaches only some agents never gets it.
  mailChanges: 0, // Goes up when this page has sent or dropped mail.
  taskNews: null, // Changes when the controller has heard of a change to a task.
  taskChanges: 0, // Goes up when this page has changed one.
  changes: 0, // Goes up when this page has asked for any change.
  visits: 0, // Goes up when another page is opened.
  connection: 0, // Goes up with each new one, after which whatever was fetched may have changed.
  stale: null, // Why what is shown may be old.
  freshAt: null,
  clockOffset: 0,
  dialog: null,
  toasts: [],
};

let draw = () => {};
let timer = null;
let whenDrawn = null;

export function drawWith(callback) {
  draw = callback;
}

export function redraw() {
  timer ??= setTimeout(() => {
    timer = null;
    draw();
    whenDrawn?.();
    whenDrawn = null;
  }, 10);
}

export function afterDraw(callback) {
  whenDrawn = callback;
  redraw();
}

/** By the broker's clock. It stands still while the page is stale. */
export function now() {
  return (state.stale && state.freshAt ? state.freshAt : Date.now()) + state.clockOffset;
}

export function mayAct() {
  return state.scope === "operator";
}

export function seesTexts() {
  return state.scope !== "view";
}

/** Whether the token is not limited to some agents. */
export function reachesAll() {
  return state.activity !== null;
}

/** The address bar holds what is shown, and the filters, so both can be bookmarked. */
export function place() {
  return new URLSearchParams(location.hash.slice(1));
}

export function setPlace(name, value) {
  const next = place();
  if (value) next.set(name, value);
  else next.delete(name);
  history.replaceState(null, "", `#${next}`);
  redraw();
}

export function linkTo(agent) {
  return `#${new URLSearchParams({ agent })}`;
}

export function linkToTask(task) {
  return `#${new URLSearchParams({ task })}`;
}

export function linkToBoard(project) {
  return project ? `#board&${new URLSearchParams({ project })}` : "#board";
}
