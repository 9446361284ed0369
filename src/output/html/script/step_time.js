// Step time over the run, stacked by phase, with a lane of marks above it.

const stepTime = { lane: 9, top: 24, bottom: 224, height: 260 };

/** What a column of bins shows: their mean phases, and their longest step. */
function summarise(column) {
  const { width, phaseMs, longestMs, hasSpike, hasCheckpoint } = run.bins;
  const weight = (bin) => Math.min(width, run.steps - bin * width) / (column.end - column.begin);
  const longest = largestBy(column.bins, (bin) => longestMs[bin]);
  return {
    ...column,
    x: (column.x0 + column.x1) / 2,
    phaseMs: phaseMs.map((values) => sum(column.bins.map((bin) => weight(bin) * values[bin]))),
    longest,
    longestMs: longestMs[longest],
    hasSpike: column.bins.some((bin) => hasSpike[bin]),
    hasCheckpoint: column.bins.some((bin) => hasCheckpoint[bin]),
  };
}

/** The scale fits the usual steps. One that is far above them is cut off, and labelled instead. */
function mostMsOf(bars) {
  const mostOverUsual = 2.2;
  const totals = bars.map((bar) => sum(bar.phaseMs)).sort((a, b) => a - b);
  const usual = totals[Math.floor(0.9 * (totals.length - 1))];
  const longest = Math.max(totals.at(-1), ...bars.map((bar) => bar.longestMs));
  return 1.04 * Math.min(longest, mostOverUsual * usual) || longest || 1;
}

function drawWarmup(plot) {
  for (const { place, warmup } of run.stretches) {
    const [x0, x1] = [place, place + warmup].map((edge) => clamp(xOf(plot, edge), plot.left, plot.right));
    if (x1 > x0) plot.box(x0, stepTime.top, x1, stepTime.bottom, "card", 0.55);
  }
}

/** Longest first, and only as many as have room. */
function drawMarks(plot, bars, mostMs) {
  const y = stepTime.lane;
  const taken = [];
  const take = (x0, x1) => !taken.some(([a, b]) => x0 < b && a < x1) && taken.push([x0, x1]);
  const marked = bars.filter((bar) => bar.hasSpike || bar.hasCheckpoint).sort((a, b) => b.longestMs - a.longestMs);
  const drawn = marked.filter(({ x }) => take(x - 5, x + 5));
  for (const { x: middle, hasCheckpoint } of drawn) {
    const x = Math.min(middle, plot.right - 5);
    if (hasCheckpoint) plot.polygon([[x, y - 5], [x + 5, y], [x, y + 5], [x - 5, y]], "checkpoint");
    else plot.polygon([[x, y - 4], [x + 4.5, y + 4], [x - 4.5, y + 4]], "ink");
  }
  for (const { x, longestMs } of drawn.filter((bar) => bar.longestMs > mostMs)) {
    const text = durationText(longestMs);
    const width = plot.textWidth(text);
    const left = [x + 8, x - 8 - width].find((at) => at + width < plot.right && take(at - 2, at + width + 2));
    if (left) plot.text(text, left, y + 0.5);
  }
}

/** Behind the mean. One that stands out has the colour of the phase that made it long. */
function drawLongest(plot, bar, x1, yOf) {
  const standsOut = bar.hasSpike || bar.longestMs > 1.25 * sum(bar.phaseMs);
  const colour = (standsOut && run.phases[run.bins.longestPhase[bar.longest]]) || "muted";
  plot.box(bar.x0, yOf(bar.longestMs), x1, stepTime.bottom, colour, standsOut ? 1 : 0.22);
}

function drawStepTime(plot, columns) {
  const { top, bottom } = stepTime;
  const bars = columns.map(summarise);
  const mostMs = mostMsOf(bars);
  const yOf = plot.scale(mostMs, top, bottom, 5, timeTickText);
  const gap = plot.width / bars.length >= 5 ? 1 : 0;
  for (const bar of bars) {
    if (bar.end - bar.begin > 1) drawLongest(plot, bar, bar.x1 - gap, yOf);
    plot.stack(bar.x0, bar.x1 - gap, bar.phaseMs, yOf);
  }
  drawWarmup(plot);
  drawRestarts(plot, top - 6, bottom);
  drawMarks(plot, bars, mostMs);
  drawAxis(plot, bottom + 1);
  if (view.chosen >= view.begin && view.chosen < view.end) {
    const { x0, x1 } = bars.find((bar) => view.chosen < bar.end);
    const half = Math.max((x1 - gap - x0) / 2, 4);
    const x = (x0 + x1 - gap) / 2;
    plot.box(x - half, bottom + 2, x + half, bottom + 5, "ink");
  }
}

/** A spike may be one pixel wide, so it takes the pointer from a little way off. */
function barAt(columns, x) {
  const reach = 4;
  const under = summarise(columnAt(columns, x));
  if (under.x1 - under.x0 > reach) return under;
  const near = columns.filter((column) => column.x1 > x - reach && column.x0 < x + reach).map(summarise);
  const marked = near.filter((bar) => bar.hasSpike || bar.hasCheckpoint);
  return marked.length > 0 ? largestBy(marked, (bar) => bar.longestMs) : under;
}

function describeBar(bar) {
  const isOneStep = bar.end - bar.begin === 1;
  const rows = [...phaseRows(bar.phaseMs), [isOneStep ? "In all" : "Mean step", durationText(sum(bar.phaseMs))]];
  if (!isOneStep) {
    rows.push([`Longest: step ${wholeText(run.bins.longestNumber[bar.longest])}`, durationText(bar.longestMs)]);
  }
  const remarks = [`at ${durationText(elapsedMsAt(bar.begin))}`];
  if (isWarmup(bar.begin)) remarks.push("warm-up");
  if (rankCount > 1) remarks.push("mean of the ranks");
  return { title: stepsText(bar.begin, bar.end), remark: remarks.join(", "), rows };
}

function fillLegend() {
  const mark = (glyph, text, phase = "") =>
    element("li", {}, element("span", { className: `mark ${phase}` }, glyph), aside(` ${text}`));
  const legend = find("#legend");
  legend.append(...run.phases.map((phase) => element("li", {}, phaseLabel(phase))));
  if (run.bins.hasSpike.includes(1)) legend.append(mark("▲", "over 2× median"));
  if (run.bins.hasCheckpoint.includes(1)) legend.append(mark("◆", "checkpoint", "checkpoint"));
  if (run.stretches.length > 1) legend.append(mark("┆", "restart"));
}

function addStepTime(panel) {
  fillLegend();
  addTrack(panel, {
    id: "step-time",
    label: "Step time by phase",
    height: stepTime.height,
    width: run.bins.width,
    leastPixels: 2,
    draw: drawStepTime,
    describe: ({ columns, x }) => describeBar(barAt(columns, x)),
    placeOf: ({ columns, x }) => run.bins.longestPlace[barAt(columns, x).longest],
  });
}

