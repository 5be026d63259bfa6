// Runs inside a tab: asks Python for the front end, and connects it to VS Code's messages.

const editor = Reflect.get(window, "acquireVsCodeApi")();
const el = /** @type {HTMLElement} */ (document.querySelector("main"));
/** @type {(reply: object) => void} */
let receive = () => {};

window.addEventListener("message", async ({ data }) => {
  if (data.ended)
    return el.replaceChildren(Object.assign(document.createElement("p"), { textContent: data.ended }));
  if (!data.assets) return receive(data);
  const url = URL.createObjectURL(new Blob([data.assets.script], { type: "text/javascript" }));
  (await import(url)).default.render({
    el,
    panel: el.dataset.panel,
    styles: data.assets.styles,
    send: (/** @type {object} */ request) => editor.postMessage(request),
    listen: (/** @type {typeof receive} */ listener) => {
      receive = listener;
    },
  });
});
editor.postMessage({ command: "front_end" });
