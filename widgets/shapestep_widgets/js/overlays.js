// What lies over the panels for a while: menus, dialogs, errors and progress.

import { button, grouped, tool } from "./controls.js";
import { element, h, patch } from "./dom.js";
import { icon } from "./icons.js";
import { lostKernel } from "./status.js";

/** A button with a drop-down. One menu is open at a time, named by the state's `menu`. */
export function menu(link, name, label, props, items) {
  const isOpen = link.state.menu === name;
  const toggle = () => link.set({ menu: isOpen ? null : name });
  return h(
    ".menu",
    { key: name, class: `sd-menu-${name}`, onkeydown: (event) => isOpen && walk(event, link) },
    button(label, toggle, { class: "sd-flat", "aria-expanded": isOpen, ...props }),
    isOpen && h(".dropdown", {}, items()),
  );
}

function walk(event, link) {
  const stops = [...event.currentTarget.querySelectorAll("button, input, select")];
  const index = stops.indexOf(event.target);
  const by = event.target.matches("select, [list]") ? 0 : { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Tab" && index === (event.shiftKey ? 0 : stops.length - 1)) link.set({ menu: null });
  if (!by) return;
  stops.at((index + by) % stops.length).focus();
  event.preventDefault();
}

export const menuItem = (link, text, act) =>
  h("button.menu-item", { type: "button", onclick: () => (link.set({ menu: null }), act()) }, text);

export const showDialog = (link, name, data) => link.set({ dialog: { name, ...data }, error: null });

/** `dialogs` maps a name to a function that gives `{title, body}`. */
export function dialogLayer(link, dialogs, model) {
  const root = element(".dialog-layer");
  const close = () => link.set({ dialog: null });
  let opener = null;
  link.watch(["dialog", "completions"], ({ dialog }) => {
    const wasOpen = root.hasChildNodes();
    const { title, body } = dialog ? dialogs[dialog.name](link, dialog, model) : {};
    patch(
      root,
      dialog &&
        h(
          ".backdrop",
          { onpointerdown: (event) => event.target === event.currentTarget && close() },
          h(
            ".dialog",
            { role: "dialog", "aria-modal": true, "aria-label": title, tabindex: -1, onkeydown: keepTabInside },
            h(".dialog-title", {}, title, tool("close", "Close", close)),
            body,
          ),
        ),
    );
    if (dialog && !wasOpen) {
      opener = root.getRootNode().activeElement;
      (root.querySelector("input, textarea") ?? root.querySelector("[role=dialog]")).focus();
    }
    if (!dialog && wasOpen) opener?.focus({ preventScroll: true });
  });
  return root;
}

function keepTabInside(event) {
  if (event.key !== "Tab") return;
  const stops = [...event.currentTarget.querySelectorAll("button, input, select, textarea")];
  const index = stops.indexOf(event.target);
  stops.at(event.shiftKey ? Math.max(index, 0) - 1 : (index + 1) % stops.length).focus();
  event.preventDefault();
}

export function notices(link) {
  const root = element(".notices");
  link.watch(["error", "busy", "isLost"], ({ error, busy, isLost, code }) =>
    patch(root, isLost ? lostKernel(code) : [error && banner(link, error), busy && progress(link, busy)]),
  );
  return root;
}

const banner = (link, { message, details }) =>
  h(
    ".banner",
    { role: "alert" },
    icon("error"),
    h(
      ".prose",
      {},
      message,
      details && h("details", {}, h("summary", {}, "Traceback"), h(".code", {}, details)),
    ),
    tool("close", "Dismiss", () => link.set({ error: null }), { keys: "Esc" }),
  );

const progress = (link, { task, done, total, isSilent }) =>
  h(
    ".busy",
    { role: "status" },
    h("span.ellipsis", {}, `${task}…`),
    h("progress", {
      key: Boolean(total),
      "aria-label": task,
      title: total && `${grouped(done)} of ${grouped(total)}`,
      ...(total ? { max: 1, value: done / total } : {}),
    }),
    button("Cancel", () => link.cancel()),
    isSilent && link.state.code && button("Show as code", () => showDialog(link, "code", { code: link.state.code })),
  );
