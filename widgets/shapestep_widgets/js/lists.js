// Makes each list one tab stop, within which the arrow keys move.
// A list has the attribute data-list. If that names a selector, its matches are rows: ↑ ↓ change the row, ← → the control.

const CONTROLS = "button, input, select";

/** @type {WeakMap<Element, Element>} */
const lastVisited = new WeakMap();

/** @param {Element} container */
const controlsOf = (container) => /** @type {HTMLElement[]} */ ([...container.querySelectorAll(CONTROLS)]);

/**
 * To be called after every update, since that may add controls or remove the one that was the stop.
 * @param {HTMLElement} root
 */
export function settleTabStops(root) {
  for (const list of root.querySelectorAll("[data-list]")) {
    const controls = controlsOf(list);
    const stop = controls.find((control) => control === lastVisited.get(list)) ?? controls[0];
    for (const control of controls) {
      const index = control === stop ? 0 : -1;
      if (control.tabIndex !== index) control.tabIndex = index;
    }
  }
}

/** @param {HTMLElement} root */
export function listenToLists(root) {
  /** @type {Element | null} After a click on a control, the arrows go on stepping. */
  let clicked = null;
  root.addEventListener("pointerdown", ({ target }) => {
    clicked = /** @type {Element} */ (target).closest(CONTROLS);
  });
  root.addEventListener("focusin", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (target !== clicked) clicked = null;
    const list = target.closest("[data-list]");
    if (!list) return;
    // A row's other controls may show only while it has the focus.
    const row = rowOf(list, target);
    lastVisited.set(list, row ? controlsOf(row)[0] : target);
    settleTabStops(root);
  });
  root.addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    const list = target.closest("[data-list]");
    if (list && event.key === "Tab") return leave(list, target);
    if (!list || target === clicked || event.shiftKey || event.altKey) return;
    const next = neighbour(list, target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

/**
 * While Tab is being pressed the focused control is the only stop, so that the focus leaves the list.
 * @param {Element} list
 * @param {HTMLElement} from
 */
function leave(list, from) {
  for (const control of controlsOf(list)) control.tabIndex = control === from ? 0 : -1;
}

/**
 * @param {Element} list
 * @param {Element} control
 */
function rowOf(list, control) {
  const selector = list.getAttribute("data-list");
  return selector ? control.closest(selector) : null;
}

/**
 * @param {Element} list
 * @param {HTMLElement} from
 * @param {string} key
 */
function neighbour(list, from, key) {
  const isVertical = key === "ArrowUp" || key === "ArrowDown";
  const by = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1 }[key];
  if (!by || from.matches(isVertical ? "select" : "input:not([type=checkbox])")) return null;
  const row = rowOf(list, from);
  if (row && isVertical) {
    const other = by > 0 ? row.nextElementSibling : row.previousElementSibling;
    return other ? controlsOf(other)[0] : from;
  }
  const controls = controlsOf(row ?? list).filter((control) => control.offsetParent !== null);
  return controls[controls.indexOf(from) + by] ?? from;
}
