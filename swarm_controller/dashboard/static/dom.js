// Views describe the page with `h`, and `patch` changes the document to match. Elements stay in
// place, so focus and half-typed text survive. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["checked", "indeterminate", "value"]);
// Control characters, and those that reorder a line: a command must read as it would run.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

const shown = new WeakMap();

/** `selector` is like "span.badge.idle". Siblings in a list need a `key` among their props. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props?.class].filter(Boolean).join(" ");
  return {
    tag,
    props: { ...props, class: names || null },
    children: keyed(children, "", new Map()),
  };
}

/** As `h`, but `describe` gives the children, and runs again only when one of `inputs` changes. */
export function lazy(selector, props, inputs, describe) {
  return { ...h(selector, props), inputs, describe };
}

export function render(container, view) {
  const focused = document.activeElement;
  patchChildren(container, keyed([view], "", new Map()));
  if (
    focused !== document.activeElement &&
    focused.isConnected &&
    document.activeElement === document.body
  ) {
    focused.focus({ preventScroll: true });
  }
}

function keyed(children, prefix, into) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) keyed(child, `${prefix}${index}.`, into);
    else if (child?.tag) into.set(`${prefix}${child.props.key ?? index}<${child.tag}`, child);
    else if (child || child === 0) into.set(`${prefix}${index}`, visible(String(child)));
  });
  return into;
}

function visible(text) {
  const escape = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replaceAll("\r\n", "\n").replace(UNSAFE, escape);
}

function patchChildren(parent, children) {
  const before = shown.get(parent) ?? new Map();
  const after = new Map();
  for (const [key, { node }] of before) if (!children.has(key)) node.remove();
  let next = parent.firstChild;
  for (const [key, view] of children) {
    const old = before.get(key);
    const node = old?.node ?? create(parent, view);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (view !== old?.view) patch(node, old?.view, view);
    after.set(key, { node, view });
  }
  shown.set(parent, after);
}

function create(parent, view) {
  if (!view.tag) return document.createTextNode("");
  const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

function patch(node, old, view) {
  if (!view.tag) {
    node.data = view;
    return;
  }
  if (view.describe) {
    const isSame =
      old?.inputs?.length === view.inputs.length &&
      view.inputs.every((input, index) => input === old.inputs[index]);
    view.children = isSame ? old.children : keyed([view.describe()], "", new Map());
  }
  // First, since a select's value needs its options.
  if (view.children !== old?.children) patchChildren(node, view.children);
  for (const name in { ...old?.props, ...view.props }) {
    // What is typed changes `value` behind our back. If the view follows it, the view is right.
    const had = name === "value" && view.props.oninput ? node.value : old?.props[name];
    if (view.props[name] !== had) setProp(node, name, view.props[name]);
  }
  if (!old) view.props.created?.(node);
}

function setProp(node, name, value) {
  if (name === "key" || name === "created") return;
  if (name.startsWith("on") || PROPERTIES.has(name)) node[name] = value;
  else if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (name.startsWith("aria-") && value != null) node.setAttribute(name, value);
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
