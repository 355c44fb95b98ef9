// The card of a question, or of a permission.

import { actOnce, isDone } from "./actions.js";
import { formValues } from "./dialog.js";
import { h, lazy } from "./dom.js";
import { boundToDraft, dropDraft } from "./drafts.js";
import { span } from "./format.js";
import { markdown } from "./markdown.js";
import { now, seesTexts } from "./state.js";
import { argumentList, parseArguments, toolName } from "./tool_arguments.js";
import { agentLink, button, card } from "./widgets.js";

const LONG_CHARS = 300;

export function openQuestions(agents) {
  const all = agents.flatMap((agent) => agent.open_questions);
  return all.sort((a, b) => Date.parse(a.asked_at) - Date.parse(b.asked_at));
}

export function questionCard(question, settling) {
  const { id, agent, subagent, guest, kind, text, options = [], grants = [], deadline } = question;
  const isPermission = ["permission", "host"].includes(kind);
  const unavailable = settling.hasJustMoved(id) || isDone(id);
  const answer = async (text) => {
    if (await actOnce(id, "answer", { id, text }, `Answered ${agent}`)) dropDraft(id);
  };
  const typed = (props, label, tone, toAnswer) =>
    h(
      "form.inline",
      {
        onsubmit: (event) => {
          const values = formValues(event);
          if (!unavailable) answer(toAnswer(values.text));
        },
      },
      h("input", { ...boundToDraft(id), autocomplete: "off", ...props }),
      h("button", { class: tone, "aria-disabled": unavailable }, label),
    );
  const reason = { placeholder: "Reason, if you deny", "aria-label": `Reason to deny ${agent}` };
  const words = { placeholder: "Your answer", "aria-label": `Answer to ${agent}`, required: true };
  const controls = isPermission
    ? [
        button("Allow", () => answer("yes"), { class: "primary", unavailable }),
        grants.length > 0 && button("Always", () => answer("always"), { unavailable }),
        typed(reason, "Deny", null, (why) => `no ${why}`),
      ]
    : [
        options.map((option) => button(option, () => answer(option), { unavailable, dir: "auto" })),
        typed(words, "Answer", "primary", String),
      ];
  return card(
    id,
    text.length > LONG_CHARS ? "is-waiting wide" : "is-waiting",
    [
      agentLink(agent),
      subagent && ` (${subagent})`,
      isPermission ? " asks permission" : " asks",
      guest && ", for a guest",
    ],
    `${span(Date.parse(deadline) - now())} left`,
    [
      seesTexts() && lazy("div.asked", {}, [text], () => asked(kind, text)),
      grants.map((grant) => h("p.quiet.text", {}, `Always allows: ${grant}`)),
    ],
    controls,
  );
}

/** Never folded: what was hidden would be approved unseen. */
function asked(kind, text) {
  const whole = (_, value) => h("p.text", {}, value);
  if (kind === "question") return markdown(text) ?? whole(null, text);
  const [, tool, json] = text.match(/^(\S+) (\{.*)$/s) ?? [];
  const given = kind === "permission" && parseArguments(json);
  return given ? [h("strong", {}, toolName(tool)), argumentList(given, whole)] : whole(null, text);
}
