// The Report tab: from "the output is wrong" to a small file that replays anywhere.

import { perform } from "./blocks.js";
import { button, choice, live, paragraphs } from "./controls.js";
import { h, when } from "./dom.js";
import { icon } from "./icons.js";
import { showDialog } from "./overlays.js";

const INTRODUCTION =
  "Compare finds the first node that diverges. Reduce shrinks the model to a few nodes that fail alike. " +
  "The report is one file, which replays on any machine.";

export function reportPanel(link) {
  function choose(against) {
    link.run("look_for", { against });
    if (against === "other" && !link.state.report.has_other) showDialog(link, "diff");
  }

  return live(link, ".report", ["report"], ({ report }) => {
    const { against, outcome } = report;
    return [
      h(
        ".row.report-bar",
        {},
        h("span.quiet", {}, "Look for"),
        choice("Look for", report.choices, against, choose),
        against !== "itself" &&
          button("Compare", () => link.run("compare"), { class: "sd-primary" }),
        button("Reduce", () => link.run("reduce")),
        h(".grow"),
        h(
          "label.row",
          { title: "Scramble weights, inputs and names, and confirm that the failure survives" },
          h("input", {
            type: "checkbox",
            checked: report.is_private,
            onchange: ({ target }) => link.run("set_private", { on: target.checked }),
          }),
          "Scramble",
        ),
        button([icon("download"), outcome?.is_reduced ? "Download reduced report" : "Download report"], () =>
          perform(link, { command: "write_report" }),
        ),
      ),
      outcome ? outcomeCard(link, outcome) : h(".quiet", {}, INTRODUCTION),
    ];
  });
}

const outcomeCard = (link, { text, is_bad, can_go, is_reduced }) =>
  h(
    ".card.row.outcome",
    { class: when({ bad: is_bad }), role: "status" },
    h(".grow", {}, paragraphs(text)),
    can_go && button("Go to it", () => link.run("go_to_finding")),
    is_reduced && button("Debug the reduced model", () => link.run("load_reduced")),
  );
