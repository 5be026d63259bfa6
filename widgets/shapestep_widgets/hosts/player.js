// The front end on a recorded page: a switch between the recorded sizes, above the usual debugger.

import { NEEDS_PYTHON, Playback } from "./playback.js";
import { render as renderDebugger } from "./standalone.js";

const LABELS = [
  "Timeline",
  "To the start",
  "To the end",
  "Step back",
  "Step forward",
  "Step into the subgraph",
  "Step out",
  "Keys",
  "Full screen",
];
const CONTROLS = "button, input, select, [role=slider], [role=tab]";
const WORKING = [
  ...LABELS.map((label) => `[aria-label="${label}"]`),
  ".sd-phases > button:not(:last-child)",
  ":is(.sd-zoom, [role=dialog], [role=alert]) *",
].join();

const STYLES = `
  body { display: flex; flex-direction: column; height: 100vh; margin: 0; color-scheme: light dark;
    --jp-layout-color0: Canvas; --jp-ui-font-color0: CanvasText; background: Canvas; color: CanvasText; }
  header { display: flex; flex-wrap: wrap; gap: 4px 16px; align-items: center; padding: 6px 12px;
    font: 12px system-ui, sans-serif; border-bottom: 1px solid #8884; }
  main { flex: 1; min-height: 0; }
  .sd-root [data-needs-python] { opacity: 0.55; cursor: not-allowed; }`;

/** @param {{el: HTMLElement, styles: string, recording: import("./playback.js").Recording}} page */
export function render({ el, styles, recording }) {
  const playback = new Playback(recording);
  /** @type {(reply: object) => void} */
  let reply = () => {};

  const sizes = document.createElement("select");
  sizes.append(...recording.takes.map(({ label }) => new Option(label)));
  sizes.onchange = () => reply(playback.chooseTake(sizes.selectedIndex));
  const [header, label, main] = ["header", "label", "main"].map((tag) => document.createElement(tag));
  label.append("Recorded sizes ", sizes);
  header.append(
    label,
    "A recording from shapestep. Step through Shapes and Passes; what is greyed needs Python.",
  );
  el.replaceChildren(header, main);

  disableWhatNeedsPython(main, () => reply({ error: { message: NEEDS_PYTHON } }));
  return renderDebugger({
    el: main,
    styles: styles + STYLES,
    send: (request) => request.id && queueMicrotask(() => reply(playback.answer(request))),
    listen: (receive) => {
      reply = receive;
    },
  });
}

/**
 * Whatever is not known to work is greyed, so a new control of the debugger's never seems to work here.
 * @type {(root: HTMLElement, explain: () => void) => void}
 */
function disableWhatNeedsPython(root, explain) {
  const observer = new MutationObserver(() => {
    for (const control of root.querySelectorAll(`:is(${CONTROLS}):not(${WORKING}, [data-needs-python])`)) {
      control.setAttribute("data-needs-python", "");
      control.setAttribute("aria-disabled", "true");
      control.setAttribute("title", NEEDS_PYTHON);
      control.toggleAttribute("readonly", true);
    }
    observer.takeRecords();
  });
  observer.observe(root, { childList: true, attributes: true, subtree: true });
  for (const type of ["pointerdown", "mousedown", "click"]) {
    const refuse = (/** @type {Event} */ event) => {
      if (!(event.target instanceof Element && event.target.closest("[data-needs-python]"))) return;
      event.preventDefault();
      event.stopPropagation();
      explain();
    };
    root.addEventListener(type, refuse, { capture: true });
  }
}
