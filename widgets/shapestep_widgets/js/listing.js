// The graph as text, beside the picture or in its place. At a rewrite it is a diff, with the rule's source.

import { button, counted, live } from "./controls.js";
import { h } from "./dom.js";

/** @type {Record<string, string>} */
const SIGNS = { same: " ", removed: "−", added: "+" };

/**
 * A node's line with its type and its op set off from the long names around them.
 * @param {string} text
 */
function emphasized(text) {
  const parts = /^(.+?: )(.+?)( = )([^\s(]+)(\(.*?)( {2}# .*)?$/.exec(text);
  if (!parts) return text;
  const [, name, type, equals, op, operands, comment] = parts;
  return [name, h("span.formula", {}, type), equals, h("b", {}, op), operands, h("span.quiet", {}, comment)];
}

/** @param {import("./types.js").Link} link */
export function listingPanel(link) {
  const select = (/** @type {any} */ { node, side }) => link.run("select_line", { node, side });
  const line = (/** @type {any} */ entry) =>
    h(
      `.line.${entry.status}`,
      { "data-node": entry.node, onclick: entry.node === null ? null : () => select(entry) },
      `${SIGNS[entry.status]} `,
      emphasized(entry.text),
    );
  const more = (/** @type {any} */ rest, /** @type {string} */ where) =>
    rest && button(`${counted(rest.count, "more line")} ${where}`, () => select(rest), { class: "sd-link" });
  const rule = (/** @type {any} */ { name, place, source }) => [
    h(".label", {}, `The rule ${name}`, place && h("span.aside", {}, ` in ${place}`)),
    h(".rule-source", {}, source),
  ];
  const draw = (/** @type {any} */ { listing }) =>
    listing && [
      more(listing.above, "above"),
      h(".lines", {}, listing.lines.map(line)),
      more(listing.below, "below"),
      listing.rule && rule(listing.rule),
    ];
  const props = { hidden: true, tabindex: 0, role: "region", "aria-label": "Listing" };
  /** @type {HTMLElement} */
  const root = live(link, ".listing", ["listing"], draw, props);

  link.watch(["listing", "inspector", "marks"], ({ listing, inspector }) => {
    root.hidden = !listing;
    if (!listing) return;
    for (const old of root.querySelectorAll("[aria-current]")) old.removeAttribute("aria-current");
    /** @type {NodeListOf<HTMLElement>} */
    const lines = root.querySelectorAll(`[data-node="${inspector?.node?.id}"]`);
    for (const current of lines) current.setAttribute("aria-current", "true");
    // Not scrollIntoView, which would scroll the notebook too.
    const top = lines[0]?.offsetTop ?? 0;
    if (top < root.scrollTop + 24 || top > root.scrollTop + root.clientHeight - 48) {
      root.scrollTop = top - root.clientHeight / 2;
    }
  });
  return root;
}
