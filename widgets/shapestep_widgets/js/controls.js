// The small controls that all panels share.

import { element, h, markRejected, patch, when } from "./dom.js";
import { icon } from "./icons.js";

export const grouped = (count) => count.toLocaleString("en-US");
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (number, low, high) => Math.max(low, Math.min(number, high));

/** An element whose children follow some sections of the state. It is empty while no model is open. */
export function live(link, selector, sections, draw, props) {
  const root = element(selector, props);
  link.watch(["model", ...sections], (state) =>
    patch(root, state.model?.name === undefined ? [] : draw(state)),
  );
  return root;
}

export const paragraphs = (text) => text.split("\n").map((line) => h(".prose.paragraph", {}, line));

export const button = (label, onclick, props) =>
  h("button.button", { type: "button", onclick, ...props }, label);

/** A button that shows only an icon. `keys` names its shortcut in the tooltip. */
export const tool = (name, label, onclick, { keys, ...props } = {}) =>
  h(
    "button.tool",
    {
      type: "button",
      key: name,
      onclick: props["aria-disabled"] ? null : onclick,
      "aria-label": label,
      title: keys ? `${label} (${keys})` : label,
      ...props,
    },
    icon(name),
  );

/** A line of text that takes effect on Enter, or on leaving it. If `commit` answers with an error, it is marked. */
export const field = (label, value, commit, props) =>
  h("input.field", {
    value,
    "aria-label": label,
    spellcheck: "false",
    autocomplete: "off",
    onchange: async ({ target }) => {
      const typed = target.value;
      const error = (await commit(typed.trim(), target))?.error;
      if (!error?.message || error.cancelled) return;
      if (target.matches(":focus") && target.value === typed) markRejected(target, error.message);
    },
    oninput: ({ target }) => markRejected(target, ""),
    ...props,
  });

export const choice = (label, options, value, choose) =>
  h(
    "select.field",
    { "aria-label": label, title: label, value, onchange: (event) => choose(event.target.value) },
    Object.entries(options).map(([key, text]) => h("option", { key, value: key }, text)),
  );

export const segments = (label, options, value, choose) =>
  h(
    ".segments",
    { role: "group", "aria-label": label },
    Object.entries(options).map(([key, text]) =>
      h("button", { type: "button", "aria-pressed": key === value, onclick: () => choose(key) }, text),
    ),
  );

/**
 * A slider from 0 to `end`, unset if `value` is null.
 * `pick` gets a number under the pointer and `step` a count of key presses; `track` is drawn on the rail.
 */
export function slider({ label, value, end, pick, step, track, isBad }) {
  async function drag(event) {
    const root = event.currentTarget;
    if (event.type === "pointerdown") root.setPointerCapture(event.pointerId);
    if (!root.hasPointerCapture(event.pointerId)) return;
    const rail = root.firstChild.getBoundingClientRect();
    const share = clamp((event.clientX - rail.left) / rail.width, 0, 1);
    root.style.setProperty("--sd-dragged", share);
    await pick(Math.round(share * end));
    if (!root.hasPointerCapture(event.pointerId)) root.style.removeProperty("--sd-dragged");
  }
  function press(event) {
    const steps = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };
    if (event.key in steps) step(steps[event.key]);
    else if (event.key === "Home" || event.key === "End") pick(event.key === "End" ? end : 0);
    else return;
    event.preventDefault();
  }
  return h(
    ".slider",
    {
      class: when({ unset: value === null, bad: isBad }),
      role: "slider",
      tabindex: 0,
      "aria-label": label,
      "aria-valuemin": 0,
      "aria-valuemax": end,
      "aria-valuenow": value ?? 0,
      "aria-valuetext": value === null ? "symbolic" : null,
      onpointerdown: drag,
      onpointermove: drag,
      onpointerup: (event) => event.currentTarget.style.removeProperty("--sd-dragged"),
      onkeydown: press,
    },
    h(".rail", { style: `--sd-at: ${end ? (value ?? 0) / end : 0}` }, track, h(".thumb")),
  );
}

/** Ask for a file. The browser allows this only in answer to a click or a key. */
export function pickFile(accept, use) {
  const input = element("input", { type: "file", accept });
  input.onchange = () => input.files[0] && use(input.files[0]);
  input.click();
}

export function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
