// Spend over time, as stacked bars: by agent for the last day, and by model for longer.

import { h } from "./dom.js";
import { calendarDay, clock, dollars, sum } from "./format.js";
import { choice, empty, panel } from "./widgets.js";
import { now, redraw, state } from "./state.js";

const [HOUR, DAY] = [3600_000, 86400_000];
const SPANS = { "24 h": 0, "7 d": 7, "30 d": 30 };
const MOST_SERIES = 5;
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [360, 150, 46, 10, 128];

let chosen = "24 h";

export function spend() {
  const choose = (span) => {
    chosen = span;
    redraw();
  };
  const data = SPANS[chosen] ? byDay(SPANS[chosen]) : byHour();
  return panel(
    "Spend",
    choice("Span of spend", Object.keys(SPANS), chosen, choose),
    chart(data) ?? empty(`Nothing was spent in the last ${chosen}.`),
  );
}

function byHour() {
  const entries = state.activity.spend.map(({ hour, agent, usd }) => ({
    at: Date.parse(hour),
    name: agent,
    usd,
  }));
  return { entries, step: HOUR, bars: 25, last: Math.floor(now() / HOUR) * HOUR, label: clock };
}

function byDay(days) {
  const entries = state.activity.spend_by_day.map((one) => ({
    at: Date.parse(one.day),
    name: one.model,
    usd: one.usd,
  }));
  const { today, timezone } = state.activity;
  const note = `Days begin at midnight ${timezone}.`;
  return { entries, step: DAY, bars: days, last: Date.parse(today), label: calendarDay, note };
}

/** The biggest names, and one more series for all the rest. */
function seriesOf(entries, first, step, bars) {
  const totals = new Map();
  for (const { name, usd } of entries) if (name) totals.set(name, (totals.get(name) ?? 0) + usd);
  const named = [...totals.keys()]
    .sort((a, b) => totals.get(b) - totals.get(a))
    .slice(0, MOST_SERIES)
    .sort();
  const series = [...named, "others"].map((name, index) => ({
    name,
    colour: `series-${index < named.length ? index : "rest"}`,
    values: Array(bars).fill(0),
  }));
  for (const { at, name, usd } of entries) {
    const { values } = series.at(named.indexOf(name));
    const bar = Math.round((at - first) / step);
    if (bar >= 0 && bar < bars) values[bar] += usd;
  }
  return series.filter(({ values }) => values.some(Boolean));
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 4, 6, 8, 10].find((multiple) => unit * multiple >= value * 0.999);
}

function chart({ entries, step, bars, last, label, note }) {
  const first = last - (bars - 1) * step;
  const series = seriesOf(
    entries.filter(({ at }) => at >= first),
    first,
    step,
    bars,
  );
  if (!series.length) return null;
  const slots = Array.from({ length: bars }, (_, bar) => ({
    at: first + bar * step,
    usd: sum(series, ({ values }) => values[bar]),
  }));
  const top = roundUp(Math.max(...slots.map(({ usd }) => usd), 0.02));
  const width = (WIDTH - LEFT - 14) / bars;
  const y = (usd) => BOTTOM - ((BOTTOM - TOP) * usd) / top;
  const stack = ({ at, usd }, bar) => {
    let below = 0;
    return h(
      "g",
      {},
      h("title", {}, `${label(at)}: ${dollars(usd)}`),
      series.map(
        ({ colour, values }) =>
          values[bar] > 0 &&
          h("rect", {
            class: colour,
            x: LEFT + (bar + 0.12) * width,
            width: width * 0.76,
            y: y((below += values[bar])),
            height: BOTTOM - y(values[bar]),
          }),
      ),
      (bars - 1 - bar) % Math.ceil(bars / 4.2) === 0 &&
        h(
          "text",
          { x: LEFT + (bar + 0.5) * width, y: HEIGHT - 6, "text-anchor": "middle" },
          label(at),
        ),
    );
  };
  const described = slots
    .filter(({ usd }) => usd)
    .map(({ at, usd }) => `${label(at)} ${dollars(usd)}`)
    .join(", ");
  return [
    h(
      "svg.chart",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Spend: ${described}` },
      [0, top / 2, top].map((usd) =>
        h(
          "g",
          {},
          h("line", { x1: LEFT, x2: WIDTH - 14, y1: y(usd), y2: y(usd) }),
          h(
            "text",
            { x: LEFT - 6, y: y(usd) + 3, "text-anchor": "end" },
            usd >= 10 ? `$${usd}` : dollars(usd),
          ),
        ),
      ),
      slots.map(stack),
    ),
    h(
      "ul.legend",
      {},
      h("li.sum", {}, h("strong", {}, dollars(sum(slots, ({ usd }) => usd))), " in all"),
      series.map(({ name, colour, values }) =>
        h(
          "li",
          { class: colour },
          h("span.dot"),
          name,
          h("span.quiet", {}, dollars(sum(values, Number))),
        ),
      ),
      note && h("li.note.quiet", {}, note),
    ),
  ];
}
