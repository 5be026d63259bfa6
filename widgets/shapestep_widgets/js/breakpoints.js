// The menu of breakpoints, and the button that sets one.

import { field, tool } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { menu } from "./overlays.js";

const EVENTS = {
  error: "An error",
  nan: "A NaN",
  inf: "An Inf",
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
  const list = `${link.name}-ops`;
  async function addOp(text, input) {
    const op = ops.find((each) => each.toLowerCase() === text.toLowerCase()) ?? text;
    const reply = !op || isSet(state, "op", op) ? {} : await toggle("op", op);
    if (!reply.error) input.value = "";
    return reply;
  }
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
        field("Break on an op type", "", () => {}, {
          list,
          placeholder: "An op type, then Enter",
          onkeydown: ({ key, target }) => key === "Enter" && addOp(target.value.trim(), target),
          // Picking from the list is the one input that no key or paste makes.
          oninput: ({ inputType, target }) =>
            (!inputType || inputType === "insertReplacementText") && addOp(target.value, target),
        }),
        h("datalist", { id: list }, ops.map((value) => h("option", { value }))),
      ),
      h(".menu-foot.quiet", {}, "For a node or a pass, click the dot beside its name."),
    ],
  );
}
