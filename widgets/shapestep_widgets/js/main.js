// Puts the panels together: all of them as the debugger, or one alone.

import { button } from "./controls.js";
import { element, h } from "./dom.js";
import { graphPanel } from "./graph.js";
import { inputsPanel } from "./inputs.js";
import { inspectorPanel } from "./inspector.js";
import { keysDialog, listenToKeys } from "./keys.js";
import { Link } from "./link.js";
import { listenToLists, settleTabStops } from "./lists.js";
import { modelForm, welcome } from "./opener.js";
import { dialogLayer, notices } from "./overlays.js";
import { passesPanel } from "./passes.js";
import { offerToSave, saveDialog } from "./saving.js";
import { keepSnapshot } from "./snapshot.js";
import { codeBox, statusStrips } from "./status.js";
import { TABS, drawer, toolTab } from "./tabs.js";
import { toolbar } from "./toolbar.js";

const DIALOGS = {
  keys: keysDialog,
  open: (link) => ({ title: "Open a model", body: modelForm(link, "load") }),
  diff: (link) => ({ title: "Diff with another model", body: modelForm(link, "diff_with") }),
  save: saveDialog,
  code: (link, { code, isCopied }, model) => ({
    title: isCopied ? "Copied to the clipboard" : "Copy this code",
    body: [
      codeBox(code),
      model.get("_open_notebook") &&
        h(".row", {}, button("Open in a notebook", () => model.get("_open_notebook")(code), { class: "sd-primary" })),
    ],
  }),
};

function workspace(link, graph) {
  const sidebar = element(".sidebar", {}, inputsPanel(link), passesPanel(link));
  const inspector = inspectorPanel(link);
  link.watch(
    ["hidden"],
    ({ hidden }) => ([sidebar.hidden, inspector.hidden] = [hidden.sidebar, hidden.inspector]),
  );
  link.watch(["timeline"], ({ timeline }) => (sidebar.dataset.phase = timeline?.phase));
  return element(".workspace", {}, sidebar, graph.root, inspector, drawer(link));
}

function panelsOf(name, link, graph) {
  if (name in TABS) return [TABS[name].panel(link)];
  return {
    debugger: () => [toolbar(link), statusStrips(link, () => offerToSave(link, "loaded")), workspace(link, graph)],
    controls: () => [toolbar(link, { isAlone: true })],
    graph: () => [graph.root],
    inputs: () => [inputsPanel(link)],
    passes: () => [passesPanel(link)],
    inspector: () => [inspectorPanel(link)],
  }[name]?.() ?? [toolTab(link)];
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
    dialogLayer(link, DIALOGS, model),
    notices(link),
  );
  link.watch(["model"], (state) => (content.hidden = state.model.name === undefined));
  listenToLists(root);
  listenToKeys({ link, root, graph });
  keepFocus(link, root);
  keepSnapshot(link, model, el);
  startAfresh(link);
  root.addEventListener("pointerenter", () => link.backlog || link.tell("refresh")); // The file may have changed.

  const setHeight = () => (root.style.height = model.get("height") ? `${model.get("height")}px` : "");
  model.on("change:height", setHeight);
  setHeight();
  el.append(root);
  link.run("hello");
  link.set({ tab: name === "debugger" ? null : name });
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
    settleTabStops(root);
    if (hadFocus && !root.matches(":focus-within"))
      (root.querySelector("[role=dialog]") ?? root).focus({ preventScroll: true });
  });
  root.addEventListener("pointerdown", ({ target }) => {
    if (link.state.menu && !target.closest(".sd-menu")) link.set({ menu: null });
  });
}

/** What was typed or chosen for one model means nothing for the next. */
function startAfresh(link) {
  let stamp = null;
  link.watch(["model"], ({ model }) => {
    if (model.stamp !== stamp) link.set({ opened: (stamp = model.stamp), tables: null, found: null });
  });
}
