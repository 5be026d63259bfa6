// The inspector: this step and why, the answer to the last question, and the node in question.

import { breakpointTool, isSet } from "./breakpoints.js";
import { button, fixes, live, paragraphs, tool } from "./controls.js";
import { h, when } from "./dom.js";
import { icon } from "./icons.js";

export function inspectorPanel(link) {
  const body = ({ inspector }) => {
    const { step, answer, node, groups, where } = inspector;
    const isOwn = Boolean(node?.is_current);
    const isElsewhere = inspector.is_selection;
    return [
      h(
        ".heading.bar",
        {},
        "Inspector",
        isElsewhere &&
          button("Back to the step", () => link.run("click", { box: null }), { class: "sd-link" }),
      ),
      h(
        ".padded.scroll",
        { tabindex: -1 },
        answer && answerCard(link, answer),
        !isElsewhere && stepCard(link, step, isOwn && node),
        node && !isOwn && nodeHead(link, node),
        node?.reason && h(".prose.reason", {}, node.reason),
        groups.map((group) => tensorGroup(link, group)),
        where.length > 0 && [h(".label", {}, "Where"), where.map(definition)],
        node && nodeDetails(link, node),
      ),
    ];
  };
  const root = live(link, "section.inspector", ["inspector", "breakpoints", "passes"], body, {
    "aria-label": "Inspector",
  });
  let subject = null;
  link.watch(["inspector"], ({ inspector }) => {
    const now = `${inspector?.answer?.title} ${inspector?.node?.id}`;
    if (now !== subject) root.querySelector(".sd-scroll")?.scrollTo(0, 0);
    subject = now;
  });
  return root;
}

function stepCard(link, step, node) {
  const { skipped, stop_after } = link.state.passes;
  const limit = (changes) => () => link.run("limit_rewrites", { skip: skipped, stop_after, ...changes });
  return h(
    ".step",
    { "aria-live": "polite" },
    step.stopped_by && h(".stopped", {}, icon("stop"), `Stopped at the breakpoint: ${step.stopped_by}`),
    step.kicker && h(".quiet", {}, step.kicker),
    node ? nodeHead(link, node) : h(".title.wrap", {}, step.title),
    step.about && h(".prose.quiet", {}, step.about),
    h(".card.why", { class: when({ bad: step.failed }) }, paragraphs(step.reason), fixes(link, step.fixes)),
    step.rewrite &&
      h(
        ".actions",
        {},
        button("Skip this rewrite", limit({ skip: [...skipped, step.rewrite] })),
        button("Stop after it", limit({ stop_after: step.rewrites_done })),
      ),
  );
}

const nodeHead = (link, node) =>
  h(
    ".node-head",
    {},
    h(
      ".row",
      {},
      h(".title.wrap.grow", {}, node.op),
      node.can_go &&
        button("Go here", () => link.run("go_to_node", { node: node.id }), {
          title: "Step to this node (G)",
        }),
      node.is_ours && breakpointTool(link, "node", node.breakpoint, "Break on this node", "B"),
    ),
    node.name && h(".mono.quiet.wrap", {}, node.name),
    node.made_by && h(".quiet", {}, `Made by ${node.made_by}`),
  );

const answerCard = (link, { title, summary, rows, is_bad }) =>
  h(
    ".card.answer",
    { class: when({ bad: is_bad }), role: "status" },
    h(
      ".row",
      {},
      h("b.wrap.grow", {}, title),
      tool("close", "Dismiss the answer", () => link.run("dismiss"), { keys: "Esc" }),
    ),
    summary && paragraphs(summary),
    rows.map(({ text, name, formula, detail, node, rewrite }) => {
      const onclick = rewrite
        ? () => link.run("go_to_rewrite", { number: rewrite })
        : node === undefined
          ? null
          : () => link.run("reveal", { node });
      return h(
        onclick ? "button.entry" : ".entry",
        { onclick, title: name },
        text &&
          h(
            ".row",
            {},
            h("span.wrap.lead", {}, text),
            name && h("span.ellipsis.tail.quiet.mono", {}, h("bdi", {}, name)),
          ),
        formula && h(".mono.wrap.formula", {}, formula),
        detail && h(".prose.quiet", {}, detail),
      );
    }),
  );

const tensorGroup = (link, { title, rows, more }) => [
  h(".label", {}, title),
  rows.map((row) => tensorRow(link, row)),
  more > 0 && h(".quiet", {}, `and ${more} more`),
];

function tensorRow(link, { role, tensor, name, dtype, dims, can_explain, contents, notes }) {
  const look = async () => {
    if (!(await link.run("pin_tensor", { name: tensor })).error) link.set({ tab: "tensors" });
  };
  const dim = ({ text, value }, axis) =>
    h(
      can_explain ? "button.dim" : "span.dim",
      {
        class: when({ symbolic: !/^\d+$/.test(text) }),
        title: can_explain ? `Why is axis ${axis} this size?` : null,
        onclick: can_explain ? () => link.run("why", { tensor, axis }) : null,
      },
      text,
      value && h("b", {}, ` = ${value}`),
    );
  return h(
    ".tensor",
    {},
    h(
      ".row",
      {},
      role && h("span.role", {}, role),
      h(
        "button.tensor-name.ellipsis.tail",
        { type: "button", title: `${name}\nClick to see its contents`, onclick: look },
        h("bdi", {}, name),
      ),
    ),
    h(
      ".dims.mono",
      {},
      h("span.quiet", {}, dtype),
      dims?.map(dim),
      dims?.length === 0 && h("span.quiet", {}, "scalar"),
      notes.map((note) => h("span.tag", {}, note)),
    ),
    contents && h(".mono.wrap.contents", {}, `= ${contents}`),
  );
}

const definition = ({ name, text, value }) =>
  h(
    ".mono.wrap.definition",
    {},
    h("b", {}, name),
    value === undefined ? `: ${text}` : ` = ${text}`,
    Number.isInteger(value) && h("b", {}, ` = ${value}`),
  );

function nodeDetails(link, node) {
  const isOpSet = isSet(link.state, "op", node.op);
  return [
    node.needs.length > 0 && h(".label", {}, "Needs"),
    node.needs.map(({ text, why, is_broken }) =>
      h(
        ".need",
        { class: when({ bad: is_broken }) },
        h(".mono.wrap", {}, is_broken && icon("error"), text),
        h(".prose.quiet", {}, why),
      ),
    ),
    node.attributes.length > 0 && [
      h(".label", {}, "Attributes"),
      h(
        ".attributes",
        {},
        node.attributes.map(([key, text]) => [h("span.quiet.wrap", {}, key), h("span.mono.wrap", {}, text)]),
      ),
    ],
    node.is_ours &&
      h(
        ".actions.foot",
        {},
        button("Ask the passes", () => link.run("why_not", { node: node.id }), {
          title: "Which rewrites touch this node, and why the others do not",
        }),
        button(
          `Break on every ${node.op}`,
          () => link.run("toggle_breakpoint", { kind: "op", target: node.op }),
          { "aria-pressed": isOpSet },
        ),
      ),
  ];
}
