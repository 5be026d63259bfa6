// The whole picture in a corner, with the part that is in view. A click or a drag moves that part.

import { clamp } from "./controls.js";
import { element, h, patch } from "./dom.js";

const [WIDEST, TALLEST, NARROWEST] = [110, 150, 36];

/** @typedef {import("./types.js").Rectangle} Rectangle */

/** @param {Rectangle} place */
const outline = ({ x, y, width, height }) => `M${x} ${y}h${width}v${height}h${-width}z`;

export class Minimap {
  root = element(".minimap", { hidden: true, "aria-hidden": true });
  #extent = [1, 1];
  #paths = { boxes: "", current: "", window: "" };

  /** @param {(x: number, y: number) => void} centreOn gets a point of the picture */
  constructor(centreOn) {
    /** @param {PointerEvent} event */
    const follow = (event) => {
      event.stopPropagation();
      if (event.type === "pointerdown") this.root.setPointerCapture(event.pointerId);
      if (!this.root.hasPointerCapture(event.pointerId)) return;
      const { left, top, width, height } = this.root.getBoundingClientRect();
      const [across, down] = this.#extent;
      centreOn(((event.clientX - left) / width) * across, ((event.clientY - top) / height) * down);
    };
    this.root.onpointerdown = follow;
    this.root.onpointermove = follow;
  }

  /**
   * A long thin graph is drawn wider than it is, or its map would be a line.
   * @param {number[]} extent
   * @param {Rectangle[]} places
   */
  show(extent, places) {
    this.#extent = extent;
    const scale = Math.min(WIDEST / extent[0], TALLEST / extent[1]);
    this.root.style.width = `${clamp(extent[0] * scale, NARROWEST, WIDEST)}px`;
    this.root.style.height = `${clamp(extent[1] * scale, NARROWEST, TALLEST)}px`;
    this.#paths.boxes = places.map(outline).join("");
  }

  /**
   * @param {Rectangle} seen the part of the picture that is in view
   * @param {Rectangle | null} current
   */
  track(seen, current) {
    const [across, down] = this.#extent;
    const [x, y] = [Math.max(seen.x, 0), Math.max(seen.y, 0)];
    const [width, height] = [
      Math.min(seen.x + seen.width, across) - x,
      Math.min(seen.y + seen.height, down) - y,
    ];
    this.root.hidden = width > across - 16 && height > down - 16;
    if (this.root.hidden) return;
    this.#paths.window = outline({ x, y, width, height });
    this.#paths.current = current ? outline(current) : "";
    const paths = Object.entries(this.#paths).map(([name, d]) => h(`path.map-${name}`, { d }));
    patch(this.root, h("svg", { viewBox: `0 0 ${across} ${down}`, preserveAspectRatio: "none" }, paths));
  }
}
