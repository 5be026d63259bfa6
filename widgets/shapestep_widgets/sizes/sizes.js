// The Sizes plot: a dim, the FLOPs or the peak memory against a symbol. Python samples; this draws.

export function mountSizes(el, host) {
  const MARGIN = { left: 62, right: 24, top: 16, bottom: 20 };
  const MOST_DOTS = 65;
  const hatchId = `ss-hatch-${Math.random().toString(36).slice(2)}`;
  let data = null;
  let scale = null;
  let cursor = null; // an index into the plot's points

  const make = (tag, properties = {}, ...children) => {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  };
  const shape = (tag, attributes, ...children) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.append(...children);
    return node;
  };
  const labelled = (text, control) => make("label", {}, text, control);
  const grouped = (size) => size.toLocaleString("en-US");
  const ask = (changes) => host.request({ ...data.request, ...changes });

  const what = make("select", { className: "ss-sizes-what", onchange: chooseQuantity });
  const against = make("select", { onchange: () => ask({ against: against.value, between: null }) });
  const [low, high] = [0, 1].map(() => make("input", { type: "number", min: 0, onchange: chooseRange }));
  const held = make("span", { className: "ss-sizes-quiet" });
  const readout = make("output", { className: "ss-sizes-readout" });
  const controls = [labelled("Plot", what), labelled("against", against), labelled("from", low), labelled("to", high)];
  const bar = make("div", { className: "ss-sizes-bar" }, ...controls, held, readout);
  const picture = shape("svg", { "aria-hidden": "true" });
  const pointer = shape("g", { class: "ss-sizes-pointer" });
  const area = make("div", { className: "ss-sizes-area", tabIndex: 0, role: "slider" }, picture);
  const problem = make("p", { className: "ss-sizes-problem", hidden: true });
  const formula = make("code");
  const legend = make("span");
  const foot = make("div", { className: "ss-sizes-foot" }, formula, legend);
  const root = make("div", { className: "ss-sizes" }, bar, problem, area, foot);

  function chooseQuantity() {
    const choice = data.choices[what.selectedIndex];
    ask({ what: choice.what, axis: choice.axis });
  }

  function chooseRange() {
    const between = low.value && high.value ? [low.valueAsNumber, high.valueAsNumber] : null;
    ask({ against: against.value, between });
  }

  function setOptions(select, labels, chosen) {
    // Rebuilding an unchanged list would close it under the user's hand.
    if (labels.join("\n") !== [...select.options].map((option) => option.textContent).join("\n")) {
      select.replaceChildren(...labels.map((text) => make("option", { textContent: text, value: text })));
    }
    select.selectedIndex = chosen;
  }

  function update(next) {
    const sizeAtCursor = data?.plot?.points[cursor]?.[0];
    data = next;
    const { plot, request, choices, symbols } = data;
    const chosen = choices.findIndex((choice) => choice.what === request.what && choice.axis === request.axis);
    setOptions(what, choices.map((choice) => choice.label), chosen);
    setOptions(against, symbols, Math.max(symbols.indexOf(plot?.symbol ?? request.against), 0));
    bar.hidden = !symbols.length;
    problem.textContent = data.problem ?? "";
    problem.hidden = Boolean(plot);
    area.hidden = foot.hidden = !plot;
    held.textContent = held.title = plot?.held ? `at ${plot.held}` : "";
    readout.textContent = "";
    if (!plot) return;
    [low.value, high.value] = [plot.points[0][0], plot.points.at(-1)[0]];
    formula.textContent = formula.title = plot.formula;
    legend.textContent = legend.title = plot.legend;
    area.ariaLabel = `${plot.title}. Arrow keys move along the curve, and Enter sets the size.`;
    [area.ariaValueMin, area.ariaValueMax] = [low.value, high.value];
    cursor = sizeAtCursor === undefined ? null : nearest(sizeAtCursor);
    draw();
  }

  function draw() {
    const plot = data?.plot;
    const { clientWidth: width, clientHeight: height } = area;
    if (!plot || !width) return;
    const [first, last, peak] = [plot.points[0][0], plot.points.at(-1)[0], plot.yTicks.at(-1)[0]];
    const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
    scale = {
      left, right, top, bottom,
      x: (size) => left + (right - left) * Math.min(Math.max((size - first) / (last - first), 0), 1),
      y: (value) => bottom - ((bottom - top) * value) / peak,
      size: (x) => first + ((x - left) / (right - left)) * (last - first),
    };
    const tile = { id: hatchId, width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
    const hatch = shape("pattern", tile, shape("path", { class: "ss-sizes-hatch", d: "M1 0v7" }));
    picture.replaceChildren(hatch, ...axes(plot), ...marks(plot), ...currentSize(plot), pointer);
    point(cursor);
  }

  function* axes(plot) {
    const { x, y, left, right, bottom } = scale;
    for (const [value, label] of plot.yTicks) {
      yield shape("path", { class: value ? "ss-sizes-grid" : "ss-sizes-axis", d: `M${left} ${y(value)}H${right}` });
      yield shape("text", { x: left - 7, y: y(value) + 4, "text-anchor": "end" }, label);
    }
    for (const [size, label] of plot.xTicks) {
      yield shape("path", { class: "ss-sizes-axis", d: `M${x(size)} ${bottom}v4` });
      yield shape("text", { x: x(size), y: bottom + 16, "text-anchor": "middle" }, label);
    }
  }

  function* marks({ points }) {
    const { x, y, top, bottom } = scale;
    const isValid = (index) => typeof points[index]?.[1] === "number";
    const areFew = points.filter((_, index) => isValid(index)).length <= MOST_DOTS;
    let [hatched, line, dots, gapStart] = ["", "", "", null];
    points.forEach(([size, value], index) => {
      if (isValid(index)) {
        const place = `${x(size)} ${y(value)}`;
        line += (isValid(index - 1) ? "L" : "M") + place;
        if (areFew || !(isValid(index - 1) || isValid(index + 1))) dots += `M${place}h0`;
        return;
      }
      gapStart ??= x(size - 0.5);
      if (isValid(index + 1) || index === points.length - 1) {
        hatched += `M${gapStart} ${top}H${Math.max(x(size + 0.5), gapStart + 3)}V${bottom}H${gapStart}z`;
        gapStart = null;
      }
    });
    yield shape("path", { class: "ss-sizes-invalid", d: hatched, fill: `url(#${hatchId})` });
    yield shape("path", { class: "ss-sizes-line", d: line });
    yield shape("path", { class: "ss-sizes-dots", d: dots });
  }

  function* currentSize({ points, current, symbol }) {
    if (!points.some(([size]) => size === current)) return;
    const x = scale.x(current);
    const anchor = x > (scale.left + scale.right) / 2 ? "end" : "start";
    yield shape("path", { class: "ss-sizes-current", d: `M${x} ${scale.top - 2}V${scale.bottom}` });
    yield shape("text", { class: "ss-sizes-flag", x, y: 10, "text-anchor": anchor }, `${symbol} = ${grouped(current)}`);
  }

  function nearest(size, allowed = () => true) {
    const distances = data.plot.points.map((each) => (allowed(each) ? Math.abs(each[0] - size) : Infinity));
    return distances.indexOf(Math.min(...distances));
  }

  // A lone valid size is too thin to hit, so it attracts the pointer from a few pixels away.
  function under(event) {
    const x = event.clientX - picture.getBoundingClientRect().left;
    const valid = nearest(scale.size(x), ([, value]) => value !== null);
    return Math.abs(scale.x(data.plot.points[valid][0]) - x) <= 8 ? valid : nearest(scale.size(x));
  }

  function point(index) {
    if (!data?.plot || !scale) return;
    cursor = index;
    const { points, symbol, current } = data.plot;
    const shown = points[index] ?? points.find(([size]) => size === current);
    readout.textContent = shown ? `${symbol} = ${grouped(shown[0])} → ${shown[2]}` : `Click to set ${symbol}`;
    readout.classList.toggle("ss-sizes-bad", shown?.[1] === null);
    [area.ariaValueNow, area.ariaValueText] = [(shown ?? points[0])[0], readout.textContent];
    pointer.replaceChildren();
    if (index === null) return;
    const [size, value] = shown;
    pointer.append(shape("path", { d: `M${scale.x(size)} ${scale.top}V${scale.bottom}` }));
    if (value !== null) pointer.append(shape("circle", { cx: scale.x(size), cy: scale.y(value), r: 4.5 }));
  }

  // The range is pinned first, or the plot would rescale around the new size under the pointer.
  function setSize(index) {
    const { symbol, points } = data.plot;
    if (!data.request.between) chooseRange();
    host.setSize(symbol, points[index][0]);
  }

  function onKey(event) {
    const { points, current } = data.plot;
    const here = cursor ?? nearest(current ?? 0);
    const valid = points.flatMap(([, value], index) => (value === null ? [] : [index]));
    const [before, after] = [valid.filter((index) => index < here), valid.filter((index) => index > here)];
    const target = {
      ArrowLeft: before.at(-1), ArrowRight: after[0],
      PageUp: before.slice(-10)[0], PageDown: after.slice(0, 10).at(-1),
      Home: valid[0], End: valid.at(-1),
      Enter: here, " ": here,
    };
    if (!(event.key in target)) return;
    event.preventDefault();
    event.stopPropagation();
    point(target[event.key] ?? here);
    if (event.key === "Enter" || event.key === " ") setSize(here);
  }

  area.onpointermove = (event) => scale && point(under(event));
  area.onpointerleave = area.onblur = () => point(null);
  area.onclick = (event) => setSize(under(event));
  area.onkeydown = onKey;
  const resizing = new ResizeObserver(draw);
  resizing.observe(area);
  bar.hidden = area.hidden = true;
  el.append(root);

  return {
    update,
    destroy() {
      resizing.disconnect();
      root.remove();
    },
  };
}
