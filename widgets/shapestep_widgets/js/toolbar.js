// The top bar: the model's menu, the phases, the moves and the scrubber.

import { breakpointMenu } from "./breakpoints.js";
import { button, choice, grouped, live, slider, tool } from "./controls.js";
import { element, h } from "./dom.js";
import { icon } from "./icons.js";
import { menu, menuItem, showDialog } from "./overlays.js";
import { saveSvg } from "./graph.js";
import { offerToSave } from "./saving.js";
import { searchBox } from "./search.js";

export const PHASES = { shapes: "Shapes", passes: "Passes", run: "Run" };
const ABOUT = {
  shapes: "Infer the shapes, node by node",
  passes: "Optimize, rewrite by rewrite",
  run: "Execute, node by node",
};

export function toolbar(link, { isAlone = false } = {}) {
  const moves = live(link, ".moves", ["timeline", "breakpoints", "menu"], (state) => [
    phases(link, state.timeline),
    steppers(link, state),
  ]);
  const scrub = live(link, ".scrubber", ["timeline"], (state) => scrubber(link, state.timeline));
  if (isAlone) return element(".toolbar", {}, moves, scrub);
  const model = live(link, ".model", ["menu"], (state) => modelMenu(link, state));
  const extras = live(link, ".tools", [], () => [
    tool("keys", "Keys", () => showDialog(link, "keys"), { keys: "?" }),
    document.fullscreenEnabled && tool("expand", "Full screen", toggleFullScreen),
  ]);
  return element(".toolbar", {}, model, moves, element(".rest", {}, scrub, searchBox(link), extras));
}

function toggleFullScreen(event) {
  if (document.fullscreenElement) document.exitFullscreen();
  else event.currentTarget.closest(".sd-root").requestFullscreen();
}

function modelMenu(link, { model }) {
  const label = [h("span.ellipsis", {}, model.name), icon("down")];
  const about = `${model.name}: ${model.format}, ${grouped(model.nodes)} nodes`;
  const signatures = Object.fromEntries(model.signatures.map((key) => [key, key]));
  return [
    menu(link, "model", label, { "aria-label": "Model", title: about }, () => [
      h(".menu-heading", {}, `${model.format}, ${grouped(model.nodes)} nodes`),
      menuItem(link, "Open another model…", () => showDialog(link, "open")),
      menuItem(link, "Diff with another model…", () => showDialog(link, "diff")),
      menuItem(link, "Save the loaded model…", () => offerToSave(link, "loaded")),
      menuItem(link, "Save the optimized model…", () => offerToSave(link, "optimized")),
      menuItem(link, "Copy as code", () => copyAsCode(link)),
      menuItem(link, "Save picture as SVG", () => saveSvg(link)),
      menuItem(link, "Close model", () => link.run("unload")),
    ]),
    model.signatures.length > 1 &&
      choice("Signature", signatures, model.signature, (signature) =>
        link.run("choose_signature", { signature }),
      ),
  ];
}

async function copyAsCode(link) {
  const { code } = link.state;
  const isCopied = await navigator.clipboard?.writeText(code).then(
    () => true,
    () => false,
  );
  showDialog(link, "code", { code, isCopied });
}

const phases = (link, timeline) =>
  h(
    ".phases",
    { role: "group", "aria-label": "Phase" },
    Object.entries(PHASES).map(([phase, name], index) => [
      index > 0 && icon("forward"),
      h(
        "button",
        {
          type: "button",
          "aria-pressed": phase === timeline.phase,
          title: `${ABOUT[phase]} (${index + 1})`,
          onclick: () => link.run("enter", { phase }),
        },
        name,
      ),
    ]),
  );

function steppers(link, state) {
  const { phase, within, has_inside, can_leave } = state.timeline;
  const move = (how) => () => link.run("move", { how });
  const isInside = within.length > 0;
  return h(
    ".tools",
    { role: "group", "aria-label": "Step" },
    tool("first", "To the start", () => link.run("go", { position: 0 }), { keys: "Home" }),
    tool("back", "Step back", move("back"), { keys: "←" }),
    tool("forward", "Step forward", move("forward"), { keys: "→" }),
    tool("last", "To the end", () => link.run("go", { position: -1 }), { keys: "End" }),
    h(".divider"),
    tool("into", "Step into the subgraph", move("into"), { keys: "↓", "aria-disabled": !has_inside }),
    tool("out", "Step out", move("out"), { keys: "↑", "aria-disabled": !can_leave }),
    tool(
      "over",
      phase === "passes" ? "Step over the pass" : isInside ? "Step over the iteration" : "Step over",
      move("over"),
      { keys: "O" },
    ),
    h(".divider"),
    button([icon("resume"), h("span.wide-only", {}, "Continue")], move("resume"), {
      class: "sd-primary",
      "aria-label": "Continue",
      title: "Continue to the next breakpoint (C); backwards with Shift+C",
    }),
    breakpointMenu(link, state),
  );
}

function scrubber(link, { position, last, ticks }) {
  const go = (target) => link.latest("go", { position: Math.max(target, 0) });
  const track = [
    h(".progress"),
    ticks.map(({ at, bad }) => h(bad ? ".failure" : ".tick", { style: `left: ${(100 * at) / last}%` })),
  ];
  return [
    slider({
      label: "Timeline",
      value: position,
      end: last,
      pick: go,
      step: (by) => go(position + by),
      track,
    }),
    h(
      "output.position",
      { style: `min-width: ${2 * grouped(last).length + 2}ch` },
      `${grouped(position)} / ${grouped(last)}`,
    ),
  ];
}
