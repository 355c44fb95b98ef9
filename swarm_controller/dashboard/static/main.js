// The frame around every page.

import { agentPage } from "./agent.js";
import { needsAPerson } from "./attention.js";
import { auditPage } from "./audit.js";
import { board } from "./board.js";
import { budgetsPage } from "./budgets.js";
import { costsPage } from "./costs.js";
import { dialog } from "./dialog.js";
import { h, render } from "./dom.js";
import { ignoreSecondClicks } from "./double_clicks.js";
import { moment } from "./format.js";
import { stayLive } from "./live.js";
import { login, logOut } from "./login.js";
import { overview } from "./overview.js";
import { projects } from "./projects.js";
import { rolloutsPage } from "./rollouts.js";
import { keepingComposerInPlace } from "./sending.js";
import { button, empty } from "./widgets.js";
import { drawWith, place, reachesAll, redraw, seesTexts, state } from "./state.js";
import { leaveTask, taskPage } from "./task.js";
import { toasts } from "./toasts.js";

const THEMES = ["auto", "light", "dark"];
const SCOPES = { view: "View only", read: "Read only" };
/** The pages that the top bar links to. One that the token cannot read is not there at all. */
const SECTIONS = {
  board: { title: "Tasks", view: board, isListed: () => projects()?.length > 0 },
  budgets: { title: "Budgets", view: budgetsPage },
  costs: { title: "Costs", view: costsPage },
  rollouts: { title: "Rollouts", view: rolloutsPage, mayRead: reachesAll },
  audit: { title: "Audit", view: auditPage, mayRead: () => reachesAll() && seesTexts() },
};

const root = document.documentElement;
let shownPage = JSON.stringify(wanted());

/** Which page the address asks for, and of what. */
function wanted() {
  const page = ["agent", "task"].find((key) => place().get(key));
  if (page) return { page, name: place().get(page) };
  return { page: readableSections().find((key) => place().has(key)) ?? "overview" };
}

function readableSections() {
  return Object.keys(SECTIONS).filter((key) => SECTIONS[key].mayRead?.() ?? true);
}

function draw() {
  const agents = [...(state.agents?.values() ?? [])];
  const { page, name } = wanted();
  const isAnother = JSON.stringify({ page, name }) !== shownPage;
  if (isAnother) state.visits += 1;
  const subject = SECTIONS[page]?.title ?? name;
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
  if (isAnother) {
    shownPage = JSON.stringify({ page, name });
    scrollTo(0, 0);
    document.querySelector("h1")?.focus({ preventScroll: true });
  }
}

function content(page, name, agents) {
  if (!state.agents || !state.scope) return empty(`Connecting… ${state.stale ?? ""}`);
  if (page === "overview") return overview(agents);
  if (SECTIONS[page]) return h("div", { key: page }, SECTIONS[page].view());
  if (page === "task") return taskPage(name);
  return state.agents.has(name)
    ? agentPage(state.agents.get(name))
    : empty(`No agent is named ${name}.`);
}

function topBar(page, name, loggedOut) {
  const theme = root.dataset.theme;
  const nextTheme = () => {
    root.dataset.theme = localStorage.theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    redraw();
  };
  return h(
    "header.top",
    {},
    h(
      "a.brand",
      { href: "#" },
      h("img", { src: "/static/icon.svg", alt: "" }),
      h("span", {}, "Hive Swarm"),
    ),
    state.scope && state.agents && !loggedOut && sectionLinks(page),
    h("span.crumb", {}, name),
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

function sectionLinks(page) {
  const link = (key, href, title) =>
    h("a", { key, href, "aria-current": key === page ? "page" : null }, title);
  return h(
    "nav",
    {},
    link("overview", "#", "Swarm"),
    readableSections()
      .filter((key) => SECTIONS[key].isListed?.() ?? true)
      .map((key) => link(key, `#${key}`, SECTIONS[key].title)),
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
