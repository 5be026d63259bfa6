// A table that sorts by any column and filters by any words. The order and the filter stay in the browser.

import { button, counted, grouped } from "./controls.js";
import { h, when } from "./dom.js";

const PAGE = 100;

/** @typedef {string | number | [string, number] | null} Cell */

/** @param {Cell} cell */
const textOf = (cell) =>
  Array.isArray(cell) ? cell[0] : typeof cell === "number" ? grouped(cell) : (cell ?? "");

/** @param {Cell} cell */
const keyOf = (cell) => (Array.isArray(cell) ? cell[1] : cell);

const collator = new Intl.Collator("en", { numeric: true });

/**
 * Empty cells come last either way, and numbers before words.
 * @param {string | number | null} a
 * @param {string | number | null} b
 * @param {number} direction
 */
function compare(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a !== typeof b) return typeof a === "number" ? -1 : 1;
  return direction * (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b)));
}

/**
 * @param {import("./types.js").Link} link
 * @param {{label: string, headings: string[], rows: Cell[][], actions: any[], chosen: number | null}} block
 * @param {(action: any) => unknown} perform
 */
export function table(link, { label, headings, rows, actions, chosen }, perform) {
  const view = { filter: "", column: -1, direction: 1, shown: PAGE, ...link.state.tables?.[label] };
  const change = (/** @type {object} */ changes) =>
    link.set({ tables: { ...link.state.tables, [label]: { ...view, ...changes } } });
  /** @type {string[]} */
  const words = view.filter.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (/** @type {number} */ index) => {
    const text = rows[index].map(textOf).join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const order = words.length ? [...rows.keys()].filter(matches) : [...rows.keys()];
  if (headings[view.column] !== undefined) {
    order.sort((a, b) => compare(keyOf(rows[a][view.column]), keyOf(rows[b][view.column]), view.direction));
  }
  const isNumeric = headings.map((_, column) => rows.some((row) => typeof keyOf(row[column]) === "number"));

  const head = headings.map((heading, column) => {
    const isSorted = column === view.column;
    const direction = isSorted ? -view.direction : isNumeric[column] ? -1 : 1;
    return h(
      "th",
      {
        class: when({ number: isNumeric[column] }),
        "aria-sort": isSorted ? (view.direction > 0 ? "ascending" : "descending") : null,
      },
      h("button.sort", { type: "button", onclick: () => change({ column, direction }) }, heading),
    );
  });
  const body = order.slice(0, view.shown).map((index) =>
    h(
      "tr",
      actions[index]
        ? {
            class: "sd-clickable",
            "aria-current": index === chosen ? "true" : null,
            onclick: () => perform(actions[index]),
          }
        : {},
      rows[index].map((cell, column) =>
        h(
          "td",
          { class: when({ number: isNumeric[column] }), title: textOf(cell) },
          actions[index] && !column ? h("button.cell", { type: "button" }, textOf(cell)) : textOf(cell),
        ),
      ),
    ),
  );
  return h(
    ".table",
    { key: label },
    rows.length > 8 &&
      h(
        ".row",
        {},
        h("input.field", {
          value: view.filter,
          placeholder: "Filter",
          "aria-label": `Filter ${label}`,
          oninput: (/** @type {any} */ event) => change({ filter: event.target.value, shown: PAGE }),
        }),
        h("span.quiet", {}, words.length > 0 && `${grouped(order.length)} of `, counted(rows.length, "row")),
      ),
    h(
      "table",
      { "aria-label": label },
      h("thead", { "data-list": "" }, h("tr", {}, head)),
      h("tbody", { "data-list": "" }, body),
    ),
    order.length > view.shown &&
      button(`Show more of the ${grouped(order.length)}`, () => change({ shown: 2 * view.shown })),
  );
}
