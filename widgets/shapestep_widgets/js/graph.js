// The graph panel: one picture, or two side by side, under a bar of options.

import { button, choice, download, live, segments, tool } from "./controls.js";
import { element, h } from "./dom.js";
import { icon } from "./icons.js";
import { listingPanel } from "./listing.js";
import { mark } from "./marks.js";
import { Viewport } from "./viewport.js";

const MODES = { unified: "Diff", split: "Side by side", graph: "Graph" };
const DISPLAYS = { picture: "Picture", both: "Both", text: "Text" };
const SIDES = ["Before", "After"];
const ZOOM = 1.25;

export function graphPanel(link) {
  let clicked = null;
  let [picture, marks] = [null, null];
  const click = (box, index) => {
    const side = picture.svgs.length > 1 ? SIDES[index].toLowerCase() : null;
    link.run("click", { box: (clicked = box), side });
  };
  const peers = () => viewports.slice(0, picture?.svgs.length ?? 0);
  const each = (act) => peers().forEach(act);
  const host = {
    peers,
    pan: (dx, dy) => each((viewport) => viewport.pan(dx, dy)),
    zoom: (factor, at) => each((viewport) => viewport.zoom(factor, at)),
  };
  const viewports = SIDES.map((_, index) => new Viewport({ ...host, click: (box) => click(box, index) }));

  const graph = {
    fit: () => each((viewport) => viewport.fit()),
    zoomIn: () => host.zoom(ZOOM),
    zoomOut: () => host.zoom(1 / ZOOM),
    pan: host.pan,
    walk: (by) => walk(viewports[picture.svgs.length - 1], marks, by),
    press: () => cursorOf(stage) && click(cursorOf(stage).dataset.box, 1),
    destroy: () => viewports.forEach((viewport) => viewport.destroy()),
  };

  link.watch(["picture", "marks"], (state) => {
    const [oldPicture, oldMarks] = [picture, marks];
    ({ picture, marks } = state);
    if (!picture || !marks) return viewports.forEach((viewport) => viewport.show(""));
    stage.hidden = marks.display === "text";
    const isSame = picture.subject === oldPicture?.subject && picture.svgs.length === oldPicture.svgs.length;
    const target = marks.selected ?? marks.current ?? (picture.is_diff ? picture.start : null);
    const wasInView = isSame && peers().some((viewport) => viewport.sees(oldMarks.selected ?? oldMarks.current));
    const isAsked = marks.reveals !== oldMarks?.reveals;
    let isPlaced = isSame;
    if (picture !== oldPicture) {
      const cursor = cursorOf(stage)?.dataset.box;
      stage.classList.toggle("sd-split", picture.svgs.length > 1);
      const anchors = isSame ? [clicked, marks.selected, marks.current].filter(Boolean) : null;
      isPlaced = peers()
        .map((viewport, side) => viewport.measure().show(picture.svgs[side], anchors))
        .every(Boolean);
      if (isSame) each((viewport) => viewport.boxes.get(cursor)?.classList.add("sd-cursor"));
    }
    // Going to or from the whole model changes the scale, unless that is the user's own or they opened a group.
    const changesScale = picture.is_overview !== oldPicture?.is_overview && !clicked && !viewports[0].isZoomedByHand;
    const isRedrawn = picture !== oldPicture && !clicked && !viewports[0].isZoomedByHand;
    if (!isPlaced || changesScale || (picture.is_overview && (isAsked || isRedrawn)))
      each((viewport) => viewport.frame(target ?? picture.start, { isWhole: picture.is_overview }));
    each((viewport) => mark(viewport, marks));
    const hasMoved = marks.step !== oldMarks?.step;
    if (hasMoved) cursorOf(stage)?.classList.remove("sd-cursor");
    const isNew = hasMoved || marks.selected !== oldMarks?.selected;
    if (!isPlaced || isAsked || (isNew && marks.follows) || (wasInView && picture !== oldPicture))
      each((viewport) => viewport.reveal(target ?? (isNew && picture.start), { glide: isPlaced && picture === oldPicture }));
    else if (clicked && picture !== oldPicture && !target) each((viewport) => viewport.reveal(clicked));
    clicked = null;
  });

  const panes = viewports.map(({ root }, side) =>
    element(".pane", {}, root, element(".side-label", {}, SIDES[side])),
  );
  const stage = element(".stage", { tabindex: 0, role: "application", "aria-label": "Graph" }, ...panes);
  const legend = live(link, ".legend", ["marks"], ({ marks: { heat } }) =>
    heat ? [h("span.ramp"), h("span.ellipsis.heat", { title: heat.note }, heat.note)] : null,
  );
  const zoom = live(link, ".zoom", [], () => [
    tool("plus", "Zoom in", graph.zoomIn, { keys: "+", tabindex: -1 }),
    tool("minus", "Zoom out", graph.zoomOut, { keys: "−", tabindex: -1 }),
    tool("fit", "Fit", graph.fit, { keys: "F", tabindex: -1 }),
  ]);
  const bar = live(link, ".bar.graph-bar", ["picture", "marks"], (state) => options(link, state), { "data-list": "" });
  const crumbs = live(link, "nav.crumbs", ["picture", "marks", "timeline"], (state) => path(link, state), {
    "aria-label": "Path",
    "data-list": "",
  });
  const views = element(".views", {}, stage, listingPanel(link));
  return Object.assign(graph, { root: element("section.graph", {}, bar, views, element(".graph-foot", {}, crumbs, legend, zoom)) });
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
    segments("Show", DISPLAYS, marks.display, (display) => link.run("set_display", { display })),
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
      (!marks.mode || marks.other) &&
      choice("Colour", marks.colourings, marks.heat?.metric ?? "", (metric) =>
        link.run("colour_by", { metric: metric || null }),
      ),
    h(".grow"),
    !picture.is_diff && [
      button(
        [icon("arithmetic"), !marks.mode && h("span.wide-only", {}, "Fold size math")],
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

/** From the whole model down to the subject: the subgraphs that were entered, then the name scopes. */
function path(link, { model, marks, timeline, picture }) {
  if (picture.is_diff) return h(".ellipsis.caption", { title: picture.title }, picture.title);
  const crumb = (label, command, args) => button(label, () => link.run(command, args), { class: "sd-link" });
  const labels = [model.name, ...timeline.within.map(({ node, scope }) => `${node} ${scope}`)];
  const crumbs = [
    ...labels.map((label, depth) =>
      depth < timeline.within.length ? crumb(label, "go_up", { depth }) : crumb(label, "fold_all"),
    ),
    ...marks.scopes.map(({ key, title }) => crumb(title, "show_scope", { key })),
  ];
  return crumbs.map((each, index) => [index > 0 && icon("forward"), each]);
}

export async function saveSvg(link) {
  const { result: svgs = [] } = await link.run("svg");
  svgs.forEach((svg, side) => {
    const name = `${link.state.model.name}${svgs.length > 1 ? `-${SIDES[side].toLowerCase()}` : ""}.svg`;
    download(name, new Blob([svg], { type: "image/svg+xml" }));
  });
}
