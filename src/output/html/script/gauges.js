// CPU, memory and GPU: a line for the mean, in a band from the least to the most.

function readingOf(gauge, column) {
  const bins = column.bins.filter((bin) => !Number.isNaN(gauge.mean[bin]));
  if (bins.length === 0) return null;
  return {
    mean: sum(bins.map((bin) => gauge.mean[bin])) / bins.length,
    least: Math.min(...bins.map((bin) => gauge.least[bin])),
    most: Math.max(...bins.map((bin) => gauge.most[bin])),
  };
}

function addGauge(panel, gauge, index) {
  const [top, bottom] = [7, 45];
  const isLast = index === run.gauges.length - 1;
  const peak = gauge.most.reduce((most, value) => (value > most ? value : most), 0);
  const most = gauge.unit === "%" ? 100 : roundUp(peak || 1);
  const valueText = (value) => `${numberText(value)}${gauge.unit === "%" ? "" : " "}${gauge.unit}`;

  function draw(plot, columns) {
    const yOf = plot.scale(most, top, bottom, 1, tickText);
    const line = new Path2D();
    let isDrawing = false;
    for (const column of columns) {
      const reading = readingOf(gauge, column);
      if (reading) {
        plot.box(column.x0, yOf(reading.mean), column.x1, bottom, "muted", 0.08);
        plot.box(column.x0, yOf(reading.most), column.x1, yOf(reading.least), "muted", 0.3);
        line[isDrawing ? "lineTo" : "moveTo"](column.x0, yOf(reading.mean));
        line.lineTo(column.x1, yOf(reading.mean));
      }
      isDrawing = reading !== null;
    }
    plot.use("ink");
    plot.context.stroke(line);
    drawRestarts(plot, top, bottom);
    if (isLast) drawAxis(plot, bottom + 1);
  }

  function describe({ column }) {
    const reading = readingOf(gauge, column);
    let rows = [["No reading", ""]];
    if (reading) rows = [["Mean", valueText(reading.mean)]];
    if (reading?.most > reading?.least) rows.push(["Least", valueText(reading.least)], ["Most", valueText(reading.most)]);
    return { title: gauge.name, remark: stepsText(column.begin, column.end), rows };
  }

  addTrack(panel, {
    id: `gauge-${index}`,
    label: gauge.name,
    header: [aside(gauge.unit)],
    height: bottom + (isLast ? 36 : 7),
    width: gauge.width,
    leastPixels: 2,
    draw,
    describe,
  });
}

