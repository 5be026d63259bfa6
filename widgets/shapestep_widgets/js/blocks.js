// Draws the tabs and cards that Python puts together. See blocks.py.

import { button, choice, download, field, paragraphs, pickFile } from "./controls.js";
import { h, when } from "./dom.js";
import { showDialog } from "./overlays.js";
import { table } from "./table.js";

/** @typedef {import("./types.js").Link} Link */

/**
 * Run a command, and save the file that it may answer with.
 * @param {Link} link
 * @param {{command: string, args?: object}} action
 * @param {object} [more]
 */
export async function perform(link, { command, args }, more) {
  const reply = await link.run(command, { ...args, ...more });
  const file = reply.result?.download;
  if (file) download(file.name, new Blob([Uint8Array.from(atob(file.base64), (char) => char.charCodeAt(0))]));
  return reply;
}

/**
 * @param {Link} link
 * @param {any[]} list
 * @returns {unknown[]}
 */
export const blocks = (link, list) => list.map((block) => block && KINDS[block.kind](link, block));

/**
 * @param {Link} link
 * @param {any} block
 * @returns {(value: unknown) => unknown}
 */
const setter = (link, block) => (value) => perform(link, block, { value });

/** @type {Record<string, (link: Link, block: any) => unknown>} */
const KINDS = {
  text: (_, { text, tone }) =>
    tone === "code" ? h(".code", {}, text) : h(`.text.${tone}`, {}, paragraphs(text)),
  row: (link, block) => h(".row.blocks-row", {}, blocks(link, block.blocks)),
  columns: (link, { columns }) =>
    h(
      ".columns",
      {},
      columns.map((/** @type {any[]} */ column) => h(".blocks", {}, blocks(link, column))),
    ),
  card: (link, block) =>
    h(".card.blocks", { class: when({ bad: block.is_bad }), role: "status" }, blocks(link, block.blocks)),
  button: (link, block) =>
    button(block.label, () => perform(link, block), {
      class: when({ primary: block.primary }),
      title: block.about || null,
    }),
  field: (link, block) =>
    h(
      "label.row",
      { key: block.label },
      h("span.quiet", {}, block.label),
      field(block.label, block.value, setter(link, block), { placeholder: block.hint }),
    ),
  choice: (link, block) =>
    h(
      "label.row",
      { key: block.label },
      h("span.quiet", {}, block.label),
      choice(block.label, block.options, block.value, setter(link, block)),
    ),
  checkbox: (link, block) =>
    h(
      "label.row",
      { key: block.label },
      h("input", {
        type: "checkbox",
        checked: block.value,
        onchange: async (/** @type {any} */ { target }) => {
          await setter(link, block)(!block.value);
          // What a tick brings up may lie below the end of the panel.
          if (!block.value) target.closest(".sd-cards")?.scrollIntoView({ block: "nearest" });
        },
      }),
      block.label,
    ),
  upload: (link, { label, accept, command, args }) =>
    button(label, () => pickFile(accept, (/** @type {File} */ file) => link.upload(file, command, args))),
  dialog: (link, { label, dialog }) => button(label, () => showDialog(link, dialog)),
  picture: (_, { label, svg }) => h(".figure", { role: "img", "aria-label": label, markup: svg }),
  table: (link, block) => table(link, block, (action) => perform(link, action)),
};
