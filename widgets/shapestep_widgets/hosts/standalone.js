// The front end outside a notebook. It fills `el`, and talks through whatever its host provides.

import { render as renderPanel } from "../js/main.js";

const FILL =
  ".sd-standalone > .sd-root { height: 100%; margin: 0; border: 0; border-radius: 0; resize: none; }";

/**
 * @typedef {object} Host
 * @property {HTMLElement} el
 * @property {string} styles
 * @property {(request: any) => unknown} send
 * @property {(receive: (reply: any) => void) => void} listen
 * @property {string} [panel] the whole debugger by default
 * @property {(code: string) => unknown} [openNotebook]
 */

/** @param {Host} host */
export function render({ el, styles, send, listen, panel = "debugger", openNotebook }) {
  /** @type {Set<(reply: object) => void>} */
  const receivers = new Set();
  listen((reply) => {
    for (const receive of receivers) receive(reply);
  });
  /** @type {Record<string, unknown>} */
  const traits = { _panel: panel, _open_notebook: openNotebook };
  // As much of a widget's model as the front end uses.
  const model = {
    get: (/** @type {string} */ name) => traits[name],
    send,
    /** @type {(event: string, receive: (reply: object) => void) => unknown} */
    on: (event, receive) => event === "msg:custom" && receivers.add(receive),
    /** @type {(event: string, receive: (reply: object) => void) => unknown} */
    off: (_, receive) => receivers.delete(receive),
  };
  el.classList.add("sd-standalone");
  el.replaceChildren(Object.assign(document.createElement("style"), { textContent: `${styles}\n${FILL}` }));
  return renderPanel({ model, el });
}
