// The frame around both pages.

import { agentPage } from "./agent.js";
import { needsAPerson } from "./attention.js";
import { dialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { ignoreSecondClicks } from "./double_clicks.js";
import { moment } from "./format.js";
import { stayLive } from "./live.js";
import { login, logOut } from "./login.js";
import { overview } from "./overview.js";
import { keepingComposerInPlace } from "./sending.js";
import { button, empty } from "./widgets.js";
import { drawWith, place, redraw, state } from "./state.js";
import { toasts } from "./toasts.js";

const THEMES = ["auto", "light", "dark"];
const SCOPES = { view: "View only", read: "Read only" };

const root = document.documentElement;
let shownAgent = place().get("agent");

function draw() {
  const agents = [...(state.agents?.values() ?? [])];
  const name = place().get("agent");
  const needed = needsAPerson(agents);
  const mark = state.stale ? "(stale) " : needed ? `(${needed}) ` : "";
  document.title = `${mark}${name ? `${name} · ` : ""}Hive Swarm`;
  const loggedOut = state.scope === "nobody";
  render(document.getElementById("app"), [
    topBar(name, loggedOut),
    state.stale && state.agents && !loggedOut && staleBanner(),
    h(
      "main",
      { class: state.stale && !loggedOut && "stale" },
      loggedOut ? login() : content(name, agents),
    ),
    dialog(),
    toasts(),
  ]);
  if (name !== shownAgent) {
    shownAgent = name;
    scrollTo(0, 0);
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

function content(name, agents) {
  if (!state.agents || !state.scope) return empty(`Connecting… ${state.stale ?? ""}`);
  if (!name) return overview(agents);
  return state.agents.has(name)
    ? agentPage(state.agents.get(name))
    : empty(`No agent is named ${name}.`);
}

function topBar(name, loggedOut) {
  const theme = root.dataset.theme;
  const nextTheme = () => {
    root.dataset.theme = localStorage.theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    redraw();
  };
  return h(
    "header.top",
    {},
    h(
      "nav",
      {},
      h(
        "a.brand",
        { href: "#" },
        h("img", { src: "/static/icon.svg", alt: "" }),
        h("span", {}, "Hive Swarm"),
      ),
      name && h("span.crumb", {}, name),
    ),
    SCOPES[state.scope] && h("span.badge", {}, SCOPES[state.scope]),
    !loggedOut &&
      h(
        "span.state",
        { id: "liveness", class: state.stale ? "is-offline" : "is-done" },
        h("span.dot"),
        !state.agents ? "Connecting" : state.stale ? "Stale" : "Live",
      ),
    button(["Theme", h("span.if-wide", {}, `: ${theme}`)], nextTheme, {
      class: "plain repeats",
      "aria-label": `Theme: ${theme}`,
    }),
    state.scope && !loggedOut && button("Log out", logOut, { class: "plain" }),
  );
}

function staleBanner() {
  const since = state.freshAt ? ` What you see is from ${moment(state.freshAt)}.` : "";
  return h("p.banner", { role: "alert" }, `Stale: ${state.stale}.${since} This page keeps trying.`);
}

function onKey(event) {
  const typing = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (event.key === "/" && !typing && document.getElementById("filter")) {
    event.preventDefault();
    document.getElementById("filter").focus();
  }
}

root.dataset.theme = THEMES.includes(localStorage.theme) ? localStorage.theme : "auto";
addEventListener("hashchange", redraw);
addEventListener("keydown", onKey);
ignoreSecondClicks();
setInterval(redraw, 1000);
drawWith(() => keepingComposerInPlace(draw));
draw();
stayLive();
