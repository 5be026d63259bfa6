// The front end as a notebook's widget. Where the kernel cannot speak unasked, the page asks; see outbox.py.

import { render as renderPanel } from "../js/main.js";

const [WHILE_BUSY, WHILE_IDLE] = [20, 1000]; // milliseconds between polls

/** @param {{model: any, el: HTMLElement}} widget */
export function render({ model, el }) {
  const stopPolling = model.get("_is_polled") ? poll(model) : null;
  const unmount = renderPanel({ model, el });
  return () => {
    stopPolling?.();
    unmount();
  };
}

/**
 * Each flush of the outbox schedules the one next poll, so none pile up behind a running cell.
 * @param {any} model
 */
function poll(model) {
  let timer = 0;
  /** @param {{flushed?: {is_busy: boolean}}} message */
  const schedule = ({ flushed }) => {
    if (!flushed) return;
    clearTimeout(timer);
    timer = window.setTimeout(
      () => model.send({ command: "poll" }),
      flushed.is_busy ? WHILE_BUSY : WHILE_IDLE,
    );
  };
  model.on("msg:custom", schedule);
  return () => {
    clearTimeout(timer);
    model.off("msg:custom", schedule);
  };
}
