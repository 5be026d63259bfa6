// Puts the panels together: all of them as the debugger, or one alone.

import { element, h } from "./dom.js";
import { graphPanel } from "./graph.js";
import { inputsPanel } from "./inputs.js";
import { inspectorPanel } from "./inspector.js";
import { keysDialog, listenToKeys } from "./keys.js";
import { Link } from "./link.js";
import { modelForm, welcome } from "./opener.js";
import { dialogLayer, notices } from "./overlays.js";
import { passesPanel } from "./passes.js";
import { TABS, drawer } from "./tabs.js";
import { toolbar } from "./toolbar.js";

const SETTLED = 2000; // milliseconds without a change before the static picture is brought up to date

const DIALOGS = {
  keys: keysDialog,
  open: (link) => ({ title: "Open a model", body: modelForm(link, "load") }),
  diff: (link) => ({ title: "Diff with another model", body: modelForm(link, "diff_with") }),
  code: (link, { code, isCopied }) => ({
    title: isCopied ? "Copied to the clipboard" : "Copy this code",
    body: h("textarea.code", {
      readonly: true,
      rows: code.split("\n").length + 1,
      value: code,
      "aria-label": "Code",
      onfocus: (event) => event.target.select(),
    }),
  }),
};

function workspace(link, graph) {
  const sidebar = element(".sidebar", {}, inputsPanel(link), passesPanel(link));
  const inspector = inspectorPanel(link);
  link.watch(
    ["hidden"],
    ({ hidden }) => ([sidebar.hidden, inspector.hidden] = [hidden.sidebar, hidden.inspector]),
  );
  return element(".workspace", {}, sidebar, graph.root, inspector, drawer(link));
}

function panelsOf(name, link, graph) {
  if (name in TABS) return [TABS[name].panel(link)];
  return {
    debugger: () => [toolbar(link), workspace(link, graph)],
    controls: () => [toolbar(link, { isAlone: true })],
    graph: () => [graph.root],
    inputs: () => [inputsPanel(link)],
    passes: () => [passesPanel(link)],
    inspector: () => [inspectorPanel(link)],
  }[name]();
}

export function render({ model, el }) {
  const [name, link] = [model.get("_panel"), new Link(model)];
  const graph = name === "debugger" || name === "graph" ? graphPanel(link) : null;
  const content = element(".content", { hidden: true }, ...panelsOf(name, link, graph));
  const root = element(
    ".root",
    {
      class: `sd-as-${name} tex2jax_ignore mathjax_ignore`,
      tabindex: 0,
      role: "region",
      "aria-label": `shapestep ${name}`,
      "data-lm-suppress-shortcuts": true,
    },
    content,
    welcome(link, { canOpen: name === "debugger" }),
    dialogLayer(link, DIALOGS),
    notices(link),
  );
  link.watch(["model"], (state) => (content.hidden = state.model.name === undefined));
  listenToKeys({ link, root, graph });
  keepFocus(link, root);
  standInForStill(link, model, el);

  const setHeight = () => (root.style.height = model.get("height") ? `${model.get("height")}px` : "");
  model.on("change:height", setHeight);
  setHeight();
  el.append(root);
  link.set({ tab: name in TABS ? name : null });
  link.run("hello");
  return () => {
    model.off("change:height", setHeight);
    graph?.destroy();
    link.close();
  };
}

/** When the focused control goes away, the keys must stay with the debugger and not fall to the notebook. */
function keepFocus(link, root) {
  link.aroundUpdates((update) => {
    const hadFocus = root.matches(":focus-within");
    update();
    if (hadFocus && !root.matches(":focus-within")) root.focus({ preventScroll: true });
  });
  root.addEventListener("pointerdown", ({ target }) => {
    if (link.state.menu && !target.closest(".sd-menu")) link.set({ menu: null });
  });
}

/** The static picture below the widget is for the saved notebook. Keep it hidden, and up to date. */
function standInForStill(link, model, el) {
  let timer = 0;
  let isFirst = true;
  link.watch(["model", "inputs", "picture", "marks", "problems", "viewers"], () => {
    if (isFirst) el.append(element("style", {}, `.${model.get("_snapshot_class")} { display: none; }`));
    else timer = (clearTimeout(timer), setTimeout(() => link.tell("update_snapshot"), SETTLED));
    isFirst = false;
  });
  link.onClose(() => clearTimeout(timer));
}
