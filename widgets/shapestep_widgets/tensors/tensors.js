// The Tensors viewer: statistics and a histogram beside one slice as a heatmap, a table or a waveform.

import { colourScale, shareOf } from "./colours.js";

export function mountTensor(el, host) {
  const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  let data = null;
  let redraw = () => {};
  let rate = null; // the user's, which wins over the one Python suggests
  let player = null; // an AudioContext, from the click on Play until the sound ends
  let awaitsSound = false;

  const make = (tag, properties = {}, ...children) => {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  };
  const part = (name, ...children) => make("div", { className: `ss-tensor-${name}` }, ...children);
  const grouped = (count) => count.toLocaleString("en-US");
  const brief = (number) => String(Math.abs(number) < 1e9 ? number : number.toExponential(2));
  const clamp = (number, last) => Math.max(0, Math.min(number, last));
  const ask = (changes) => host.request({ ...data.request, ...changes });
  // Controls are rebuilt on every update, and `name` is how the focus finds its way back.
  const button = (name, onclick, more = {}) => make("button", { type: "button", name, onclick, ...more }, name);

  const readout = make("output", { className: "ss-tensor-readout" });
  const [summary, bar, stage] = [part("summary"), part("bar"), part("stage")];
  const root = make("div", { className: "ss-tensor" }, summary, part("slice", bar, stage, readout));

  function update(next) {
    const focused = root.contains(root.getRootNode().activeElement) && root.getRootNode().activeElement.name;
    if (player && !sameSlice(next)) stop();
    data = next;
    redraw = () => {};
    stage.replaceChildren(); // First, because a chart that loses the focus writes to the readout.
    readout.textContent = "";
    summary.replaceChildren(...statistics(), ...(data.histogram ? [histogram(data.histogram)] : []));
    bar.replaceChildren(...controls());
    const view = { heatmap, table, waveform }[data.request.view];
    stage.append(...(view ? view(data[data.request.view]) : [part("empty", "It holds no elements.")]));
    redraw();
    if (focused) [...root.querySelectorAll("*")].find((node) => node.name === focused)?.focus();
    if (data.sound && awaitsSound) play(data.sound);
  }

  const sameSlice = (next) => JSON.stringify(next.request) === JSON.stringify(data.request);

  function* statistics() {
    yield make("div", { className: "ss-tensor-name", title: data.request.name }, data.title);
    yield make("div", { className: "ss-tensor-origin", title: data.origin }, data.origin);
    yield make("div", { className: "ss-tensor-type", title: data.type }, data.type);
    const rows = data.statistics.flatMap(([name, text]) => {
      const isBad = data.nonfinite.includes(name);
      const className = isBad ? "ss-tensor-bad" : "";
      return [make("dt", { className }, isBad ? `⚠ ${name}` : name), make("dd", { className, title: text }, text)];
    });
    yield make("dl", {}, ...rows);
    for (const note of data.notes) yield part("note", note);
  }

  function histogram({ counts, labels, ends }) {
    const most = Math.max(...counts);
    const bars = counts.map((count, bin) => {
      const column = make("div", { title: `${labels[bin]}: ${grouped(count)}` }, make("i"));
      column.firstChild.style.height = count ? `max(2px, ${(100 * count) / most}%)` : "0";
      return column;
    });
    const ariaLabel = `Histogram from ${ends[0]} to ${ends[1]}, highest at ${labels[counts.indexOf(most)]}`;
    const picture = make("div", { className: "ss-tensor-bars", role: "img", ariaLabel }, ...bars);
    return part("histogram", picture, part("ends", ...ends.map((end) => make("span", {}, end))));
  }

  // Controls

  function switcher(names, chosen, choose) {
    return part("switch", ...names.map((name) => button(name, () => choose(name), { ariaPressed: name === chosen })));
  }

  function counter(name, value, size, choose) {
    const input = make("input", { type: "number", name, ariaLabel: name, min: 0, max: size - 1, value });
    input.onchange = () => choose(input.valueAsNumber || 0);
    input.style.width = `calc(${String(size).length}ch + 28px)`;
    return input;
  }

  function* controls() {
    const { view, raw, item } = data.request;
    if (data.views.length > 1) yield switcher(data.views, view, (name) => ask({ view: name, chosen: name, ...axesFor(name) }));
    if (raw !== undefined) yield switcher(["real", "raw"], raw ? "raw" : "real", (name) => ask({ raw: name === "raw" }));
    if (data.items) yield make("label", {}, "item", counter("item", item, data.items, (at) => ask({ item: at })));
    if (view && data.shape.length) yield part("axes", ...data.shape.map(axisControl));
    if (data.playable) yield* soundControls();
  }

  // A waveform runs along one axis, so the choice of two does not carry over, either way.
  const axesFor = (view) => ([view, data.request.view].includes("waveform") ? { rows: null, columns: null } : {});

  function axisControl(size, axis) {
    const { view, rows, columns, index } = data.request;
    const role = axis === rows ? "rows" : axis === columns ? "columns" : "fixed";
    const roles = { fixed: "at", rows: "↓ rows", columns: view === "waveform" ? "→ along" : "→ cols" };
    // An axis stops being shown when another takes its place.
    const offered = Object.keys(roles).filter((each) => each === role || (each !== "fixed" && data.request[each] !== null));
    const options = offered.map((value) => make("option", { value, selected: value === role }, roles[value]));
    const select = make("select", { name: `role of axis ${axis}`, ariaLabel: `Role of axis ${axis}` }, ...options);
    select.onchange = () => {
      const swapped = role === "fixed" ? {} : { [role]: data.request[select.value] };
      ask({ ...swapped, [select.value]: axis });
    };
    const needsIndex = size > 1 && (role === "fixed" || (view === "table" && size > tableSize(role)));
    const position = counter(`index on axis ${axis}`, index[axis], size, (at) => ask({ index: index.with(axis, at) }));
    const title = `Axis ${axis} has ${grouped(size)} elements`;
    const hasChoice = data.shape.length > 1 && (size > 1 || role !== "fixed");
    const from = needsIndex && role !== "fixed" ? ["from"] : [];
    const parts = [make("b", {}, grouped(size)), ...(hasChoice ? [select] : []), ...from, ...(needsIndex ? [position] : [])];
    return make("span", { className: "ss-tensor-axis", title }, ...parts);
  }

  const tableSize = (role) => (role === "rows" ? data.table.cells : data.table.cells[0]).length;

  // Views

  function indexText(rowText, columnText) {
    const { rows, columns, index } = data.request;
    return `[${index.map((at, axis) => (axis === rows ? rowText : axis === columns ? columnText : at)).join(", ")}]`;
  }

  function spanText(cell, block, axis) {
    const end = Math.min((cell + 1) * block, data.shape[axis]);
    return block > 1 ? `${cell * block}:${end}` : cell;
  }

  function table({ cells }) {
    const { rows, columns, index } = data.request;
    const cell = (text) => make("td", { className: /^(NaN|-?Inf)$/.test(text) ? "ss-tensor-bad" : "" }, text);
    const head = make("tr", {}, make("th"), ...cells[0].map((_, at) => make("th", {}, index[columns] + at)));
    const body = cells.map((row, at) => make("tr", {}, make("th", {}, rows === null ? "" : index[rows] + at), ...row.map(cell)));
    const span = (axis, count) => `${index[axis]}:${index[axis] + count}`;
    if (data.shape.length) readout.textContent = indexText(span(rows, cells.length), span(columns, cells[0].length));
    const properties = { className: "ss-tensor-table", name: "view", tabIndex: 0, ariaLabel: "Elements" };
    const scroller = make("div", properties, make("table", {}, ...(data.shape.length ? [head] : []), ...body));
    scroller.onkeydown = (event) => event.key in MOVES && event.stopPropagation();
    return [scroller];
  }

  /** A canvas over a grid of cells, with a cursor that follows the pointer or the arrow keys. */
  function chart({ counts: [rowCount, columnCount], blocks, hint, describe, paint }) {
    const canvas = make("canvas");
    const marker = part("marker");
    const ariaLabel = `${data.request.view}. Arrow keys read values, and Enter opens the table there.`;
    const frame = make("div", { className: "ss-tensor-chart", name: "view", tabIndex: 0, role: "application", ariaLabel });
    frame.append(canvas, marker);
    let cursor = null;
    const point = (place) => {
      cursor = place && [clamp(place[0], rowCount - 1), clamp(place[1], columnCount - 1)];
      marker.hidden = !cursor;
      readout.textContent = cursor ? describe(...cursor) : hint;
      if (!cursor) return;
      const [height, width] = [100 / rowCount, 100 / columnCount];
      const box = { top: cursor[0] * height, left: cursor[1] * width, height, width };
      for (const [side, share] of Object.entries(box)) marker.style[side] = `${share}%`;
    };
    const openTable = () => {
      const { rows, columns, index } = data.request;
      const starts = { [rows]: cursor[0] * blocks[0], [columns]: cursor[1] * blocks[1] };
      ask({ view: "table", index: index.map((at, axis) => starts[axis] ?? at) });
    };
    const follow = (event) => {
      const { top, left, height, width } = frame.getBoundingClientRect();
      point([((event.clientY - top) / height) * rowCount, ((event.clientX - left) / width) * columnCount].map(Math.floor));
    };
    frame.onpointermove = follow;
    frame.onpointerleave = frame.onblur = () => point(null);
    frame.onclick = (event) => {
      follow(event);
      openTable();
    };
    frame.onkeydown = (event) => {
      if (!(event.key in MOVES || (event.key === "Enter" && cursor))) return;
      event.preventDefault();
      event.stopPropagation();
      if (event.key === "Enter") openTable();
      else point(cursor?.map((at, side) => at + MOVES[event.key][side] * (event.shiftKey ? 10 : 1)) ?? [0, 0]);
    };
    redraw = () => {
      [canvas.width, canvas.height] = [frame.clientWidth, frame.clientHeight].map((size) => size * devicePixelRatio);
      paint(canvas.getContext("2d"), canvas.width, canvas.height);
    };
    point(null);
    return frame;
  }

  const scaleOf = (low, high, ...middle) => part("scale", make("span", {}, brief(high)), ...middle, make("span", {}, brief(low)));

  function heatmap({ cells, block, range }) {
    const { rows, columns } = data.request;
    const { ramp, low, high, colour } = colourScale(range);
    const isPooled = block[0] * block[1] > 1;
    const pooling = isPooled ? `A cell shows the most extreme of ${block[0]} × ${block[1]} elements. ` : "";
    const frame = chart({
      counts: [cells.length, cells[0].length],
      blocks: block,
      hint: `${pooling}${data.nonfinite.length ? "Crossed cells are NaN or Inf. " : ""}Click for the numbers.`,
      describe: (row, column) =>
        `${indexText(spanText(row, block[0], rows), spanText(column, block[1], columns))} ` +
        `${isPooled ? "most extreme:" : "="} ${cells[row][column]}`,
      paint(pen, width, height) {
        const x = (column) => Math.round((column * width) / cells[0].length);
        const y = (row) => Math.round((row * height) / cells.length);
        const crosses = new Path2D();
        cells.forEach((line, row) => line.forEach((value, column) => {
          const [left, top, right, bottom] = [x(column), y(row), x(column + 1), y(row + 1)];
          const isNumber = typeof value === "number";
          pen.fillStyle = isNumber ? colour(value) : "#000";
          pen.fillRect(left, top, right - left, bottom - top);
          if (!isNumber) cross(crosses, (left + right) / 2, (top + bottom) / 2);
        }));
        for (const [strokeStyle, thickness] of [["#000", 3.5], ["#fff", 1.2]]) {
          Object.assign(pen, { strokeStyle, lineWidth: thickness * devicePixelRatio }).stroke(crosses);
        }
      },
    });
    frame.style.maxWidth = `${cells[0].length * 48}px`;
    const legend = make("i");
    legend.style.background = `linear-gradient(to top, ${ramp.map((channels) => `rgb(${channels})`)})`;
    return [frame, scaleOf(low, high, legend)];
  }

  function cross(path, x, y) {
    const arm = 4 * devicePixelRatio;
    for (const side of [-arm, arm]) {
      path.moveTo(x - arm, y - side);
      path.lineTo(x + arm, y + side);
    }
  }

  function waveform({ low, high, block, range }) {
    const frame = chart({
      counts: [1, low.length],
      blocks: [1, block],
      hint: `${data.nonfinite.length ? "Crosses mark NaN or Inf. " : ""}Click for the numbers.`,
      describe: (_, at) =>
        `${indexText(0, spanText(at, block, data.request.columns))} ` +
        (block > 1 ? `from ${low[at]} to ${high[at]}` : `= ${low[at]}`),
      paint(pen, width, height) {
        const line = new Path2D();
        const y = (value) => 3 + (height - 6) * (1 - shareOf(value, ...range));
        let isBroken = true;
        low.forEach((least, at) => {
          const x = ((at + 0.5) * width) / low.length;
          const isNumber = typeof least === "number" && typeof high[at] === "number";
          if (isNumber) {
            line[isBroken ? "moveTo" : "lineTo"](x, y(least));
            line.lineTo(x, y(high[at]));
          } else cross(line, x, height / 2);
          isBroken = !isNumber;
        });
        const strokeStyle = getComputedStyle(frame).color;
        Object.assign(pen, { strokeStyle, lineWidth: 1.2 * devicePixelRatio, lineJoin: "round" }).stroke(line);
      },
    });
    return [frame, scaleOf(...range)];
  }

  // Sound

  function* soundControls() {
    const hertz = rate ?? data.rate;
    const input = make("input", { type: "number", name: "rate", ariaLabel: "Sample rate", value: hertz, min: 3000, max: 192000, step: "any" });
    input.onchange = () => {
      rate = input.value && input.checkValidity() ? input.valueAsNumber : null;
      update({ ...data, sound: null });
    };
    const cut = data.playable < data.shape[data.request.columns] ? "the first " : "";
    yield Object.assign(button("play", player ? stop : requestSound), { textContent: player ? "■ Stop" : "▶ Play" });
    yield make("label", {}, `${cut}${(data.playable / hertz).toFixed(2)} s at`, input, "Hz");
  }

  // Browsers let a page make sound only from a click, so the context cannot wait for Python's answer.
  function requestSound() {
    player = new AudioContext();
    awaitsSound = true;
    ask({ sound: true });
  }

  function play(encoded) {
    awaitsSound = false;
    const samples = new Int16Array(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0)).buffer);
    const buffer = player.createBuffer(1, samples.length, rate ?? data.rate);
    buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(player, { buffer });
    source.connect(player.destination);
    source.onended = () => source.context === player && stop();
    source.start();
    ask({}); // The host repeats our last request at every step, and that one must not carry the samples.
  }

  function stop() {
    player?.close();
    [player, awaitsSound] = [null, false];
    const control = bar.querySelector("[name=play]");
    if (control) Object.assign(control, { textContent: "▶ Play", onclick: requestSound });
  }

  const resizing = new ResizeObserver(() => redraw());
  resizing.observe(stage);
  el.append(root);

  return {
    update,
    destroy() {
      stop();
      resizing.disconnect();
      root.remove();
    },
  };
}
