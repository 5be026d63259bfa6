// The menu of breakpoints, and the button that sets one.

import { choice, tool } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { menu } from "./overlays.js";

const EVENTS = {
  error: "An error",
  nan: "A NaN or an Inf",
  lost: "A shape that is lost",
  changed: "A shape that changes",
};

export const isSet = (state, kind, target = null) =>
  state.breakpoints.set.some((point) => point.kind === kind && point.target === target);

export const breakpointTool = (link, kind, target, label, keys) =>
  tool("stop", label, () => link.run("toggle_breakpoint", { kind, target }), {
    class: "sd-stop",
    "aria-pressed": isSet(link.state, kind, target),
    keys,
  });

export function breakpointMenu(link, state) {
  const { set, ops } = state.breakpoints;
  const toggle = (kind, target = null) => link.run("toggle_breakpoint", { kind, target });
  const row = (text, kind, target) =>
    h(
      "label.menu-item",
      { key: `${kind} ${target}` },
      h("input", {
        type: "checkbox",
        checked: isSet(state, kind, target),
        onchange: () => toggle(kind, target),
      }),
      h("span.ellipsis", {}, text),
    );
  const offered = { "": "Add an op type…", ...Object.fromEntries(ops.map((op) => [op, op])) };
  return menu(
    link,
    "breakpoints",
    [icon("stop"), set.length],
    { "aria-label": "Breakpoints", title: "Breakpoints" },
    () => [
      h(".menu-heading", {}, "Continue stops at"),
      Object.entries(EVENTS).map(([kind, text]) => row(text, kind, null)),
      set
        .filter(({ target }) => target !== null)
        .map(({ kind, target }) => row(`The ${kind} ${target}`, kind, target)),
      h(
        ".menu-foot",
        {},
        choice("Break on an op type", offered, "", (op) => op && toggle("op", op)),
      ),
      h(".menu-foot.quiet", {}, "For a node or a pass, click the dot beside its name."),
    ],
  );
}
