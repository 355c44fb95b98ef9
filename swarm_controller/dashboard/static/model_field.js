// A dialog's field for a model, which asks before it takes what looks like a slip.

import { field } from "./dialog.js";
import { h } from "./dom.js";
import { ALIASES, likelyMeant } from "./models.js";
import { redraw, state } from "./state.js";
import { button } from "./widgets.js";

/** Draw `view()` anew each time, and submit a model only if `accepts` it. */
export function modelField({ value = "", hint, ...props }) {
  const known = new Set([...ALIASES, ...[...state.agents.values()].map((agent) => agent.model)]);
  const options = [...known]
    .filter(Boolean)
    .slice(0, 20)
    .map((value) => h("option", { value }));
  let [doubted, confirmed] = [null, null];
  const submit = (model) => (event) => {
    event.target.form.elements.model.value = value = confirmed = model;
    event.target.form.requestSubmit();
  };
  const doubt = (meant) =>
    h(
      "div.doubt",
      { role: "alert" },
      h("p", {}, `${doubted} is no model that is known here. Did you mean ${meant}?`),
      h(
        "div.controls",
        {},
        button(`Use ${meant}`, submit(meant), { created: (node) => node.focus() }),
        button(`Keep ${doubted}`, submit(doubted)),
      ),
    );
  const view = () => [
    field(
      "Model",
      h("input", {
        ...props,
        name: "model",
        list: "models",
        value,
        autocomplete: "off",
        onfocus: (event) => event.target.select(),
        oninput: (event) => {
          [value, doubted] = [event.target.value, null];
          redraw();
        },
      }),
      hint,
    ),
    h("datalist", { id: "models" }, options),
    doubted && doubt(likelyMeant(doubted)),
  ];
  const accepts = (model) => {
    doubted = model !== confirmed && likelyMeant(model) ? model : null;
    return !doubted;
  };
  return { view, accepts };
}
