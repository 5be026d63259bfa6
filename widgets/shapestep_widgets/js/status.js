// What the user must know of the model and the kernel: a way back, a file that has changed, a kernel that has gone.

import { button, live } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {import("./types.js").Link} Link */

/**
 * @param {Link} link
 * @param {() => unknown} save offers to save the model
 */
export const statusStrips = (link, save) =>
  live(link, ".strips", [], (/** @type {any} */ { model }) => [
    model.parent &&
      h(
        ".strip",
        {},
        h("span.grow.wrap", {}, model.origin),
        model.is_made && button("Save it…", save),
        button(`Back to ${model.parent}`, () => link.run("go_back")),
      ),
    model.changed.length > 0 &&
      h(
        ".strip.caution",
        { role: "status" },
        icon("warning"),
        h(
          "span.grow.wrap",
          {},
          `${model.changed.join(" and ")} changed on disk. You see what was read before.`,
        ),
        button("Reload at this place", () => link.run("reload"), { class: "sd-primary" }),
      ),
  ]);

/** @param {string} code */
export const codeBox = (code) =>
  h("textarea.code", {
    readonly: true,
    rows: code.split("\n").length + 1,
    value: code,
    "aria-label": "Code",
    onfocus: (/** @type {any} */ event) => event.target.select(),
  });

/** @param {string | null} code the last that the kernel sent */
export const lostKernel = (code) =>
  h(
    ".banner.lost",
    { role: "alert" },
    h("b", {}, "The kernel was restarted or has stopped, so this debugger no longer works."),
    code ? ["Run this in a cell to get back to where you were:", codeBox(code)] : "Run its cell again.",
  );
