// A picture that can be panned and zoomed.

import { clamp } from "./controls.js";
import { element, morph } from "./dom.js";
import { Minimap } from "./minimap.js";

const [LEAST, READABLE, MOST] = [0.05, 0.72, 3];
const MARGIN = 28;
const SLOP = 4; // pixels that a pointer may move during a click

/** The offset nearest to this one that wastes no room beside a picture of this length. */
const within = (offset, room, length) =>
  length <= room ? (room - length) / 2 : clamp(offset, room - length, 0);

export class Viewport {
  #host;
  #sheet = element(".sheet");
  #boxes = new Map();
  #size = [0, 0];
  #view = { x: 0, y: 0, scale: 1 };
  #whenVisible = null;
  #revealed = null; // stays in view as the panel is resized, until the user pans or zooms
  #isFitted = false; // if so, a resized panel frames the picture anew
  #reframe = () => {};
  #isZoomedByHand = false;
  #minimap = new Minimap((x, y) => this.#centreOn(x, y));
  #observer = new ResizeObserver(() => this.measure());

  /** `host` gets the pointer's `pan`, `zoom` and `click`, the last with a box's id or null for the background.
   * Its `peers` are the viewports on show, which keep to one scale. */
  constructor(host) {
    this.#host = host;
    this.root = element(".viewport", {}, this.#sheet, this.#minimap.root);
    this.root.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.root.onpointerdown = (event) => event.button === 0 && this.#drag(event);
    this.#observer.observe(this.root);
  }

  destroy() {
    this.#observer.disconnect();
  }

  /** Take note of the size now, which the observer would report only after the next picture is framed. */
  measure() {
    this.#resize({ width: this.root.clientWidth, height: this.root.clientHeight });
    return this;
  }

  get boxes() {
    return this.#boxes;
  }

  /** Show another picture. If `anchors` names boxes that both have, the first of them stays where it is. */
  show(svg, anchors) {
    const before = new Map(anchors?.concat(this.#byDistance()).map((id) => [id, this.#place(id)]));
    const next = document.createElement("template");
    next.innerHTML = svg; // Python has escaped every text in it.
    if (anchors && this.#sheet.firstChild) morph(this.#sheet.firstChild, next.content.firstChild);
    else this.#sheet.replaceChildren(next.content);
    this.#boxes = new Map(
      [...this.#sheet.querySelectorAll("[data-box]")].map((box) => [box.dataset.box, box]),
    );
    const anchor = [...before.keys()].find((id) => before.get(id) && this.#boxes.has(id));
    const drawn = [...this.#boxes].filter(([, box]) => box.classList.contains("ss-box"));
    this.#minimap.show(this.#extent(), drawn.map(([id]) => this.#place(id)));
    if (!anchor) return false;
    const [was, now, { x, y, scale }] = [before.get(anchor), this.#place(anchor), this.#view];
    const shift = was.x + was.width / 2 - now.x - now.width / 2;
    this.#move({ x: x + shift * scale, y: y + (was.y - now.y) * scale });
    return true;
  }

  get isZoomedByHand() {
    return this.#isZoomedByHand;
  }

  /** The first look at a picture: all of it, or what is around the box `start` at a size that can be read. */
  frame(start, { isWhole }) {
    this.#reframe = () => (isWhole ? this.fit() : this.#frame(this.#revealed ?? start));
    this.#revealed = null;
    this.#once(this.#reframe);
    this.#isZoomedByHand = false;
  }

  /** Whether any of a box can be seen. */
  sees(id) {
    const [place, seen] = [this.#place(id), this.#seen()];
    const overlaps = (at, size) => place[at] < seen[at] + seen[size] && seen[at] < place[at] + place[size];
    return Boolean(place) && overlaps("x", "width") && overlaps("y", "height");
  }

  /** Bring a box to the middle, unless all of it can be seen already. */
  reveal(id, { glide = true } = {}) {
    this.#once(() => {
      const place = this.#place((this.#revealed = id));
      if (!place) return;
      const scale = this.#view.scale;
      const along = (axis, offset, start, length) => {
        const [low, high, room] = [start * scale, (start + length) * scale, this.#size[axis]];
        if (offset + low >= MARGIN / 3 && offset + high <= room - MARGIN / 3) return offset;
        return within(
          Math.max((room - low - high) / 2, MARGIN / 2 - low),
          room,
          this.#extent()[axis] * scale,
        );
      };
      const [{ x, y }, isFitted] = [this.#view, this.#isFitted];
      this.#move({ x: along(0, x, place.x, place.width), y: along(1, y, place.y, place.height) }, { glide });
      this.#isFitted = isFitted;
    });
  }

  fit() {
    const [[width, height], [across, down]] = [this.#size, this.#extent()];
    const scale = clamp(Math.min(...this.#scalesToFit()), LEAST, 1);
    this.#move({ x: (width - across * scale) / 2, y: (height - down * scale) / 2, scale });
    this.#isFitted = true;
  }

  zoom(factor, [atX, atY] = this.#size.map((length) => length / 2)) {
    const { x, y, scale } = this.#view;
    [this.#revealed, this.#isZoomedByHand] = [null, true];
    const ratio = clamp(scale * factor, LEAST, MOST) / scale;
    this.#move({ x: atX - (atX - x) * ratio, y: atY - (atY - y) * ratio, scale: scale * ratio });
  }

  pan(dx, dy) {
    this.#revealed = null;
    const [[width, height], [across, down], { x, y, scale }] = [this.#size, this.#extent(), this.#view];
    this.#move({
      x: clamp(x + dx, 2 * MARGIN - across * scale, width - 2 * MARGIN),
      y: clamp(y + dy, 2 * MARGIN - down * scale, height - 2 * MARGIN),
    });
  }

  #centreOn(x, y) {
    const { scale, ...offset } = this.#view;
    this.#host.pan(this.#size[0] / 2 - x * scale - offset.x, this.#size[1] / 2 - y * scale - offset.y);
  }

  /** The scales at which the pictures of all peers fit across, and down. */
  #scalesToFit() {
    const peers = this.#host.peers().filter((peer) => peer === this || peer.#size[0]);
    return [0, 1].map((axis) => Math.min(...peers.map((peer) => peer.#size[axis] / peer.#extent()[axis])));
  }

  /** The part of the picture that is in view. */
  #seen() {
    const { x, y, scale } = this.#view;
    return { x: -x / scale, y: -y / scale, width: this.#size[0] / scale, height: this.#size[1] / scale };
  }

  #frame(start) {
    const [[width, height], [across, down]] = [this.#size, this.#extent()];
    const scales = this.#scalesToFit();
    if (Math.min(...scales) >= READABLE) return this.fit();
    const scale = clamp(scales[0], width < 400 ? READABLE : 0.85, 0.9);
    const first = this.#place(start) ?? { x: 0, y: 0, width: 0 };
    const x = within(width / 2 - (first.x + first.width / 2) * scale, width, across * scale);
    this.#move({ x, y: within(height / 2.5 - first.y * scale, height, down * scale), scale });
  }

  /** A notebook may draw a widget before it has a size, and then framing has to wait. */
  #once(action) {
    const earlier = this.#whenVisible;
    if (this.#size[0]) action();
    else this.#whenVisible = () => (earlier?.(), action());
  }

  #resize({ width, height }) {
    if (!width || !height || String([width, height]) === String(this.#size)) return;
    const [before] = this.#size;
    this.#size = [width, height];
    if (before && this.#isFitted) this.#host.peers().forEach((peer) => peer.#reframe());
    else if (before) this.#move({ x: this.#view.x + (width - before) / 2 });
    if (before) this.reveal(this.#revealed, { glide: false });
    this.#whenVisible?.();
    this.#whenVisible = null;
  }

  #extent() {
    const svg = this.#sheet.firstElementChild;
    return ["width", "height"].map((name) => Number(svg?.getAttribute(name) ?? 1));
  }

  /** Where a box is in the picture. Reading attributes costs no layout. */
  #place(id) {
    const box = this.#boxes.get(id);
    if (!box) return null;
    const [own, outer] = [box, box.parentNode].map((group) => group.transform.baseVal.getItem(0).matrix);
    const { width, height } = box.querySelector(".ss-body, .ss-area");
    return {
      x: own.e + outer.e,
      y: own.f + outer.f,
      width: width.baseVal.value,
      height: height.baseVal.value,
    };
  }

  /** The boxes, from the one nearest to the middle of the view. */
  #byDistance() {
    const { x, y, scale } = this.#view;
    const distance = (place) =>
      Math.hypot(x + place.x * scale - this.#size[0] / 2, y + place.y * scale - this.#size[1] / 2);
    const pairs = [...this.#boxes.keys()].map((id) => [distance(this.#place(id)), id]);
    return pairs.sort(([a], [b]) => a - b).map(([, id]) => id);
  }

  #move(changes, { glide = false } = {}) {
    const { x, y, scale } = Object.assign(this.#view, changes);
    this.#sheet.classList.toggle("sd-gliding", glide);
    this.#sheet.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
    this.#isFitted = false;
    this.#minimap.track(this.#seen(), this.#place(this.#revealed));
  }

  #wheel(event) {
    const isZoom = event.ctrlKey || event.metaKey;
    // Until the debugger is clicked, the wheel belongs to the notebook.
    if (!isZoom && !this.root.closest(".sd-root").matches(":focus-within")) return;
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    const { left, top } = this.root.getBoundingClientRect();
    if (isZoom)
      this.#host.zoom(Math.exp(-clamp(event.deltaY * unit, -30, 30) / 150), [
        event.clientX - left,
        event.clientY - top,
      ]);
    else this.#host.pan(-event.deltaX * unit, -event.deltaY * unit);
  }

  #drag(down) {
    // A frame folds by its title, so that the space inside it is background.
    const box = down.target.closest(".ss-box, .ss-frame > .ss-title")?.closest("[data-box]");
    let last = down;
    this.root.setPointerCapture(down.pointerId);
    this.root.onpointermove = (event) => {
      if (last === down && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) < SLOP)
        return;
      this.#host.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    };
    this.root.onpointerup = () => last === down && this.#host.click(box?.dataset.box ?? null);
    this.root.onlostpointercapture = () => (this.root.onpointermove = this.root.onpointerup = null);
  }
}
