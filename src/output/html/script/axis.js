// The axis of steps that the tracks share: which part is in view, and the gestures that change it.

/** The places from `begin` up to `end` are in view, and `chosen` is the one that is shown by rank. */
const view = { begin: 0, end: run?.steps, chosen: null };
const tracks = [];

const xOf = (plot, place) => plot.left + ((place - view.begin) / (view.end - view.begin)) * plot.width;
const placeAt = (plot, x) => view.begin + clamp((x - plot.left) / plot.width, 0, 1 - 1e-9) * (view.end - view.begin);

function zoomTo(begin, end) {
  const leastBins = 5;
  const { width } = run.bins;
  const span = Math.min(Math.max(end - begin, leastBins * width), run.steps);
  const first = clamp((begin + end - span) / 2, 0, run.steps - span);
  view.begin = Math.floor(first / width) * width;
  view.end = Math.min(Math.ceil((first + span) / width) * width, run.steps);
  find("#zoom-out").hidden = view.end - view.begin === run.steps;
  for (const track of tracks) track.redraw();
}

const zoomOut = () => zoomTo(0, run.steps);

/** The bins in view, of `width` steps each, in as many columns as there is room for. */
function columnsOf(plot, width, leastPixels) {
  const [first, last] = [Math.floor(view.begin / width), Math.ceil(view.end / width)];
  const count = Math.min(last - first, Math.ceil(plot.width / leastPixels));
  const edge = (column) => first + Math.floor((column * (last - first)) / count);
  // Columns of several bins are all equally wide, or rounding would draw a pattern that isn't in the run.
  const xAt = (column) =>
    count < last - first
      ? plot.left + (column / count) * plot.width
      : clamp(xOf(plot, edge(column) * width), plot.left, plot.right);
  return indices(0, count).map((i) => ({
    bins: indices(edge(i), edge(i + 1)),
    begin: edge(i) * width,
    end: Math.min(edge(i + 1) * width, run.steps),
    x0: xAt(i),
    x1: xAt(i + 1),
  }));
}

const columnAt = (columns, x) => columns.find((column) => x < column.x1) ?? columns.at(-1);

/** Steps with round numbers, with the time since the first step below. */
function drawAxis(plot, top) {
  const labelWidth = 76;
  const span = view.end - view.begin;
  const stride = Math.max(roundUp((span * labelWidth) / plot.width), 1);
  let lastX = -Infinity;
  for (let place = view.begin; place < view.end; ) {
    const number = numberAt(place);
    const x = xOf(plot, place + 0.5);
    if (number % stride === 0 && x - lastX > 0.7 * labelWidth) {
      plot.box(x, top, x + 1, top + 4, "muted");
      plot.text(wholeText(number), x, top + 13, { anchor: 0.5, colour: "ink" });
      plot.text(durationText(elapsedMsAt(place)), x, top + 27, { anchor: 0.5 });
      lastX = x;
    }
    const nextRestart = run.stretches[restartsBefore(place) + 1]?.place ?? Infinity;
    place = Math.min(place + stride - (number % stride), nextRestart);
  }
  plot.text("step", 0, top + 13, { colour: "ink" });
  plot.text("time", 0, top + 27);
}

function drawRestarts(plot, top, bottom) {
  for (const { place } of run.stretches.slice(1)) {
    if (place >= view.begin && place < view.end) plot.dashes(xOf(plot, place), top, bottom, "ink");
  }
}

function dragToZoom(plot, { cursor, selection }, onClick) {
  const leastDragPixels = 5;
  let start = null;
  const xIn = (event) => clamp(plot.pointOf(event).x, plot.left, plot.right);
  const on = (type, listener) => plot.canvas.addEventListener(type, listener);
  const stop = () => {
    start = null;
    selection.hidden = true;
  };
  on("pointerdown", (event) => {
    if (event.button !== 0) return;
    start = xIn(event);
    plot.canvas.setPointerCapture(event.pointerId);
  });
  on("pointermove", (event) => {
    const x = xIn(event);
    cursor.hidden = start !== null;
    cursor.style.left = `${x}px`;
    if (start === null) return;
    selection.hidden = false;
    Object.assign(selection.style, { left: `${Math.min(start, x)}px`, width: `${Math.abs(x - start)}px` });
  });
  on("pointerup", (event) => {
    if (start === null) return;
    const [x0, x1] = [start, xIn(event)].sort((a, b) => a - b);
    stop();
    if (x1 - x0 < leastDragPixels) return onClick(event);
    zoomTo(placeAt(plot, x0), placeAt(plot, x1));
    hideTooltip();
  });
  on("pointercancel", stop);
  on("pointerleave", () => (cursor.hidden = true));
  on("dblclick", zoomOut);
}

/** Shows a section for tracks. One cursor and one selection cross them all. */
function openPanel(selector) {
  find(selector).hidden = false;
  const holder = find(`${selector} .tracks`);
  const overlay = (className) => holder.appendChild(element("div", { className, hidden: true }));
  return { holder, cursor: overlay("cursor"), selection: overlay("selection") };
}

/**
 * Adds a chart along the axis, whose bins have `width` steps. `draw(plot, columns)` draws it. For the pointer's
 * `{ x, y, column, columns }`, `describe` gives a tooltip, and `placeOf` the step that a click there means.
 */
function addTrack(panel, { id, label, header, height, width, leastPixels, draw, describe, placeOf }) {
  const holder = panel.holder.appendChild(element("div", { id, className: "track" }));
  if (header) holder.append(element("header", {}, element("h3", {}, label), ...header));
  let columns = [];
  const plot = new Plot(holder, {
    label,
    height,
    draw() {
      columns = columnsOf(plot, width, leastPixels);
      draw(plot, columns);
    },
  });
  const pointerOf = (event) => {
    const point = plot.pointOf(event);
    return { ...point, columns, column: columnAt(columns, point.x) };
  };
  explainOnHover(plot.canvas, (event) => (plot.pointOf(event).x < plot.left ? null : describe(pointerOf(event))));
  dragToZoom(plot, panel, (event) => {
    const pointer = pointerOf(event);
    chooseStep(placeOf?.(pointer) ?? Math.floor(placeAt(plot, pointer.x)));
  });
  tracks.push(plot);
  return plot;
}

function setUpAxis({ holder }) {
  find("#zoom-out").addEventListener("click", zoomOut);
  const zoomBy = (factor) => {
    const half = (factor * (view.end - view.begin)) / 2;
    zoomTo(view.chosen - half, view.chosen + half);
  };
  const keys = {
    ArrowLeft: () => chooseNeighbour(-1),
    ArrowRight: () => chooseNeighbour(1),
    "+": () => zoomBy(0.5),
    "-": () => zoomBy(2),
    Escape: zoomOut,
  };
  holder.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}

