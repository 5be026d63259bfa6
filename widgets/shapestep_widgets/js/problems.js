// The list of errors and warnings, each leading to its node.

import { blocks } from "./blocks.js";
import { grouped, live } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

export const problemsPanel = (link) =>
  live(link, ".problems", ["problems"], ({ problems: { list, total } }) => [
    !total && h(".empty", {}, icon("check"), "No problems at these sizes."),
    h("", { "data-list": "" }, list.map((problem) => problemRow(link, problem))),
    total > list.length && h(".padded.quiet", {}, `and ${grouped(total - list.length)} more`),
  ]);

function problemRow(link, { severity, message, phase, node, fixes }) {
  const go = () =>
    node === null
      ? link.run("go", { phase, position: phase === "passes" ? -1 : 0 })
      : link.run("go_to_node", { node, phase });
  return h(
    ".problem",
    {},
    h("span.severity", { class: `sd-${severity}`, role: "img", "aria-label": severity }, icon(severity)),
    h("button.entry.prose", { type: "button", title: "Go to it", onclick: go }, message),
    fixes.some(Boolean) && h(".actions", {}, blocks(link, fixes)),
  );
}
