// Describing elements, and patching the page to match, so that focus and scrolling survive an update.
// Text only ever becomes text nodes here, which is what keeps a model's names from becoming markup.
// The one exception is the prop `markup`, for SVG in which Python has escaped every text.

const SVG_TAGS = new Set(["svg", "path"]);
const LIVE = new Set(["checked", "indeterminate"]);

/** `h("button.primary", {onclick}, "Go")`. Children that are null, undefined, false or "" are left out. */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes.map((name) => `sd-${name}`), props?.class].filter(Boolean).join(" ");
  return { tag: tag || "div", props: { ...props, class: className || null }, children };
}

/** The classes whose conditions hold. */
export const when = (conditions) =>
  Object.keys(conditions)
    .filter((name) => conditions[name])
    .map((name) => `sd-${name}`)
    .join(" ");

/** A real element, for a part that stays. Its children may be real elements too. */
export function element(selector, props, ...children) {
  const made = create(h(selector, props));
  made.append(...children);
  return made;
}

export function patch(parent, children) {
  const wanted = [children].flat(Infinity).filter((child) => child || child === 0);
  const spare = [...parent.childNodes];
  const nodes = wanted.map((child) => {
    const index = spare.findIndex((node) => node.kind === kindOf(child));
    return index < 0 ? create(child) : update(spare.splice(index, 1)[0], child);
  });
  spare.forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

const kindOf = (child) =>
  child.tag ? `${child.tag} ${child.props.class?.split(" ")[0]} ${child.props.key}` : "text";

function create(child) {
  const node = !child.tag
    ? document.createTextNode("")
    : SVG_TAGS.has(child.tag)
      ? document.createElementNS("http://www.w3.org/2000/svg", child.tag)
      : document.createElement(child.tag);
  node.kind = kindOf(child);
  return update(node, child);
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return node;
  }
  if (!child.props.markup) patch(node, child.children);
  const old = node.props ?? {};
  for (const name of Object.keys({ ...old, ...child.props })) {
    const value = child.props[name];
    const isBeingTyped = name === "value" && value === old.value && node.matches("input:focus");
    // A handler that happened to return false would cancel its event, and with it Tab and Enter.
    if (name.startsWith("on")) node[name] = value && ((event) => void value(event));
    else if (name === "value") isBeingTyped || setValue(node, value ?? "");
    else if (LIVE.has(name)) node[name] = value ?? "";
    else if (name === "markup") value === old.markup || (node.innerHTML = value);
    else if (name !== "key" && value !== old[name]) setAttribute(node, name, value);
  }
  node.props = child.props;
  return node;
}

/** Make a node like another, touching only what differs, so that the browser lays out no more than that. */
export function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeName !== wanted.nodeName || node.childNodes.length !== wanted.childNodes.length)
    return node.replaceWith(wanted);
  if (node.nodeType === Node.TEXT_NODE) return void (node.data = wanted.data);
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value !== node.getAttribute(name)) setAttribute(node, name, value);
  }
  const children = [...wanted.childNodes];
  [...node.childNodes].forEach((child, index) => morph(child, children[index]));
}

/** Text that was rejected stays, marked, for as long as the user is in its field. */
export function setValue(node, value) {
  if (node.value !== value) node.value = value;
  if (node.validity?.customError) markRejected(node, "");
}

export function markRejected(input, message) {
  input.setCustomValidity(message);
  setAttribute(input, "aria-invalid", message ? true : input.props["aria-invalid"]);
}

function setAttribute(node, name, value) {
  if (value == null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
