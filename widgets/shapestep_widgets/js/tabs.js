// The drawer at the bottom. A tab is a title and a function that makes its panel.

import { blocks } from "./blocks.js";
import { button, live, segments, tool } from "./controls.js";
import { element, h, patch, when } from "./dom.js";
import { icon } from "./icons.js";
import { problemsPanel } from "./problems.js";
import { reportPanel } from "./report.js";
import { sizesPanel, tensorsPanel } from "./viewers.js";

export const TABS = {
  problems: { title: "Problems", panel: problemsPanel },
  tensors: { title: "Tensors", panel: tensorsPanel },
  sizes: { title: "Sizes", panel: sizesPanel },
  report: { title: "Report", panel: reportPanel },
};

export const tabNames = ({ model }) => [...Object.keys(TABS), ...Object.keys(model.tabs ?? {})];

/** The page for whichever tab is written in Python. It is described only while it is open. */
export function toolTab(link) {
  const root = element(".tool-tab.blocks");
  let asked = null;
  const draw = (state) => patch(root, blocks(link, state.tool?.name === asked ? state.tool.blocks : []));
  link.watch(["tab", "model"], (state) => {
    const name = state.model?.tabs?.[state.tab] ? state.tab : null;
    if (name !== asked) link.run("show_tab", { name: (asked = name) });
  });
  link.watch(["tab", "tool", "tables"], draw);
  return root;
}

export function drawer(link) {
  const page = (label, panel) => element(".page", { role: "tabpanel", "aria-label": label, hidden: true }, panel);
  const pages = Object.entries(TABS).map(([name, { title, panel }]) => [name, page(title, panel(link))]);
  const toolPage = page("", toolTab(link));
  link.watch(["tab", "model"], ({ tab, model }) => {
    pages.forEach(([name, each]) => (each.hidden = name !== tab));
    toolPage.ariaLabel = model?.tabs?.[tab] ?? "";
    toolPage.hidden = !toolPage.ariaLabel;
  });
  const bar = live(
    link,
    ".bar.tabs",
    ["tab", "hidden", "problems", "viewers"],
    ({ tab, hidden, problems, viewers, model }) => [
      h(
        ".row",
        { role: "tablist", "data-list": "" },
        tabNames({ model }).map((name) =>
          h(
            "button.tab",
            {
              type: "button",
              role: "tab",
              "aria-selected": name === tab,
              onclick: () => link.set({ tab: name === tab ? null : name }),
            },
            TABS[name]?.title ?? model.tabs[name],
            name === "problems" &&
              problems.total > 0 &&
              h("span.count", { class: when({ bad: problems.has_errors }) }, problems.total),
          ),
        ),
      ),
      h(".grow"),
      tab === "tensors" &&
        viewers.has_twin &&
        segments("Side", { before: "Before", after: "After" }, viewers.side, (side) => link.run("show_side", { side })),
      tab === "tensors" && pinButton(link, viewers),
      ["sidebar", "inspector"].map((side) => sideButton(link, side, hidden)),
      tool(
        tab ? "down" : "up",
        tab ? "Hide the drawer" : "Show the drawer",
        () => link.set({ tab: tab ? null : "problems" }),
        { key: "drawer" },
      ),
    ],
  );
  return element("section.drawer", {}, bar, ...pages.map(([, each]) => each), toolPage);
}

const sideButton = (link, side, hidden = {}) =>
  tool(side, `${hidden[side] ? "Show" : "Hide"} the ${side}`, () =>
    link.set({ hidden: { ...hidden, [side]: !hidden[side] } }),
  );

const pinButton = (link, { is_pinned, tensor, side }) =>
  button(
    [icon("pin"), is_pinned ? "Pinned" : "Following the step"],
    () => link.run("pin_tensor", { name: is_pinned ? null : tensor, side }),
    {
      class: "sd-flat",
      "aria-pressed": is_pinned,
      title: is_pinned ? "Follow the step and the selection again" : "Keep this tensor on view",
    },
  );
