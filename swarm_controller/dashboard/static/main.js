// The frame around every page.

import { agentPage } from "./agent.js";
import { needsAPerson } from "./attention.js";
import { board } from "./board.js";
import { dialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { ignoreSecondClicks } from "./double_clicks.js";
import { moment } from "./format.js";
import { stayLive } from "./live.js";
import { login, logOut } from "./login.js";
import { overview } from "./overview.js";
import { projects } from "./projects.js";
import { keepingComposerInPlace } from "./sending.js";
import { button, empty } from "./widgets.js";
import { drawWith, linkToBoard, place, redraw, state } from "./state.js";
import { leaveTask, taskPage } from "./task.js";
import { toasts } from "./toasts.js";

const THEMES = ["auto", "light", "dark"];
const SCOPES = { view: "View only", read: "Read only" };

const root = document.documentElement;
let shownPage = JSON.stringify(wanted());

/** Which page the address asks for, and of what. */
function wanted() {
  const page = ["agent", "task"].find((key) => place().get(key));
  if (page) return { page, name: place().get(page) };
  return { page: place().has("board") ? "board" : "overview" };
}

function draw() {
  const agents = [...(state.agents?.values() ?? [])];
  const { page, name } = wanted();
  const subject = page === "board" ? "Tasks" : name;
  if (page !== "task") leaveTask();
  const needed = needsAPerson(agents);
  const mark = state.stale ? "(stale) " : needed ? `(${needed}) ` : "";
  document.title = `${mark}${subject ? `${subject} · ` : ""}Hive Swarm`;
  const loggedOut = state.scope === "nobody";
  render(document.getElementById("app"), [
    topBar(page, name, loggedOut),
    state.stale && state.agents && !loggedOut && staleBanner(),
    h(
      "main",
      { class: state.stale && !loggedOut && "stale" },
      loggedOut ? login() : content(page, name, agents),
    ),
    dialog(),
    toasts(),
  ]);
  if (JSON.stringify(wanted()) !== shownPage) {
    shownPage = JSON.stringify(wanted());
    scrollTo(0, 0);
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

function content(page, name, agents) {
  if (!state.agents || !state.scope) return empty(`Connecting… ${state.stale ?? ""}`);
  if (page === "overview") return overview(agents);
  if (page === "board") return board();
  if (page === "task") return taskPage(name);
  return state.agents.has(name)
    ? agentPage(state.agents.get(name))
    : empty(`No agent is named ${name}.`);
}

function topBar(page, name, loggedOut) {
  const hasProjects = state.scope && state.agents && !loggedOut && projects()?.length > 0;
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
      hasProjects &&
        h(
          "a.to-board",
          { href: linkToBoard(), "aria-current": page === "board" ? "page" : null },
          "Tasks",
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
