// Marking a picture without drawing it again: the step, the selection, breakpoints, chains and heat.

function addShape(box, tag, attributes, text = "") {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return box.appendChild(shape);
}

export function mark(viewport, marks) {
  const classes = {
    "ss-current": new Set([marks.current]),
    "ss-selected": new Set([marks.selected]),
    "ss-failed": new Set(marks.failed),
    "ss-pending": new Set(marks.pending),
    "ss-lit": new Set(marks.lit),
  };
  const stops = new Set(marks.stops);
  for (const [id, box] of viewport.boxes) {
    if (!box.classList.contains("ss-box")) continue;
    for (const [name, ids] of Object.entries(classes)) box.classList.toggle(name, ids.has(id));
    const dot = box.querySelector(".sd-stop-dot");
    if (!stops.has(id)) dot?.remove();
    else if (!dot) addShape(box, "circle", { class: "sd-stop-dot", r: 5.5 });
    shade(box, marks.heat?.boxes[id]);
  }
  const lit = new Set(marks.lit_edges.map(String));
  for (const edge of viewport.root.querySelectorAll(".ss-edge")) {
    edge.classList.toggle("ss-lit", lit.has(`${edge.dataset.source},${edge.dataset.target}`));
  }
  viewport.root.classList.toggle("sd-heated", Boolean(marks.heat));
}

/** One hue from pale to strong, and the amount in figures, so that nothing rests on telling colours apart. */
function shade(box, heat) {
  const label = box.querySelector(".sd-amount");
  if (!heat && !label) return;
  const [share, text] = heat ?? [0, ""];
  box.style.setProperty("--sd-heat", Math.sqrt(share).toFixed(2));
  if (label?.textContent === text) return;
  label?.remove();
  const x = box.querySelector(".ss-body").getAttribute("width");
  if (heat) addShape(box, "text", { class: "sd-amount", x, y: 2 }, text);
}
