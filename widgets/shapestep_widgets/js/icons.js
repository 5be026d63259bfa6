// Line icons on a grid of 16, drawn in the colour of the text.

import { h } from "./dom.js";

const DOT = "M8 12.6a.9.9 0 1 0 .01 0";
const PATHS = {
  first: "M4 3.5v9M12 3.5 7.5 8l4.5 4.5",
  back: "M10 3.5 5.5 8l4.5 4.5",
  forward: "M6 3.5 10.5 8 6 12.5",
  last: "M12 3.5v9M4 3.5 8.5 8 4 12.5",
  into: `M8 2v7.5M5 6.5l3 3 3-3${DOT}`,
  out: `M8 9.5V2M5 5l3-3 3 3${DOT}`,
  over: `M2.5 9a5.6 5.6 0 0 1 10.7-1.5M13.8 4v3.8H10${DOT}`,
  resume: "M4.5 3v10l8-5z",
  reverse: "M11.5 3v10l-8-5z",
  search: "M7 2.5a4.5 4.5 0 1 0 .01 0M10.3 10.3 14 14",
  down: "m4.5 6.5 3.5 3.5 3.5-3.5",
  up: "m4.5 9.5 3.5-3.5 3.5 3.5",
  close: "m4 4 8 8M12 4l-8 8",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  follow: "M8 4a4 4 0 1 0 .01 0M8 1.5V5M8 11v3.5M1.5 8H5M11 8h3.5",
  fold: "M2.5 8h11M5.5 2.5 8 5l2.5-2.5M5.5 13.5 8 11l2.5 2.5",
  arithmetic: "M12 5V3H4l4.5 5L4 13h8v-2",
  sidebar: "M2 3h12v10H2zM6 3v10",
  inspector: "M2 3h12v10H2zM10 3v10",
  download: "M8 2.5v8M5 7.5l3 3 3-3M3 13.5h10",
  upload: "M8 10.5v-8M5 5.5l3-3 3 3M3 13.5h10",
  stop: "M8 4a4 4 0 1 0 .01 0z",
  pin: "M6 2.5h4M6.5 2.5v4L4 9.5h8l-2.5-3v-4M8 9.5V14",
  expand: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  keys: "M1.5 4h13v8h-13zM4 6.5h.01M6.7 6.5h.01M9.3 6.5h.01M12 6.5h.01M5 9.5h6",
  error: "M8 2a6 6 0 1 0 .01 0M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
  warning: "M8 2.3 14.3 13.3H1.7zM8 6.5v3M8 11.4h.01",
  note: "M8 2a6 6 0 1 0 .01 0M8 7.5V11M8 5.2h.01",
  check: "m3 8.5 3.3 3.3L13 5",
};

export const icon = (name) =>
  h(
    "svg.icon",
    { class: `sd-icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
