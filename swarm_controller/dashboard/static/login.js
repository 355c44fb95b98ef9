// Logging in and out.

import { call } from "./api.js";
import { h } from "./dom.js";
import { dropAllDrafts } from "./drafts.js";
import { toast } from "./toasts.js";

// The server checks a stream's token only as it opens, so the other tabs must be told.
const otherTabs = new BroadcastChannel("log out");
otherTabs.onmessage = leave;

export function login() {
  const refused = new URLSearchParams(location.search).has("refused");
  return h(
    "form.panel.login",
    { action: `/${location.hash}` },
    h("h1", {}, "Log in"),
    h(
      "p",
      {},
      "Open the link that ",
      h("code", {}, "swarm-controller info"),
      " prints, or paste it here.",
    ),
    refused && h("p.error", { role: "alert" }, "That token is not this swarm's."),
    h(
      "label",
      {},
      "Link or token",
      h("input", { name: "token", type: "password", required: true }),
    ),
    h("button.primary", {}, "Log in"),
  );
}

export async function logOut() {
  try {
    await call("logout", {});
    otherTabs.postMessage(null);
    leave();
  } catch (error) {
    toast(error.message, true);
  }
}

function leave() {
  dropAllDrafts();
  location.replace("/");
}
