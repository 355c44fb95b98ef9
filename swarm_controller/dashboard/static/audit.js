// Who changed what, the latest first.

import { h, lazy } from "./dom.js";
import { folded, unfolded } from "./folding.js";
import { count, day, moment } from "./format.js";
import { Reading } from "./reading.js";
import { place, setPlace, state } from "./state.js";
import { agentLinks, button, choice, empty, pageHeading, withCode } from "./widgets.js";

const SPANS = { "24 h": "1", "30 d": "30", "400 d": "400" };
const [FIRST, MOST] = [100, 1000];
const MAX_INLINE_CHARS = 120;

const reading = new Reading();
let last = {};

export function auditPage() {
  const span = Object.keys(SPANS).find((one) => SPANS[one] === place().get("days")) ?? "30 d";
  const wantsMore = place().has("more");
  const most = wantsMore ? MOST : FIRST;
  const found = reading.get(`audit?days=${SPANS[span]}&most=${most}`);
  // The first ones stay until the rest have come, or the reader would lose their place.
  const records = found ?? (last.span === span ? last.records : null);
  last = { span, records };
  const rows = () => records.toReversed().map(row);
  return h(
    "div.stack",
    {},
    pageHeading(
      "Audit",
      ["Who changed what, the latest first. ", reading.age()],
      choice("Span", Object.keys(SPANS), span, (one) => setPlace("days", SPANS[one])),
      reading.refreshButton(),
    ),
    h(
      "section.panel",
      { "aria-label": "Changes" },
      reading.notice(),
      records?.length === 0 && empty(`Nothing was changed in the last ${span}.`),
      records?.length > 0 &&
        lazy("ol.audit", {}, [records, unfolded, state.agents.size, day(Date.now())], rows),
      records?.length === most &&
        h(
          "footer.more",
          {},
          wantsMore
            ? h("p.quiet", {}, withCode("`swarm-controller audit` prints what came before."))
            : button(`Show up to ${count(MOST, "change")}`, () => setPlace("more", "1"), {
                class: "fold",
              }),
        ),
    ),
  );
}

function row({ id, at, by, action, agents, about, before, after }) {
  return h(
    "li",
    { key: id },
    h("div.when", {}, h("time", { datetime: at }, moment(at)), h("span.aside.text", {}, by)),
    h("strong", {}, action),
    h("div.whom", {}, about && h("p.text", {}, about), agents.length > 0 && agentLinks(agents, 5)),
    changes(id, before ?? {}, after ?? {}),
  );
}

function changes(id, ...sides) {
  const value = (tag, side, name) => {
    const text = inWords(side[name]);
    const isLong = text.length > MAX_INLINE_CHARS;
    const key = `audit ${id} ${tag} ${name}`;
    return h(tag, {}, isLong ? folded(key, text, { size: "brief" }) : h("span.text", {}, text));
  };
  const [before, after] = sides;
  return h(
    "dl.changes",
    {},
    Object.keys({ ...before, ...after }).map((name) => {
      const [had, has] = sides.map((side) => Object.hasOwn(side, name));
      return [
        h("dt.quiet", {}, name),
        h(
          "dd",
          {},
          had && value("del", before, name),
          had && has && h("span.quiet", {}, " → "),
          has && value("ins", after, name),
        ),
      ];
    }),
  );
}

function inWords(value) {
  if (value === null) return "none";
  const isNames = Array.isArray(value) && value.every((one) => /^[\w@.-]+$/.test(one));
  if (isNames && value.length) return value.join(", ");
  return typeof value === "string" && value ? value : JSON.stringify(value);
}
