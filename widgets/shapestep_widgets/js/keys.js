// The keyboard. One table gives both the shortcuts and their help.

import { h, setValue } from "./dom.js";
import { showDialog } from "./overlays.js";
import { tabNames } from "./tabs.js";
import { PHASES } from "./toolbar.js";

const PAN = 60;
const run = (command, args) => (parts) => parts.link.run(command, args);
const move = (how) => run("move", { how });
const pan = (dx, dy) => (parts) => parts.graph?.pan(dx * PAN, dy * PAN);
const numbered = (names, first, act) =>
  Object.fromEntries(names.map((name, index) => [first + index, act(name)]));

/** Each row is what the help shows for some keys, what they do, and their actions by `KeyboardEvent.key`. */
const SHORTCUTS = [
  ["→ ←", "Step forward, back", { ArrowRight: move("forward"), ArrowLeft: move("back") }],
  ["↓ ↑", "Step into a subgraph, out of it", { ArrowDown: move("into"), ArrowUp: move("out") }],
  ["O", "Step over a pass or a loop iteration", { o: move("over") }],
  ["C Shift+C", "Continue, continue backwards", { c: move("resume"), "Shift+c": move("reverse") }],
  [
    "Home End",
    "To the start, the end",
    { Home: run("go", { position: 0 }), End: run("go", { position: -1 }) },
  ],
  ["1 2 3", "Shapes, Passes, Run", numbered(Object.keys(PHASES), 1, (phase) => run("enter", { phase }))],
  ["B", "Breakpoint on this node", { b: run("break_here") }],
  ["G", "Step to the selected node", { g: run("go_here") }],
  ["/", "Find a node or a tensor", { "/": ({ root }) => root.querySelector(".sd-search input")?.focus() }],
  ["J K", "Next box, previous box", { j: (parts) => walk(parts, 1), k: (parts) => walk(parts, -1) }],
  ["Enter", "Select that box, or open or fold it", { Enter: ({ graph }) => graph?.press() }],
  [
    "+ − F",
    "Zoom in, zoom out, fit",
    {
      "+": ({ graph }) => graph?.zoomIn(),
      "=": ({ graph }) => graph?.zoomIn(),
      "-": ({ graph }) => graph?.zoomOut(),
      f: ({ graph }) => graph?.fit(),
    },
  ],
  [
    "Shift+arrows",
    "Pan",
    {
      "Shift+ArrowLeft": pan(1, 0),
      "Shift+ArrowRight": pan(-1, 0),
      "Shift+ArrowUp": pan(0, 1),
      "Shift+ArrowDown": pan(0, -1),
    },
  ],
  ["T", "Next tab of the drawer", { t: nextTab }],
  ["Tab ↑ ↓", "To the next list, and within it", {}],
  ["?", "This help", { "?": ({ link }) => showDialog(link, "keys") }],
  ["Esc", "Cancel an edit, close what is open, then leave the debugger", {}],
];
const ACTIONS = Object.assign({}, ...SHORTCUTS.map(([, , actions]) => actions));

function walk({ root, graph }, by) {
  root.querySelector(".sd-stage")?.focus({ preventScroll: true });
  graph?.walk(by);
}

function nextTab({ link, root }) {
  const names = tabNames(link.state);
  if (root.querySelector(".sd-drawer")) link.set({ tab: names[names.indexOf(link.state.tab) + 1] ?? null });
}

function escape({ link, root }, target) {
  const { dialog, menu, error, busy, inspector } = link.state;
  if (dialog || menu) link.set({ dialog: null, menu: null });
  else if (target.matches("input, select")) {
    if (target.props?.value !== undefined) setValue(target, target.props.value); // or leaving would commit it
    if (error) link.set({ error: null });
    root.focus({ preventScroll: true });
  } else if (busy) link.cancel();
  else if (error) link.set({ error: null });
  else if (inspector?.answer) link.run("dismiss");
  else if (inspector?.is_selection) link.run("back_to_step");
  else (root.closest(".jp-Cell") ?? document.body).focus({ preventScroll: true });
}

/** The host hears no key from inside the debugger, so one that is meant for it is pressed again outside. */
function passOn(event, root) {
  const copy = new KeyboardEvent(event.type, event);
  if (!root.parentNode.dispatchEvent(copy)) event.preventDefault();
}

export function listenToKeys(parts) {
  const { link, root } = parts;
  root.addEventListener("keydown", (event) => {
    event.stopPropagation(); // or the notebook would take B for "new cell"
    const { target, key } = event;
    if ((event.ctrlKey || event.metaKey) && key.toLowerCase() === "s") return passOn(event, root);
    if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape") return escape(parts, target);
    const isTyping = target.matches("input:not([type=checkbox]), select, textarea");
    const isPressing = key === "Enter" && !target.matches(".sd-stage, .sd-root");
    if (
      isTyping ||
      isPressing ||
      link.state.dialog ||
      link.state.menu ||
      link.state.model?.name === undefined
    )
      return;
    const plain = key.length === 1 ? key.toLowerCase() : key;
    const action = (event.shiftKey && ACTIONS[`Shift+${plain}`]) || ACTIONS[plain];
    if (!action) return;
    event.preventDefault();
    if (!(event.repeat && link.backlog)) action(parts); // A held key must not run ahead of the kernel.
  });
}

export const keysDialog = () => ({
  title: "Keys",
  body: [
    h(
      ".shortcuts",
      {},
      SHORTCUTS.map(([keys, text]) => [
        h(
          "",
          {},
          keys.split(" ").map((key) => h("kbd.key", {}, key)),
        ),
        h("span", {}, text),
      ]),
    ),
    h(
      ".quiet",
      {},
      "Drag or scroll the graph to pan, and hold Ctrl to zoom. Click a group to open it, and its title to fold it. Click a dim in the inspector to see where it comes from.",
    ),
  ],
});
