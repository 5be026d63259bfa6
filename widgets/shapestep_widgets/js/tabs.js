// The drawer at the bottom. A tab is a title and a function that makes its panel.

import { button, live, tool } from "./controls.js";
import { element, h, when } from "./dom.js";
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

export function drawer(link) {
  const names = Object.keys(TABS);
  const pages = names.map((name) =>
    element(
      ".page",
      { role: "tabpanel", "aria-label": TABS[name].title, hidden: true },
      TABS[name].panel(link),
    ),
  );
  link.watch(["tab"], ({ tab }) => pages.forEach((page, index) => (page.hidden = names[index] !== tab)));
  const bar = live(
    link,
    ".bar.tabs",
    ["tab", "hidden", "problems", "viewers"],
    ({ tab, hidden, problems, viewers }) => [
      h(
        ".row",
        { role: "tablist" },
        names.map((name) =>
          h(
            "button.tab",
            {
              type: "button",
              role: "tab",
              "aria-selected": name === tab,
              onclick: () => link.set({ tab: name === tab ? null : name }),
            },
            TABS[name].title,
            name === "problems" &&
              problems.total > 0 &&
              h("span.count", { class: when({ bad: problems.has_errors }) }, problems.total),
          ),
        ),
      ),
      h(".grow"),
      tab === "tensors" && pinButton(link, viewers),
      ["sidebar", "inspector"].map((side) => sideButton(link, side, hidden)),
      tool(
        tab ? "down" : "up",
        tab ? "Hide the drawer" : "Show the drawer",
        () => link.set({ tab: tab ? null : names[0] }),
        { key: "drawer" },
      ),
    ],
  );
  return element("section.drawer", {}, bar, ...pages);
}

const sideButton = (link, side, hidden = {}) =>
  tool(side, `${hidden[side] ? "Show" : "Hide"} the ${side}`, () =>
    link.set({ hidden: { ...hidden, [side]: !hidden[side] } }),
  );

const pinButton = (link, { is_pinned, tensor }) =>
  button(
    [icon("pin"), is_pinned ? "Pinned" : "Following the step"],
    () => link.run("pin_tensor", { name: is_pinned ? null : tensor }),
    {
      class: "sd-flat",
      "aria-pressed": is_pinned,
      title: is_pinned ? "Follow the step and the selection again" : "Keep this tensor on view",
    },
  );
