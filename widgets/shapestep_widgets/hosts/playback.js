// Answers the front end's commands from a recording, as the server would; see recording.py.

export const NEEDS_PYTHON = "This page is a recording, and that needs Python. Open the model in shapestep.";

/**
 * @typedef {object} Recording
 * @property {{label: string, frames: Record<string, Record<string, number>>}[]} takes one for each size
 * @property {Record<string, string[]>} values
 * @property {string} start
 */

export class Playback {
  #recording;
  #frames;
  /** The phase and the path, such as "shapes/3/12". */
  #key;
  /** @type {Record<string, number>} */
  #shown = {};
  /** @type {Record<string, string>} */
  #lastIn = {};

  /** @param {Recording} recording */
  constructor(recording) {
    this.#recording = recording;
    this.#frames = recording.takes[0].frames;
    this.#key = recording.start;
  }

  /** @param {number} index */
  chooseTake(index) {
    this.#frames = this.#recording.takes[index].frames;
    // Other sizes give other rewrites, so only a place among the shapes carries over.
    if (this.#key.startsWith("passes") || !(this.#key in this.#frames)) {
      this.#key = this.#siblings(this.#key.split("/")[0])[0] ?? Object.keys(this.#frames)[0];
    }
    this.#lastIn = {};
    return { state: this.#changes() };
  }

  /** @param {{id: string, command: string, args: any}} request */
  answer({ id, command, args }) {
    const target = this.#target(command, args);
    if (target === undefined) return { id, state: {}, error: { message: NEEDS_PYTHON } };
    if (!(target in this.#frames)) return { id, state: {}, error: { message: this.#whyNot(target) } };
    this.#key = this.#lastIn[target.split("/")[0]] = target;
    return { id, state: this.#changes() };
  }

  /** @type {(command: string, args: any) => string | undefined} */
  #target(command, args) {
    const { position, last } = this.#section("timeline");
    const level = this.#key.slice(0, this.#key.lastIndexOf("/"));
    const at = (/** @type {number} */ wanted) => `${level}/${Math.max(0, Math.min(wanted, last))}`;
    const outside = level.includes("/") ? level : this.#key;
    const inside = this.#section("timeline").has_inside ? this.#siblings(this.#key)[0] : at(position + 1);
    switch (command === "move" ? args.how : command) {
      case "hello":
      case "show_tab":
        return this.#key;
      case "forward":
        return at(position + 1);
      case "back":
        return at(position - 1);
      case "into":
        return inside ?? `${this.#key}/0`;
      case "out":
        return outside;
      case "go":
        if (args.phase) return `${args.phase}/${args.position}`;
        return args.position < 0 ? this.#siblings(level).at(-1) : this.#nearest(level, args.position);
      case "enter":
        if (args.phase === "run") return undefined;
        return this.#lastIn[args.phase] ?? this.#siblings(args.phase)[0] ?? `${args.phase}/0`;
      case "click":
        return args.box === null ? this.#key : this.#section("targets")[args.box];
    }
  }

  /** @param {string} level */
  #siblings(level) {
    return Object.keys(this.#frames).filter((key) => key.slice(0, key.lastIndexOf("/")) === level);
  }

  /** @type {(level: string, position: number) => string | undefined} */
  #nearest(level, position) {
    const siblings = this.#siblings(level);
    return siblings.find((key) => Number(key.slice(level.length + 1)) >= position) ?? siblings.at(-1);
  }

  /** @param {string} target */
  #whyNot(target) {
    return this.#siblings(target.split("/")[0]).length
      ? "This page holds only the steps around the one at which it was recorded."
      : "The model is invalid at these sizes, so no pass ran.";
  }

  /** @param {string} name */
  #section(name) {
    return JSON.parse(this.#recording.values[name][this.#frames[this.#key][name]]);
  }

  #changes() {
    const [before, after] = [this.#shown, this.#frames[this.#key]];
    this.#shown = after;
    const changed = Object.keys(after).filter((name) => before[name] !== after[name]);
    return Object.fromEntries(changed.map((name) => [name, this.#section(name)]));
  }
}
