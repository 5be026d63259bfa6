// The Sizes plot: a dim, the FLOPs or the peak memory against a symbol. Python draws it; this points at it.

export function mountSizes(el, host) {
  let data = null;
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
    const sizeAtCursor = data?.plot?.points[cursor]?.size;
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
    [low.value, high.value] = [plot.points[0].size, plot.points.at(-1).size];
    formula.textContent = formula.title = plot.formula;
    legend.textContent = legend.title = plot.legend;
    area.ariaLabel = `${plot.title}. Arrow keys move along the curve, and Enter sets the size.`;
    [area.ariaValueMin, area.ariaValueMax] = [low.value, high.value];
    picture.innerHTML = plot.svg; // Python has escaped every text in it.
    picture.append(pointer);
    point(sizeAtCursor === undefined ? null : nearest("size", sizeAtCursor));
    fitRoom();
  }

  function fitRoom() {
    const room = [area.clientWidth, area.clientHeight];
    if (data?.plot && room[0] && String(room) !== String(data.request.room)) ask({ room });
  }

  function nearest(key, target, allowed = () => true) {
    const distances = data.plot.points.map((each) => (allowed(each) ? Math.abs(each[key] - target) : Infinity));
    return distances.indexOf(Math.min(...distances));
  }

  // A lone valid size is too thin to hit, so it attracts the pointer from a few pixels away.
  function under(event) {
    const x = event.clientX - picture.getBoundingClientRect().left;
    const valid = nearest("x", x, ({ y }) => y !== null);
    return Math.abs(data.plot.points[valid].x - x) <= 8 ? valid : nearest("x", x);
  }

  function point(index) {
    if (!data?.plot) return;
    cursor = index;
    const { points, symbol, current, top, bottom } = data.plot;
    const shown = points[index] ?? points.find(({ size }) => size === current);
    readout.textContent = shown ? `${symbol} = ${grouped(shown.size)} → ${shown.text}` : `Click to set ${symbol}`;
    readout.classList.toggle("ss-sizes-bad", shown?.y === null);
    [area.ariaValueNow, area.ariaValueText] = [(shown ?? points[0]).size, readout.textContent];
    pointer.replaceChildren();
    if (index === null) return;
    const { x, y } = shown;
    pointer.append(shape("path", { d: `M${x} ${top}V${bottom}` }));
    if (y !== null) pointer.append(shape("circle", { cx: x, cy: y, r: 4.5 }));
  }

  // The range is pinned first, or the plot would rescale around the new size under the pointer.
  function setSize(index) {
    const { symbol, points } = data.plot;
    if (!data.request.between) chooseRange();
    host.setSize(symbol, points[index].size);
  }

  function onKey(event) {
    const { points, current } = data.plot;
    const here = cursor ?? nearest("size", current ?? 0);
    const valid = points.flatMap(({ y }, index) => (y === null ? [] : [index]));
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

  area.onpointermove = (event) => data?.plot && point(under(event));
  area.onpointerleave = area.onblur = () => point(null);
  area.onclick = (event) => setSize(under(event));
  area.onkeydown = onKey;
  const resizing = new ResizeObserver(fitRoom);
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
