// Markdown within a paragraph, in one pass. Whatever is not understood stays as it was written.
// It is stricter than CommonMark about emphasis, which would eat `__init__` and `src/*/tests/*`.

import { h } from "./dom.js";

const MAX_OPEN = 8;
const TOKEN =
  /\\[*_`[\]~|#]|`+|\*+|_+|~~|!?\[|\]|https?:\/\/[^\s<>[\]`]{0,2000}[^\s<>[\]`.,;:!?'"*_~)]/g;
const ADDRESS = /\(([^\s()]{1,2000}(?:\([^\s()]{0,200}\)[^\s()]{0,200})?)\)/y;
const BEFORE_AN_OPENER = /[\s([{"'*_~\x80-\uffff]/;
const AFTER_A_CLOSER = /[\s)\]}"'*_~.,;:!?\x80-\uffff-]/;
const STYLES = new Map([
  ["*", (text) => h("em", {}, text)],
  ["_", (text) => h("em", {}, text)],
  ["**", (text) => h("strong", {}, text)],
  ["***", (text) => h("strong", {}, h("em", {}, text))],
  ["~~", (text) => h("del", {}, text)],
]);

export function inline(text, withLinks = true) {
  const tokens = new RegExp(TOKEN);
  const parts = [];
  const neverClosed = new Set();
  let open = []; // Marks that may yet be closed, and where each is in `parts` and in `text`.
  let done = 0;

  const begin = (mark) => {
    open = [...open.slice(1 - MAX_OPEN), { mark, part: parts.length, from: done }];
    return mark;
  };
  const lastOpen = (...marks) => open.findLast(({ mark }) => marks.includes(mark));

  function code(ticks) {
    const end = neverClosed.has(ticks) ? -1 : indexOfRun(text, ticks, done);
    if (end < 0) return neverClosed.add(ticks) && ticks;
    const content = text.slice(done, end);
    done = end + ticks.length;
    return h("code", {}, content);
  }

  function emphasis(mark) {
    const [before, after] = [text[done - mark.length - 1] ?? " ", text[done] ?? " "];
    const opener = lastOpen(mark);
    if (opener && /\S/.test(before) && AFTER_A_CLOSER.test(after)) {
      open = open.slice(0, open.indexOf(opener));
      return STYLES.get(mark)(joined(parts.splice(opener.part).slice(1)));
    }
    return BEFORE_AN_OPENER.test(before) && /[^\s./]/.test(after) ? begin(mark) : mark;
  }

  function endOfLabel() {
    const opener = lastOpen("[", "![");
    ADDRESS.lastIndex = done;
    const [written, address] = (opener && ADDRESS.exec(text)) ?? [];
    const url = safeUrl(address);
    open = open.filter((one) => one !== opener);
    if (!url) return "]";
    const label = text.slice(opener.from, done - 1);
    open = open.filter(({ mark, part }) => part < opener.part && STYLES.has(mark));
    parts.length = opener.part;
    done += written.length;
    // An image is only linked to, since loading it would tell its host that it was seen.
    const named = [opener.mark === "![" && "image: ", inline(label, false)];
    const target = h("span.quiet", {}, ` (${url.host || url.pathname})`);
    return h("span", {}, link(url, named), label !== address && target);
  }

  function bareLink(address) {
    if (address.includes("(") && text[done] === ")") address += text[done++];
    const url = safeUrl(address);
    return url ? link(url, address) : address;
  }

  function meaningOf(token) {
    if (token[0] === "\\") return token[1];
    if (token[0] === "`") return code(token);
    if (STYLES.has(token)) return emphasis(token);
    if (!withLinks) return token;
    if (token.endsWith("[")) return begin(token);
    if (token === "]") return endOfLabel();
    return token[0] === "h" ? bareLink(token) : token;
  }

  for (let found; (found = tokens.exec(text)); tokens.lastIndex = done) {
    parts.push(text.slice(done, found.index));
    done = tokens.lastIndex;
    const part = meaningOf(found[0]);
    parts.push(part);
  }
  return joined([...parts, text.slice(done)]);
}

function indexOfRun(text, ticks, from) {
  const runs = /`+/g;
  runs.lastIndex = from;
  for (let run; (run = runs.exec(text));) if (run[0] === ticks) return run.index;
  return -1;
}

function safeUrl(address) {
  const url = URL.canParse(address ?? "") && new URL(address);
  return url && ["http:", "https:", "mailto:"].includes(url.protocol) && url;
}

function link(url, label) {
  return h("a", { href: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** Strings that are next to each other become one, and so one node. */
function joined(parts) {
  const result = [];
  for (const part of parts) {
    if (typeof part === "string" && typeof result.at(-1) === "string")
      result.push(result.pop() + part);
    else result.push(part);
  }
  return result;
}
