// Markdown as models write it: paragraphs, headings, lists, quotes, tables and fenced code.
// It makes views and never HTML, so a tag in the text is only text.

import { h } from "./dom.js";
import { inline } from "./inline_markdown.js";

const MAX_CHARS = 100_000;
const MAX_DEPTH = 6;
const FENCE = /^([ \t]*)(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) /;
const RULE = /^ {0,3}(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*]|(\d{1,9})[.)]) /;

/** Null if the text is too long, or has so many marks that a page of such would be slow. */
export function markdown(text) {
  if (text.length > MAX_CHARS) return null;
  const view = h("div.markdown", {}, blocks(text.split(/\r?\n/), 0));
  return elementsIn(view) <= 400 + text.length / 20 ? view : null;
}

/** The line that began a block of code which is still open at the end of `text`, or "". */
export function openFence(text) {
  let open = null;
  for (const [line] of text.matchAll(/^[ \t]*(?:```|~~~).*/gm)) {
    if (!open) open = FENCE.exec(line);
    else if (closes(open[2], line)) open = null;
  }
  return open ? `${open.input.slice(0, 100)}\n` : "";
}

export function diffLine(line) {
  const change = { "+": "added", "-": "removed" }[line[0]];
  return h("span.line", { class: change }, `${line}\n`);
}

function elementsIn(view) {
  let count = 1;
  for (const child of view.children.values()) if (child.tag) count += elementsIn(child);
  return count;
}

function blocks(lines, depth) {
  const views = [];
  // What is nested follows the direction of the block that it is in.
  const props = { dir: depth ? null : "auto" };
  for (let at = 0; at < lines.length;) {
    const read = lines[at].trim() && (readerAt(lines, at, depth) ?? paragraph);
    const [view, next] = read ? read(lines, at, depth, props) : [null, at + 1];
    views.push(view);
    at = next;
  }
  return views;
}

/** A reader returns a view, and the index of the first line that it has left. */
function readerAt(lines, at, depth) {
  const [line, next = ""] = [lines[at], lines[at + 1]];
  if (FENCE.test(line)) return code;
  if (HEADING.test(line)) return heading;
  if (RULE.test(line)) return () => [h("hr"), at + 1];
  if (depth < MAX_DEPTH && QUOTE.test(line)) return quote;
  if (depth < MAX_DEPTH && ITEM.test(line)) return list;
  const isRuler = /^[ |:-]+$/.test(next) && next.includes("|") && next.includes("-");
  return line.includes("|") && isRuler ? table : null;
}

function endOf(lines, from, goesOn) {
  let end = from;
  while (end < lines.length && goesOn(lines[end], end)) end += 1;
  return end;
}

function indentOf(line) {
  return line.length - line.trimStart().length;
}

function outdented(lines, most) {
  return lines.map((line) => line.slice(Math.min(indentOf(line), most)));
}

function closes(fence, line) {
  return line.trim().startsWith(fence) && /^(?:`+|~+)$/.test(line.trim());
}

function paragraph(lines, at, depth, props) {
  const end = endOf(lines, at + 1, (line, index) => line.trim() && !readerAt(lines, index, depth));
  return [h("p.text", props, inline(lines.slice(at, end).join("\n"))), end];
}

function heading(lines, at, depth, props) {
  const [marks, level] = HEADING.exec(lines[at]);
  const tag = level.length < 3 ? "h4" : "h5"; // Below the page's own.
  return [h(tag, props, inline(lines[at].slice(marks.length))), at + 1];
}

function code(lines, at) {
  const [start, indent, fence] = FENCE.exec(lines[at]);
  const language = lines[at].slice(start.length).trim();
  const end = endOf(lines, at + 1, (line) => !closes(fence, line));
  const content = outdented(lines.slice(at + 1, end), indent.length);
  const shown = language === "diff" ? content.map(diffLine) : content.join("\n");
  return [h("pre.code.text", {}, language && h("span.language", {}, language), shown), end + 1];
}

function quote(lines, at, depth, props) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const quoted = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return [h("blockquote", props, blocks(quoted, depth + 1)), end];
}

function list(lines, at, depth, props) {
  const isNumbered = Boolean(ITEM.exec(lines[at])[2]);
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && Boolean(item[2]) === isNumbered;) {
    const [marker, indent, number] = item;
    const end = endOf(lines, at + 1, (line) => !line.trim() || indentOf(line) > indent.length);
    const rest = outdented(lines.slice(at + 1, end), marker.length);
    const content = blocks([lines[at].slice(marker.length), ...rest], depth + 1);
    items.push(h("li", number ? { value: Number(number) } : {}, content));
    at = end;
  }
  return [h(isNumbered ? "ol" : "ul", props, items), at];
}

function table(lines, at, depth, props) {
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||(?<!\\)\|$/g, "")
      .split(/(?<!\\)\|/)
      .map((cell) => cell.trim());
  const sides = cells(lines[at + 1]).map((ruler) => /^-+:$/.test(ruler) && "right");
  const row = (tag) => (line) =>
    h(
      "tr",
      {},
      cells(line).map((cell, index) => h(tag, { class: sides[index] }, inline(cell))),
    );
  const body = lines.slice(at + 2, end).map(row("td"));
  return [h("div.table", props, h("table", {}, row("th")(lines[at]), body)), end];
}
