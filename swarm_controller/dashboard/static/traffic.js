// Who is mailing whom: the busiest agents on a ring, and an arrow for each direction.

import { h } from "./dom.js";
import { count } from "./format.js";
import { agentLink, choice, empty, panel, tone } from "./widgets.js";
import { linkTo, redraw, state } from "./state.js";

const SPANS = { "1 h": "mail_last_hour", "24 h": "mail_last_day" };
const MOST_NODES = 16;
const MOST_LISTED = 3;
const [WIDTH, HEIGHT, RADIUS] = [360, 250, 96];

let chosen = "1 h";

export function traffic() {
  const pairs = state.activity[SPANS[chosen]];
  const choose = (span) => {
    chosen = span;
    redraw();
  };
  return panel(
    "Mail",
    choice("Span of mail", Object.keys(SPANS), chosen, choose),
    pairs.length ? [picture(pairs), busiest(pairs)] : empty(`No mail in the last ${chosen}.`),
  );
}

function picture(pairs) {
  const names = new Set();
  const drawn = pairs.filter(({ sender, to }) => {
    const fits = new Set([...names, sender, to]).size <= MOST_NODES;
    return fits && sender !== to && names.add(sender).add(to);
  });
  // By name, so that nodes keep their places as the counts change.
  const ring = [...names].sort(
    (a, b) => (b === "operator") - (a === "operator") || a.localeCompare(b),
  );
  const angles = new Map(
    ring.map((name, index) => [name, (2 * Math.PI * index) / ring.length - Math.PI / 2]),
  );
  const viewBox = `${-WIDTH / 2} ${-HEIGHT / 2} ${WIDTH} ${HEIGHT}`;
  return [
    h(
      "svg.graph",
      { viewBox, role: "group", "aria-label": "Who mails whom" },
      h(
        "marker",
        {
          id: "tip",
          viewBox: "0 0 8 8",
          refX: 1,
          refY: 4,
          markerWidth: 8,
          markerHeight: 8,
          markerUnits: "userSpaceOnUse",
          orient: "auto",
        },
        h("path", { d: "M0 0L8 4L0 8z" }),
      ),
      drawn.map((pair) => arrow(pair, angles, pairs[0].count)),
      ring.map((name) => node(name, angles.get(name))),
    ),
    drawn.length < pairs.length &&
      h("p.quiet.caption", {}, `The ${ring.length} busiest are drawn.`),
  ];
}

function point(angle, radius) {
  return [radius * Math.cos(angle), radius * Math.sin(angle)];
}

function arrow({ sender, to, count: number }, angles, most) {
  const [from, end] = [sender, to].map((name) => point(angles.get(name), RADIUS));
  // It bends towards the middle, and to its own right so that the two directions stay apart.
  const bend = [
    0.3 * (from[0] + end[0]) - 0.13 * (end[1] - from[1]),
    0.3 * (from[1] + end[1]) + 0.13 * (end[0] - from[0]),
  ];
  const shortOf = ([x, y], gap) => {
    const share = gap / Math.hypot(bend[0] - x, bend[1] - y);
    return [x + (bend[0] - x) * share, y + (bend[1] - y) * share];
  };
  const d = `M${shortOf(from, 9)}Q${bend} ${shortOf(end, 17)}`;
  return h(
    "path.arrow",
    {
      key: `${sender} ${to}`,
      d,
      "marker-end": "url(#tip)",
      "stroke-width": 1 + 2.5 * Math.sqrt(number / most),
    },
    h("title", {}, `${sender} → ${to}: ${count(number, "message")}`),
  );
}

function node(name, angle) {
  const [cx, cy] = point(angle, RADIUS);
  const [x, y] = point(angle, RADIUS + (Math.abs(cx) < 1 ? 16 : 12));
  const agent = state.agents.get(name);
  const label = name.length > 12 ? `${name.slice(0, 5)}…${name.slice(-6)}` : name;
  const props = {
    key: name,
    class: agent ? tone(agent.turn_state) : "outsider",
    href: agent && linkTo(name),
  };
  return h(
    agent ? "a.node" : "g.node",
    props,
    h("title", {}, name),
    h("circle", { cx, cy, r: 6 }),
    h(
      "text",
      { x, y, "text-anchor": Math.abs(cx) < 1 ? "middle" : cx > 0 ? "start" : "end" },
      label,
    ),
  );
}

function busiest(pairs) {
  return h(
    "ol.pairs",
    { "aria-label": "Busiest pairs" },
    pairs
      .slice(0, MOST_LISTED)
      .map(({ sender, to, count: number }) =>
        h(
          "li",
          {},
          h("span", {}, agentLink(sender), " → ", agentLink(to)),
          h("span.quiet", {}, number.toLocaleString()),
        ),
      ),
  );
}
