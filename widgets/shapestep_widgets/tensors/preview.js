// The small picture of a result that the inspector shows during a run.

import { h } from "../js/dom.js";
import { colourScale, shareOf } from "./colours.js";

/** @typedef {number | string} Sample NaN and Inf come as text. */

/**
 * @param {{text?: string, index: string, range: number[], cells?: Sample[][], low: Sample[], high: Sample[]}} data
 * @param {() => void} open
 */
export function preview({ text, index, range, cells, low, high }, open) {
  const props = { type: "button", "aria-label": "Open the result in Tensors", onclick: open };
  if (text) return h("button.preview", props, h("b.mono", {}, `= ${text}`));
  const samples = cells?.flat() ?? [...low, ...high];
  const odd = [...new Set(samples.filter((sample) => typeof sample === "string"))];
  const [least, most] = range.map((end) => Number(end.toPrecision(3)));
  return h(
    "button.preview",
    props,
    cells ? h("img", { src: heatmap(cells, range), alt: "" }) : waveform(low, high, range),
    h(
      "span.quiet",
      {},
      index && `[${index}]  `,
      range[0] === range[1] ? `${least} throughout` : `${least} to ${most}`,
      odd.length > 0 && h("b.not-finite", {}, `  ${odd.join(", ")}`),
    ),
  );
}

/**
 * @param {Sample[][]} cells
 * @param {number[]} range
 */
function heatmap(cells, range) {
  const canvas = Object.assign(document.createElement("canvas"), {
    width: cells[0].length,
    height: cells.length,
  });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
  const { colour } = colourScale(range);
  for (const [y, row] of cells.entries()) {
    for (const [x, value] of row.entries()) {
      pen.fillStyle = typeof value === "number" ? colour(value) : "#000";
      pen.fillRect(x, y, 1, 1);
    }
  }
  return canvas.toDataURL();
}

/**
 * @param {Sample[]} low
 * @param {Sample[]} high
 * @param {number[]} range
 */
function waveform(low, high, [least, most]) {
  const y = (/** @type {Sample} */ value) =>
    typeof value === "number" ? 1 - shareOf(value, least, most) : 0.5;
  const points = low.flatMap((value, x) => [`${x} ${y(value)}`, `${x} ${y(high[x])}`]);
  const viewBox = `0 -0.05 ${Math.max(low.length - 1, 1)} 1.1`;
  return h("svg", { viewBox, preserveAspectRatio: "none" }, h("path", { d: `M${points.join("L")}` }));
}
