// Ranks by steps, coloured by how late each rank was.

/** A straggler is a finding from a tenth of the step, and has the full colour at this share. */
const fullHeatShare = 0.4;
const heatLevels = 32;

function heatColours() {
  const channels = (name) => [1, 3, 5].map((at) => parseInt(colourOf(name).slice(at, at + 2), 16));
  const stops = ["wash", "heat-some", "heat-full"].map(channels);
  return indices(0, heatLevels + 1).map((level) => {
    const along = (2 * level) / heatLevels;
    const stop = along < 1 ? 0 : 1;
    return `rgb(${stops[stop].map((from, i) => Math.round(from + (stops[stop + 1][i] - from) * (along - stop)))})`;
  });
}

function addHeatMap(panel) {
  const { width, meanMs, worstMs } = run.lateness;
  const fullMs = fullHeatShare * run.latency.p50;
  const rowCount = Math.min(rankCount, 64);
  const rowHeight = clamp(Math.floor(192 / rowCount), 3, 20);
  const margin = 5;
  const rowEdge = (row) => Math.ceil((row * rankCount) / rowCount);
  const rowOf = (rank) => Math.floor((rank * rowCount) / rankCount);
  let showsWorst = false;

  /** Where ranks share a row, it shows the latest, so that one among thousands stays in sight. */
  function latestIn(column, row) {
    let latest = { rank: rowEdge(row), ms: NaN };
    for (let rank = rowEdge(row); rank < rowEdge(row + 1); rank++) {
      let [total, count, worst] = [0, 0, 0];
      for (const bin of column.bins) {
        const cell = bin * rankCount + rank;
        if (Number.isNaN(meanMs[cell])) continue;
        total += meanMs[cell];
        count++;
        worst = Math.max(worst, (worstMs ?? meanMs)[cell]);
      }
      const ms = showsWorst ? worst : total / count;
      if (count > 0 && !(ms <= latest.ms)) latest = { rank, ms };
    }
    return latest;
  }

  function labelRanks(plot) {
    const stride = Math.max(roundUp((rankCount * 15) / (rowCount * rowHeight)), 1);
    const all = indices(0, rankCount);
    const taken = [];
    for (const rank of [...all.filter(isBlamed), ...all.filter((other) => other % stride === 0)]) {
      const y = margin + (rowOf(rank) + 0.5) * rowHeight;
      if (taken.some((other) => Math.abs(other - y) < 12)) continue;
      taken.push(y);
      const text = `${run.ranks.ids[rank]}${isBlamed(rank) ? " ▸" : ""}`;
      plot.text(text, plot.left - 6, y, { anchor: 1, colour: isBlamed(rank) ? "bad" : "muted" });
    }
  }

  function draw(plot, columns) {
    const colours = heatColours();
    const gap = rowHeight >= 8 ? 1 : 0;
    for (let row = 0; row < rowCount; row++) {
      const y = margin + row * rowHeight;
      for (const column of columns) {
        const { ms } = latestIn(column, row);
        if (Number.isNaN(ms)) continue;
        const level = Math.round(heatLevels * Math.min(ms / fullMs || 0, 1));
        plot.box(column.x0, y, column.x1, y + rowHeight - gap, colours[level]);
      }
    }
    drawRestarts(plot, margin, plot.height - margin);
    labelRanks(plot);
  }

  function describe({ column, y }) {
    const row = clamp(Math.floor((y - margin) / rowHeight), 0, rowCount - 1);
    const { rank, ms } = latestIn(column, row);
    const [first, last] = [rowEdge(row), rowEdge(row + 1) - 1].map((index) => run.ranks.ids[index]);
    const how = column.end - column.begin === 1 ? "" : showsWorst ? ", at worst" : ", on average";
    const rows = [Number.isNaN(ms) ? ["Not compared", ""] : [`Late${how}`, durationText(ms)]];
    if (run.ranks.hosts[rank]) rows.push([aside(run.ranks.hosts[rank]), ""]);
    return {
      title: rankText(rank) + (last > first ? `, the latest of ${first} to ${last}` : ""),
      remark: stepsText(column.begin, column.end),
      rows,
    };
  }

  const toggle = element("button", { ariaPressed: "false", hidden: run.steps <= 100 }, "Worst steps");
  toggle.title = "Where steps share a column, show the worst of them instead of their mean";
  const scale = element("span", { className: "scale aside" }, "0", element("i"), `${durationText(fullMs)} or more`);
  const plot = addTrack(panel, {
    id: "heat-map",
    label: "Late ranks",
    header: [aside("How much longer each worked than the median rank."), toggle, scale],
    height: rowCount * rowHeight + 2 * margin,
    width,
    leastPixels: 3,
    draw,
    describe,
  });
  toggle.addEventListener("click", () => {
    showsWorst = !showsWorst;
    toggle.ariaPressed = String(showsWorst);
    plot.redraw();
  });
}

