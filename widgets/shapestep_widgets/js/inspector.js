// The inspector: this step and why, the answer to the last question, and the node in question.

import { preview } from "../tensors/preview.js";
import { blocks } from "./blocks.js";
import { breakpointTool, isSet } from "./breakpoints.js";
import { button, live, paragraphs, tool } from "./controls.js";
import { h, when } from "./dom.js";
import { icon } from "./icons.js";

export function inspectorPanel(link) {
  const body = ({ inspector }) => {
    const { step, answer, node, groups, where, origin, side, cards } = inspector;
    const isOwn = Boolean(node?.is_current);
    const isElsewhere = inspector.is_selection;
    return [
      h(
        ".heading.bar",
        {},
        "Inspector",
        isElsewhere &&
          button("Back to the step", () => link.run("back_to_step"), { class: "sd-link" }),
      ),
      h(
        ".padded.scroll",
        { tabindex: -1 },
        answer && answerCard(link, answer),
        !isElsewhere && stepCard(link, step, isOwn && node),
        node && !isOwn && nodeHead(link, node),
        node?.reason && h(".prose.reason", {}, node.reason),
        node?.subgraphs.length > 0 &&
          h(
            ".actions",
            {},
            node.subgraphs.map(({ name, node }) => button(`Open ${name}`, () => link.run("open_subgraph", { node }))),
          ),
        inspector.preview && preview(inspector.preview, () => showResult(link)),
        origin && h(".origin.wrap", {}, `Tensors: ${origin}`),
        h("", { key: "tensors", "data-list": "" }, groups.map((group) => tensorGroup(link, group, side))),
        where.length > 0 && [h(".label", {}, "Where"), where.map(definition)],
        node && nodeDetails(link, node),
        cards.some(Boolean) && h(".blocks.cards", {}, blocks(link, cards)),
      ),
    ];
  };
  const root = live(link, "section.inspector", ["inspector", "breakpoints", "tables"], body, {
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

async function showResult(link) {
  await link.run("pin_tensor", { name: null });
  link.set({ tab: "tensors" });
}

function stepCard(link, step, node) {
  const limit = (command) => () => link.run(command, { number: step.rewrite });
  return h(
    ".step",
    { "aria-live": "polite" },
    step.stopped_by && h(".stopped", {}, icon("stop"), `Stopped at the breakpoint: ${step.stopped_by}`),
    step.kicker && h(".quiet", {}, step.kicker),
    node ? nodeHead(link, node) : h(".title.wrap", {}, step.title),
    step.about && h(".prose.quiet", {}, step.about),
    h(".card.why", { class: when({ bad: step.failed }) }, paragraphs(step.reason), step.fixes.some(Boolean) && h(".actions", {}, blocks(link, step.fixes))),
    step.rewrite &&
      h(
        ".actions",
        {},
        button("Skip this rewrite", limit("skip_rewrite")),
        button("Stop after it", limit("stop_after")),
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
    node.source && h(".mono.wrap.source", {}, node.source),
    node.made_by && h(".quiet", {}, `Made by ${node.made_by}`),
  );

const answerCard = (link, { title, summary, rows, is_bad }) =>
  h(
    ".card.answer",
    { class: when({ bad: is_bad }), role: "status", "data-list": "" },
    h(
      ".row",
      {},
      h("b.wrap.grow", {}, title),
      tool("close", "Dismiss the answer", () => link.run("dismiss"), { keys: "Esc" }),
    ),
    summary && paragraphs(summary),
    rows.map(({ text, name, formula, detail, node, rewrite, offer }) => {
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
        offer && h(".actions", {}, blocks(link, [offer])),
      );
    }),
  );

const tensorGroup = (link, { title, rows, more }, side) => [
  h(".label", {}, title),
  rows.map((row) => tensorRow(link, row, side)),
  more > 0 && h(".quiet", {}, `and ${more} more`),
];

function tensorRow(link, { role, tensor, name, dtype, dims, can_explain, contents, notes }, side) {
  const look = async () => {
    if (!(await link.run("pin_tensor", { name: tensor, side })).error) link.set({ tab: "tensors" });
  };
  const dim = ({ text, value }, axis) =>
    h(
      can_explain ? "button.dim" : "span.dim",
      {
        class: when({ symbolic: !/^\d+$/.test(text) }),
        title: can_explain ? `Why is axis ${axis} this size?` : null,
        onclick: can_explain ? () => link.run("why", { tensor, axis, side }) : null,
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
