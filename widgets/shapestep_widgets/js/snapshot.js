// The static picture below the widget is for the saved notebook. This keeps it hidden, and up to date.
//
// The kernel can update that output only until the page is reloaded, and never in time for a save that follows
// a step. So where the notebook's document is within reach, as in JupyterLab, we write the screen into it.

import { element } from "./dom.js";

const SETTLED = 2000; // milliseconds without a change

/**
 * @param {import("./types.js").Link} link
 * @param {any} model
 * @param {HTMLElement} el
 */
export function keepSnapshot(link, model, el) {
  const name = model.get("_snapshot_class");
  if (!name) return;
  const notebook = model.widget_manager?.context;
  let [timer, isFirst, isStale] = [0, true, false];

  function update() {
    if (!isStale) return;
    isStale = false;
    const hasWritten = notebook && link.state.overview && write(notebook, name, link.state, el);
    if (!hasWritten) link.tell("update_snapshot");
  }

  link.watch(["model", "overview", "place", "picture", "marks"], () => {
    isStale = true;
    clearTimeout(timer);
    if (isFirst) el.append(element("style", {}, `.${name} { display: none; }`));
    else timer = window.setTimeout(update, SETTLED);
    isFirst = false;
  });
  const onSave = (/** @type {unknown} */ _, /** @type {string} */ stage) => stage === "started" && update();
  notebook?.saveState?.connect(onSave);
  link.onClose(() => {
    clearTimeout(timer);
    notebook?.saveState?.disconnect(onSave);
  });
}

/**
 * Replace the output that has this class, and say whether there was one.
 * @param {any} notebook
 * @param {string} name
 * @param {any} state
 * @param {HTMLElement} el
 */
function write(notebook, name, state, el) {
  for (const { outputs } of notebook.model?.cells ?? []) {
    for (let index = 0; index < (outputs?.length ?? 0); index++) {
      const old = outputs.get(index).data["text/html"];
      if (typeof old !== "string" || !old.slice(0, 200).includes(name)) continue;
      const output = outputs.get(index).toJSON();
      const opening = old.slice(0, old.indexOf(">") + 1);
      const markup = `${opening}${state.overview}${pictures(state, el)}</div>`;
      outputs.set(index, { ...output, data: { ...output.data, "text/html": markup } });
      return true;
    }
  }
  return false;
}

/**
 * @param {any} state
 * @param {HTMLElement} el
 */
function pictures({ picture, place, picture_style }, el) {
  if (!picture) return "";
  const shown = [...el.querySelectorAll(".sd-sheet > svg")].slice(0, picture.svgs.length);
  const images = shown.map((svg) => {
    const copy = /** @type {Element} */ (svg.cloneNode(true));
    for (const mark of copy.querySelectorAll(".sd-stop-dot, .sd-amount")) mark.remove();
    copy.prepend(document.createElementNS(copy.namespaceURI, "style"));
    copy.children[0].textContent = picture_style;
    const bytes = new TextEncoder().encode(new XMLSerializer().serializeToString(copy));
    const src = `data:image/svg+xml;base64,${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
    return element(
      "div",
      { style: "max-height:560px;overflow:auto" },
      element("img", { alt: "The graph", src }),
    );
  });
  return [element("p", {}, place), ...images].map((part) => part.outerHTML).join("");
}
