// The dialog that saves or downloads the loaded or the optimized model.

import { perform } from "./blocks.js";
import { button, field } from "./controls.js";
import { h, when } from "./dom.js";
import { icon } from "./icons.js";
import { showDialog } from "./overlays.js";

/** @typedef {import("./types.js").Link} Link */

/**
 * @param {Link} link
 * @param {"loaded" | "optimized"} which
 */
export async function offerToSave(link, which) {
  const { result } = await link.run("preview_save", { which });
  if (result) showDialog(link, "save", { which, about: result.about, path: result.name });
}

/**
 * @param {Link} link
 * @param {{which: string, about: string, path: string, outcome?: {exists: boolean, message: string}}} dialog
 */
export function saveDialog(link, { which, about, path, outcome }) {
  const change = (/** @type {object} */ changes) =>
    link.state.dialog && link.set({ dialog: { ...link.state.dialog, ...changes } });
  const save = async (/** @type {boolean} */ overwrite) =>
    change({ outcome: (await link.run("save_model", { which, path, overwrite })).result });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    save(false);
  };
  const type = (/** @type {any} */ event) => change({ path: event.target.value, outcome: null });
  return {
    title: `Save the ${which} model`,
    body: [
      h(".prose", {}, about),
      h(
        "form.row",
        { onsubmit: submit },
        field("Path to save to", path, () => {}, { oninput: type }),
        button("Save", null, { type: "submit", class: "sd-primary", title: "On the kernel's machine" }),
        button([icon("download"), "Download"], () => perform(link, { command: "download_model" }, { which })),
      ),
      outcome &&
        h(
          ".card.row",
          { class: when({ bad: outcome.exists }), role: "status" },
          h(".prose.grow", {}, outcome.message),
          outcome.exists && button("Replace it", () => save(true)),
        ),
    ],
  };
}
