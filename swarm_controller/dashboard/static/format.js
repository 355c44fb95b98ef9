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
export function day(time, { inUtc = false } = {}) {
  const date = new Date(time);
  const yearOf = (one) => (inUtc ? one.getUTCFullYear() : one.getFullYear());
  const year = yearOf(date) === yearOf(new Date()) ? undefined : "numeric";
  const timeZone = inUtc ? "UTC" : undefined;
  return date.toLocaleDateString([], { year, month: "short", day: "numeric", timeZone });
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
