// The frame around both pages.

import { agentPage } from "./agent.js";
import { needsAPerson } from "./attention.js";
import { dialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { moment } from "./format.js";
import { stayLive } from "./live.js";
import { overview } from "./overview.js";
import { button, empty } from "./widgets.js";
import { drawWith, place, redraw, state } from "./state.js";
import { toasts } from "./toasts.js";

const THEMES = ["auto", "light", "dark"];

const root = document.documentElement;
let shownAgent = place().get("agent");

function draw() {
  const agents = [...(state.agents?.values() ?? [])];
  const name = place().get("agent");
  const needed = needsAPerson(agents);
  const mark = state.stale ? "(stale) " : needed ? `(${needed}) ` : "";
  document.title = `${mark}${name ? `${name} · ` : ""}Hive Swarm`;
  const loggedOut = state.role === "nobody";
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
  if (!state.agents || !state.role) return empty(`Connecting… ${state.stale ?? ""}`);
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
      h("a.brand", { href: "#" }, h("img", { src: "/static/icon.svg", alt: "" }), "Hive Swarm"),
      name && h("span.crumb", {}, name),
    ),
    state.role === "viewer" && h("span.quiet", {}, "Read only"),
    !loggedOut &&
      h(
        "span.state",
        { id: "liveness", class: state.stale ? "is-offline" : "is-done" },
        h("span.dot"),
        !state.agents ? "Connecting" : state.stale ? "Stale" : "Live",
      ),
    button(`Theme: ${theme}`, nextTheme, { class: "plain" }),
  );
}

function staleBanner() {
  const since = state.freshAt ? ` What you see is from ${moment(state.freshAt)}.` : "";
  return h("p.banner", { role: "alert" }, `Stale: ${state.stale}.${since} This page keeps trying.`);
}

function login() {
  return h(
    "form.panel.login",
    { action: "/" },
    h("h1", {}, "Log in"),
    h(
      "p",
      {},
      "Open the link that ",
      h("code", {}, "swarm-controller info"),
      " prints, or paste its token.",
    ),
    location.search && h("p.error", { role: "alert" }, "That token is not this swarm's."),
    h("label", {}, "Token", h("input", { name: "token", type: "password", required: true })),
    h("button.primary", {}, "Log in"),
  );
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
setInterval(redraw, 1000);
drawWith(draw);
draw();
stayLive();
