// The inputs panel: symbols with their sliders, what the model requires, and the input tensors.

import { blocks } from "./blocks.js";
import { button, clamp, field, grouped, live, pickFile, segments, slider, tool } from "./controls.js";
import { h, when } from "./dom.js";
import { icon } from "./icons.js";

const FEW_INPUTS = 3;
const LONG_NAME = 15; // characters that fit beside a field

export const inputsPanel = (link) =>
  live(
    link,
    "section.inputs",
    ["inputs", "tables"],
    ({ inputs }) => [
      h(
        ".heading.bar",
        {},
        "Inputs",
        inputs.is_overridden &&
          button("Reset", () => link.run("reset_inputs"), {
            class: "sd-link",
            title: "Back to the file's shapes",
          }),
      ),
      h(
        ".padded",
        {},
        inputs.phase === "run" && modelSwitch(link, inputs.runs_optimized),
        ties(link, inputs.ties),
        inputs.inputs.filter((input) => input.is_flag).map((input) => flagRow(link, input)),
        inputs.symbols.map((symbol) => symbolRow(link, symbol, inputs.run_sizes[symbol.name])),
        !inputs.symbols.length &&
          h(".quiet", {}, "Every size is fixed. Type a name into a shape to make that dim symbolic."),
        inputs.notices.map((notice) => feedNotice(link, notice)),
        requirements(link, inputs.requires),
        h(
          "details.fold.data",
          { open: inputs.inputs.length <= FEW_INPUTS },
          h("summary", {}, "Shapes and data"),
          h("", { "data-list": "" }, inputs.inputs.map((input) => inputRow(link, input))),
        ),
        inputs.symbols.length > 0 && assumptions(link, inputs.assumptions),
        inputs.cards.some(Boolean) && h(".blocks.cards", {}, blocks(link, inputs.cards)),
      ),
    ],
    { "aria-label": "Inputs" },
  );

const modelSwitch = (link, isOptimized) =>
  segments("Model to run", { loaded: "Loaded", optimized: "Optimized" }, isOptimized ? "optimized" : "loaded", (which) =>
    link.run("run_optimized", { on: which === "optimized" }),
  );

function flagRow(link, { name, label, contents }) {
  const set = (text) => link.run("set_contents", { name, text });
  const isOn = contents.includes("true");
  return h(
    ".row.flag",
    { key: name },
    h("b.mono.ellipsis.grow", { title: label }, label),
    h("span.quiet", {}, !contents ? "either" : isOn ? "on" : "off"),
    h("input.switch", {
      type: "checkbox",
      role: "switch",
      "aria-label": label,
      checked: isOn,
      indeterminate: !contents,
      onchange: () => set(String(!isOn)),
    }),
    tool("close", `Leave ${label} open`, () => set(""), { class: when({ unseen: !contents }) }),
  );
}

const feedNotice = (link, { name, text }) =>
  h(
    ".card.caution.feed-notice",
    { key: name, role: "status" },
    h(".prose", {}, text),
    h(".actions", {}, button("Go back to its size", () => link.run("fit_feed", { name }))),
  );

function symbolRow(link, symbol, runSize) {
  const { name, text, size, rate, stops } = symbol;
  const set = (value) => link.latest("set_sizes", { dims: { [name]: value } });
  const commit = (value) => link.run("set_sizes", { dims: { [name]: value } });
  const isBad = symbol.is_valid === false;
  return h(
    ".symbol",
    { key: name, class: when({ long: name.length > LONG_NAME }) },
    h(
      ".row",
      {},
      h("b.mono.ellipsis", { title: name }, name),
      field(name, text, (typed) => commit(typed || null), {
        class: when({ mono: true, bad: isBad }),
        placeholder: Number.isInteger(runSize) ? `runs at ${runSize}` : "symbolic",
        title: "A number, a formula or a new name. Empty leaves it symbolic.",
        "aria-invalid": isBad,
      }),
      tool("close", `Make ${name} symbolic`, () => commit(null), { class: when({ unseen: !text }), tabindex: -1 }),
    ),
    stops?.length > 0 && sizeSlider(symbol, set),
    stops && h(".hint", { class: when({ bad: isBad }) }, isBad && icon("error"), validText(symbol)),
    stops && rate && seconds(link, symbol, commit),
  );
}

const validText = ({ valid, is_valid }) =>
  valid === "none" ? "No size works" : `${is_valid ? "Works at" : "Works only at"} ${valid}`;

function sizeSlider({ name, size, stops, cell, end, is_valid }, set) {
  const nearest = (target) => stops.reduce((a, b) => (Math.abs(b - target) < Math.abs(a - target) ? b : a));
  function step(by) {
    const above = stops.filter((stop) => stop <= (size ?? 0)).length;
    const below = stops.filter((stop) => stop < (size ?? 0)).length;
    set(stops[clamp(by > 0 ? above + by - 1 : below + by, 0, stops.length - 1)]);
  }
  const runs = [];
  for (const stop of stops) {
    const last = runs.at(-1);
    if (last && Math.floor(stop / cell) === Math.floor(last[1] / cell) + 1) last[1] = stop;
    else runs.push([stop, stop]);
  }
  const track = runs.map(([from, to]) =>
    h(".valid", { style: `left: ${(100 * from) / end}%; width: ${(100 * (to - from)) / end}%` }),
  );
  return slider({
    label: `Size of ${name}`,
    value: size,
    end,
    pick: (at) => set(nearest(at)),
    step,
    track,
    isBad: !is_valid,
  });
}

function seconds(link, { name, size, rate }, commit) {
  function setSeconds(text) {
    const samples = Math.round(Number(text.replace(/\s*s$/, "").replace(",", ".")) * rate);
    if (Number.isFinite(samples)) return commit(text ? samples : null);
    const error = { message: `${text} is no number of seconds. Type one as in 1.5.` };
    link.set({ error });
    return { error };
  }
  const setRate = (text) => link.run("set_sample_rate", { rate: Number(text.replace(/[,_ ]/g, "")) });
  return h(
    ".row.audio",
    {},
    field(`Seconds of ${name}`, size === null ? "" : String(+(size / rate).toFixed(3)), setSeconds, {
      placeholder: "–",
    }),
    "s at",
    field("Sample rate", grouped(rate), setRate),
    "Hz",
  );
}

function ties(link, offered) {
  if (!offered.length) return null;
  const tie = () =>
    link.run("set_sizes", { dims: Object.fromEntries(offered.map((one) => [one.name, one.formula])) });
  return h(
    ".card.offer",
    {},
    h(".label", {}, "Probably equal"),
    offered.map(({ name, formula }) => h(".mono.wrap", {}, `${name} = ${formula}`)),
    h(".actions", {}, button("Tie them", tie)),
  );
}

const requirements = (link, requires) =>
  requires.length > 0 &&
  h(
    "details.fold.requires",
    { key: "requires", open: true, "data-list": "" },
    h("summary", {}, "The model needs"),
    requires.map(({ text, why, node }) =>
      h(
        "button.entry.mono",
        { type: "button", title: why, onclick: () => node !== null && link.run("reveal", { node }) },
        text,
      ),
    ),
  );

function inputRow(link, { name, label, dtype, shape, contents, is_flag, fed, note }) {
  const feed = () => pickFile(".wav,.npy,.npz,.pb", (file) => link.upload(file, "feed", { name }));
  return h(
    ".input",
    { key: name },
    h(".row", {}, h("span.ellipsis", { title: label }, label), h("span.quiet", {}, dtype)),
    h(
      ".row",
      {},
      field(`Shape of ${label}`, shape, (text) => link.run("set_shape", { name, text }), {
        class: "sd-mono",
        placeholder: "unknown rank",
        title: shape,
      }),
      tool("upload", `Feed ${label} from a WAV or .npy file`, feed),
    ),
    contents !== null &&
      !is_flag &&
      field(`Contents of ${label}`, contents, (text) => link.run("set_contents", { name, text }), {
        class: "sd-mono",
        placeholder: "contents, if known",
      }),
    fed &&
      h(
        ".row.quiet",
        {},
        h("span.ellipsis", { title: fed }, `Fed from ${fed}`),
        tool("close", "Back to generated inputs", () => link.run("unfeed")),
      ),
    note && h(".hint", {}, note),
  );
}

function assumptions(link, stated) {
  async function add(text, input) {
    const reply = text ? await link.run("assume", { text }) : {};
    if (!reply.error) input.value = "";
    return reply;
  }
  return h(
    "details.fold.assumptions",
    { key: "assumptions", open: stated.length > 0 },
    h("summary", {}, "Assumptions"),
    stated.map((text, index) =>
      h(
        ".row",
        {},
        h("span.mono.wrap.grow", {}, text),
        tool("close", `Drop ${text}`, () => link.run("drop_assumption", { index })),
      ),
    ),
    field("Add an assumption", "", add, { class: "sd-mono", placeholder: "such as n % 32 == 0" }),
  );
}
