// How many steps took how long.

const countTickText = (count) => count.toLocaleString("en-US", { notation: "compact" });

function addHistogram() {
  const { edgesMs, counts, hasOutliers, p50, p99 } = run.latency;
  const regular = counts.length - (hasOutliers ? 1 : 0);
  const [low, high] = [edgesMs[0], edgesMs[regular]];
  const outlierRoom = hasOutliers ? 52 : 0;
  let columns = [];

  function draw(plot) {
    const [top, bottom] = [20, plot.height - 22];
    const yOf = plot.scale(Math.max(...counts, 3), top, bottom, 3, countTickText);
    const xAt = (ms) => plot.left + (Math.log(ms / low) / Math.log(high / low)) * (plot.width - outlierRoom);
    columns = indices(0, regular).map((bin) => ({ bin, x0: xAt(edgesMs[bin]), x1: xAt(edgesMs[bin + 1]) }));
    if (hasOutliers) {
      columns.push({ bin: regular, x0: plot.right - 26, x1: plot.right - 12 });
      plot.text("longer", plot.right - 19, bottom + 13, { anchor: 0.5 });
    }
    for (const { bin, x0, x1 } of columns) {
      // Even one step among millions shows.
      if (counts[bin] > 0) plot.box(x0, Math.min(yOf(counts[bin]), bottom - 2), x1 - 1, bottom, "muted", 0.7);
    }
    const ticks = plot.width > 360 ? 4 : 2;
    for (let i = 0; i <= ticks; i++) {
      const ms = low * (high / low) ** (i / ticks);
      plot.text(durationText(ms), xAt(ms), bottom + 13, { anchor: i / ticks });
    }
    // Side by side even where the two lines meet.
    const [middleX, tailX] = [p50, p99].map((ms) => xAt(Math.max(ms, low)));
    const tailLabelX = Math.min(tailX, plot.right - 12);
    plot.text("p50", Math.min(middleX, tailLabelX - 26), top - 13, { anchor: 0.5, colour: "ink" });
    plot.text("p99", tailLabelX, top - 13, { anchor: 0.5, colour: "ink" });
    for (const x of [middleX, tailX]) plot.dashes(Math.min(x, plot.right - 1), top - 4, bottom, "ink");
  }

  const plot = new Plot(find("#histogram"), { label: "Histogram of step times", draw });
  explainOnHover(plot.canvas, (event) => {
    const { bin } = columnAt(columns, plot.pointOf(event).x);
    return {
      title: `${bin === 0 ? "Up" : durationText(edgesMs[bin])} to ${durationText(edgesMs[bin + 1])}`,
      remark: rankCount > 1 ? "each rank's steps count" : "",
      rows: [[countText(counts[bin], "step"), `${numberText((100 * counts[bin]) / sum(counts))}%`]],
    };
  });
}

