// Writing to agents: the composer of an agent's page, and the dialog for several.

import { call } from "./api.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { boundToDraft, changeDraft, draftOf, dropDraft } from "./drafts.js";
import { listed } from "./format.js";
import { state } from "./state.js";
import { toast } from "./toasts.js";

const MODES = {
  steer: "Steer: join a running turn",
  queue: "Queue: wait for the next turn",
  note: "Note: start no turn",
};
const TO_SEVERAL = "to the selection";

const beingSent = new Set();

export function composer(agent) {
  const draft = `to ${agent}`;
  const unavailable = () => beingSent.has(draft) || !draftOf(draft).text.trim();
  const onsubmit = async (event) => {
    event.preventDefault();
    if (unavailable()) return;
    beingSent.add(draft);
    await send([agent], draft).catch((error) => toast(error.message, true));
    beingSent.delete(draft);
  };
  return h(
    "form.composer",
    { onsubmit },
    textArea(draft, {
      rows: 2,
      placeholder: `Write to ${agent}. Ctrl+Enter sends.`,
      "aria-label": "Message",
    }),
    h(
      "div.controls",
      {},
      modeSelect(draft),
      h("button.primary", { "aria-disabled": unavailable() }, "Send"),
    ),
  );
}

/** Runs `draw`. If that adds a long question above the composer, the composer stays in view. */
export function keepingComposerInPlace(draw) {
  const questionsHeight = () => document.querySelector(".questions")?.offsetHeight ?? 0;
  const form = document.querySelector(".composer");
  const [before, height] = [form?.getBoundingClientRect(), form && questionsHeight()];
  draw();
  const wasInView = before?.bottom > 0 && before.top < innerHeight;
  if (wasInView && form.isConnected && questionsHeight() !== height)
    scrollBy(0, form.getBoundingClientRect().top - before.top);
}

export function sendTo(agents) {
  const fields = () => [
    field("Message", textArea(TO_SEVERAL, { rows: 5, required: true })),
    field("Mode", modeSelect(TO_SEVERAL)),
  ];
  ask(`Send to ${listed(agents)}`, "Send", fields, async () => {
    await send(agents, TO_SEVERAL);
    return `Sent to ${listed(agents)}`;
  });
}

async function send(agents, draft) {
  const { key, text, mode = "steer" } = draftOf(draft);
  const results = await call("send", { agents, text, mode, id: `${key} ${mode} ${text}` });
  state.mailChanges += 1;
  const refused = results.filter((result) => result.error);
  if (refused.length) {
    const names = listed(refused.map((result) => result.agent));
    throw new Error(
      `${results.length - refused.length} took it, but not ${names}: ${refused[0].error}`,
    );
  }
  const typed = draftOf(draft).text;
  dropDraft(draft); // With its mode, which was chosen for that one message.
  if (typed !== text) changeDraft(draft, { text: typed });
}

function textArea(draft, props) {
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey))
      event.target.form.requestSubmit();
  };
  return h("textarea", { ...boundToDraft(draft), onkeydown, ...props });
}

function modeSelect(draft) {
  return h(
    "select",
    {
      "aria-label": "Mode",
      value: draftOf(draft).mode ?? "steer",
      oninput: (event) => changeDraft(draft, { mode: event.target.value }),
    },
    Object.entries(MODES).map(([value, label]) => h("option", { value }, label)),
  );
}
