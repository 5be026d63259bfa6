// The graph panel: one picture, or two side by side, under a bar of options.

import { button, choice, download, live, segments, tool } from "./controls.js";
import { element, h } from "./dom.js";
import { icon } from "./icons.js";
import { mark } from "./marks.js";
import { Viewport } from "./viewport.js";

const MODES = { unified: "Diff", split: "Side by side", graph: "Graph" };
const METRICS = {
  "": "Colour by op",
  time: "Colour by time",
  flops: "Colour by FLOPs",
  bytes: "Colour by bytes",
};
const SIDES = ["Before", "After"];
const ZOOM = 1.25;

export function graphPanel(link) {
  let clicked = null;
  let [picture, marks] = [null, null];
  const click = (box) => link.run("click", { box: (clicked = box) });
  const host = {
    click,
    pan: (dx, dy) => each((viewport) => viewport.pan(dx, dy)),
    zoom: (factor, at) => each((viewport) => viewport.zoom(factor, at)),
  };
  const viewports = SIDES.map(() => new Viewport(host));
  const each = (act) => viewports.slice(0, picture?.svgs.length ?? 0).forEach(act);

  const graph = {
    fit: () => each((viewport) => viewport.fit()),
    zoomIn: () => host.zoom(ZOOM),
    zoomOut: () => host.zoom(1 / ZOOM),
    pan: host.pan,
    walk: (by) => walk(viewports[picture.svgs.length - 1], marks, by),
    press: () => cursorOf(stage) && click(cursorOf(stage).dataset.box),
    destroy: () => viewports.forEach((viewport) => viewport.destroy()),
  };

  link.watch(["picture", "marks"], (state) => {
    const [oldPicture, oldMarks] = [picture, marks];
    ({ picture, marks } = state);
    if (!picture || !marks) return viewports.forEach((viewport) => viewport.show("", {}));
    const isSame = picture.subject === oldPicture?.subject && picture.svgs.length === oldPicture.svgs.length;
    if (picture !== oldPicture) {
      const cursor = cursorOf(stage)?.dataset.box;
      stage.classList.toggle("sd-split", picture.svgs.length > 1);
      const anchors = isSame ? [clicked, marks.selected, marks.current].filter(Boolean) : null;
      each((viewport, side) =>
        viewport.measure().show(picture.svgs[side], { anchors, start: picture.start }),
      );
      if (isSame) each((viewport) => viewport.boxes.get(cursor)?.classList.add("sd-cursor"));
    }
    clicked = null;
    each((viewport) => mark(viewport, marks));
    const hasMoved = marks.step !== oldMarks?.step;
    if (hasMoved) cursorOf(stage)?.classList.remove("sd-cursor");
    if (!isSame || marks.reveals !== oldMarks.reveals || (hasMoved && marks.follows)) {
      each((viewport) =>
        viewport.reveal(marks.selected ?? marks.current ?? (picture.is_diff ? null : picture.start), {
          glide: isSame,
        }),
      );
    }
  });

  const panes = viewports.map(({ root }, side) =>
    element(".pane", {}, root, element(".side-label", {}, SIDES[side])),
  );
  const stage = element(".stage", { tabindex: 0, role: "application", "aria-label": "Graph" }, ...panes);
  stage.append(
    live(link, ".legend", ["marks", "timeline"], (state) => legend(link, state)),
    live(link, ".zoom", [], () => [
      tool("plus", "Zoom in", graph.zoomIn, { keys: "+" }),
      tool("minus", "Zoom out", graph.zoomOut, { keys: "−" }),
      tool("fit", "Fit", graph.fit, { keys: "F" }),
    ]),
  );
  const bar = live(link, ".bar.graph-bar", ["picture", "marks"], (state) => options(link, state));
  return Object.assign(graph, { root: element("section.graph", {}, bar, stage) });
}

const cursorOf = (stage) => stage.querySelector(".sd-cursor");

/** Move the keyboard's cursor from box to box, with each frame before what it holds. */
function walk(viewport, marks, by) {
  const top = (box) =>
    box.transform.baseVal.getItem(0).matrix.f +
    (box.querySelector(".ss-body")?.height.baseVal.value ?? 0) / 2;
  const boxes = [...viewport.boxes.values()].sort((a, b) => top(a) - top(b));
  const from = cursorOf(viewport.root) ?? viewport.boxes.get(marks.selected ?? marks.current);
  const next = boxes[from ? boxes.indexOf(from) + by : 0] ?? from;
  from?.classList.remove("sd-cursor");
  next?.classList.add("sd-cursor");
  viewport.reveal(next?.dataset.box);
}

function options(link, { picture, marks }) {
  const toggle = (command, on) => () => link.run(command, { on: !on });
  return [
    marks.mode && segments("View", MODES, marks.mode, (mode) => link.run("set_mode", { mode })),
    marks.baseline !== null &&
      button(
        [icon("pin"), h("span.wide-only", {}, "Baseline")],
        () => link.run("set_baseline", { here: !marks.baseline }),
        {
          class: "sd-flat",
          "aria-label": "Baseline",
          "aria-pressed": marks.baseline,
          title: "Compare every other point with this one",
        },
      ),
    marks.other &&
      button([icon("close"), "End diff"], () => link.run("diff_with", { source: null }), {
        class: "sd-flat",
      }),
    !picture.is_diff &&
      !marks.mode &&
      choice("Colour", METRICS, marks.heat?.metric ?? "", (metric) =>
        link.run("colour_by", { metric: metric || null }),
      ),
    h(".grow.ellipsis.caption", { title: picture.title }, picture.title),
    !picture.is_diff && [
      button(
        [icon("arithmetic"), h("span.wide-only", {}, "Fold size math")],
        toggle("fold_arithmetic", marks.folds_arithmetic),
        {
          class: "sd-flat",
          "aria-label": "Fold size math",
          "aria-pressed": marks.folds_arithmetic,
          title: "Fold each chain of nodes that only computes sizes into one box",
        },
      ),
      tool("fold", "Fold the groups again", () => link.run("fold_all")),
      tool("follow", "Follow the step", toggle("set_following", marks.follows), {
        "aria-pressed": marks.follows,
      }),
    ],
    tool("download", "Save as SVG", () => saveSvg(link)),
  ];
}

function legend(link, { marks, timeline }) {
  const crumbs = timeline.within.map(({ node, scope }, depth) => [
    button(depth ? timeline.within[depth - 1].scope : "main graph", () => link.run("go_up", { depth }), {
      class: "sd-link",
    }),
    icon("forward"),
    h("b", {}, node),
    depth === timeline.within.length - 1 && scope,
  ]);
  return [
    crumbs.length > 0 && h(".pill.crumbs", {}, crumbs),
    marks.heat && h(".pill.heat", {}, h("span.ramp"), marks.heat.note),
  ];
}

export async function saveSvg(link) {
  const { result: svgs = [] } = await link.run("svg");
  svgs.forEach((svg, side) => {
    const name = `${link.state.model.name}${svgs.length > 1 ? `-${SIDES[side].toLowerCase()}` : ""}.svg`;
    download(name, new Blob([svg], { type: "image/svg+xml" }));
  });
}
