// Numbers and times, as people read them.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
];

export function dollars(usd) {
  if (usd >= 0.1 || usd === Math.round(usd * 100) / 100) return `$${usd.toFixed(2)}`;
  return usd >= 0.0001 ? `$${usd.toFixed(4)}` : "<$0.0001";
}

/** Null unless it is an amount. No comma: 1,000 is a thousand in one country and one in another. */
export function parseDollars(typed) {
  const [, figure] = typed.trim().match(/^\$? ?(\d{1,9}\.?\d*|\.\d+)$/) ?? [];
  return figure ? Number(figure) : null;
}

/** Only none is 0%, and only all is 100%. */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return `${Math.min(Math.round(share * 100), share < 1 ? 99 : Infinity).toLocaleString()}%`;
}

export function span(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return Number.isNaN(seconds) ? "" : `${Math.floor(seconds / size)}${unit}`;
}

const CLOCK = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export function clock(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? "" : CLOCK.format(date);
}

/** With the year, unless that is this one. */
export function day(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { year, month: "short", day: "numeric" });
}

/** Of a date with no time, as `Date.parse` gives it. It reads the same in every time zone. */
export function calendarDay(parsed) {
  return new Date(parsed).toLocaleDateString([], {
    month: "short",
    day: "numeric",
    timeZone: "UTC",
  });
}

/** With the date, unless that is today's. */
export function moment(time) {
  const isToday = new Date(time).toDateString() === new Date().toDateString();
  return isToday ? clock(time) : `${day(time)}, ${clock(time)}`;
}

export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

export function listed(names, most = 4) {
  const more = names.length > most ? ` and ${names.length - most} more` : "";
  return names.slice(0, most).join(", ") + more;
}

export function sum(items, valueOf) {
  return items.reduce((total, item) => total + (valueOf(item) ?? 0), 0);
}
