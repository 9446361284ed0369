// One step's phases, rank by rank.

/** With more ranks than this, they share one chart, and only the latest have rows. */
const mostRankRows = 16;
const latestRankRows = 5;

/** The index of the chosen step among those that the file keeps rank by rank. */
let keptIndex = 0;
let allRanksPlot = null;

/** The chosen step on each rank. Its times are NaN on one that didn't finish it. */
function ranksInStep() {
  return indices(0, rankCount).map((rank) => {
    const cell = keptIndex * rankCount + rank;
    const phaseMs = run.kept.phaseMs.map((values) => values[cell]);
    return { rank, phaseMs, ms: sum(phaseMs), lateMs: run.kept.lateMs?.[cell] ?? NaN };
  });
}

const byLateness = (a, b) => (b.lateMs || 0) - (a.lateMs || 0) || (b.ms || 0) - (a.ms || 0);
const longestMsOf = (ranks) => ranks.reduce((most, { ms }) => (ms > most ? ms : most), 0) || 1;

function describeRank({ rank, phaseMs, ms, lateMs }) {
  const rows = Number.isNaN(ms) ? [["Didn't finish this step", ""]] : [...phaseRows(phaseMs), ["In all", durationText(ms)]];
  if (lateMs > 0) rows.push(["Late", durationText(lateMs)]);
  return { title: rankText(rank), remark: run.ranks.hosts[rank], rows };
}

function rankRow(one, longestMs, remark) {
  const stack = element("span", { className: "stack" });
  run.phases.forEach((phase, i) => {
    if (!(one.phaseMs[i] > 0)) return;
    stack.appendChild(element("i", { className: phase })).style.width = `${(100 * one.phaseMs[i]) / longestMs}%`;
  });
  explainOnHover(stack, () => describeRank(one));
  return element(
    "div",
    { className: `rank-row${isBlamed(one.rank) ? " blamed" : ""}` },
    element("span", {}, rankText(one.rank)),
    stack,
    element("span", {}, Number.isNaN(one.ms) ? "not finished" : durationText(one.ms)),
    element("small", { className: "wide" }, remark ?? (one.lateMs > 0 ? `${durationText(one.lateMs)} late` : "")),
  );
}

function showStep(askedPlace) {
  const { places, numbers } = run.kept;
  view.chosen = places[keptIndex];
  const ranks = ranksInStep();
  const longestMs = longestMsOf(ranks);
  const remarks = [];
  let rows;
  if (rankCount <= mostRankRows) {
    rows = ranks.map((one) => rankRow(one, longestMs));
  } else {
    const sorted = ranks.slice().sort(byLateness);
    rows = sorted.slice(0, latestRankRows).map((one) => rankRow(one, longestMs));
    rows.push(rankRow(sorted[rankCount >> 1], longestMs, "typical"));
    remarks.push("All ranks side by side, then the latest.");
  }
  if (askedPlace === undefined && view.chosen === run.slowestPlace && run.latency) remarks.unshift("The slowest step.");
  if (isWarmup(view.chosen)) remarks.unshift("Warm-up.");
  if ((askedPlace ?? view.chosen) !== view.chosen) {
    remarks.unshift(`The nearest to step ${wholeText(numberAt(askedPlace))} of the ${wholeText(places.length)} that this file keeps.`);
  }

  find("#one-step h2").textContent = `Step ${wholeText(numbers[keptIndex])}${restartText(view.chosen)}`;
  find("#one-step header p").textContent = remarks.join(" ");
  find("#rank-rows").replaceChildren(...rows);
  const occurs = (_, i) => ranks.some((one) => one.phaseMs[i] > 0);
  const timeOf = (phase) => (rankCount > 1 ? "" : ` ${durationText(ranks[0].phaseMs[run.phases.indexOf(phase)])}`);
  find("#one-step .legend").replaceChildren(
    ...run.phases.filter(occurs).map((phase) => element("li", {}, phaseLabel(phase), aside(timeOf(phase)))),
  );
  const [earlier, later] = find("#one-step nav").children;
  earlier.disabled = keptIndex === 0;
  later.disabled = keptIndex === places.length - 1;
  allRanksPlot?.redraw();

  const span = view.end - view.begin;
  if (view.chosen < view.begin || view.chosen >= view.end) zoomTo(view.chosen - span / 2, view.chosen + span / 2);
  else tracks[0].redraw();
}

function chooseStep(place) {
  const { places } = run.kept;
  keptIndex = largestBy(indices(0, places.length), (i) => -Math.abs(places[i] - place));
  showStep(place);
}

function chooseNeighbour(direction) {
  chooseStep(run.kept.places[keptIndex + direction] ?? view.chosen);
}

/** Where ranks share a column, it shows the latest. */
function addAllRanks() {
  const [top, bottom] = [6, 126];
  let columns = [];
  function draw(plot) {
    const ranks = ranksInStep();
    const yOf = plot.scale(longestMsOf(ranks), top, bottom, 4, timeTickText);
    const count = Math.min(rankCount, Math.floor(plot.width / 3) || 1);
    const edge = (i) => Math.floor((i * rankCount) / count);
    const gap = plot.width / count >= 5 ? 1 : 0;
    columns = indices(0, count).map((i) => ({
      x0: plot.left + (i / count) * plot.width,
      x1: plot.left + ((i + 1) / count) * plot.width,
      latest: ranks.slice(edge(i), edge(i + 1)).sort(byLateness)[0],
    }));
    for (const { x0, x1, latest } of columns) plot.stack(x0, x1 - gap, latest.phaseMs, yOf);
    const stride = Math.max(roundUp((rankCount * 56) / plot.width), 1);
    for (let rank = 0; rank < rankCount; rank += stride) {
      const x = plot.left + ((rank + 0.5) / rankCount) * plot.width;
      plot.text(String(run.ranks.ids[rank]), x, bottom + 12, { anchor: 0.5 });
    }
    plot.text("rank", 0, bottom + 12);
  }
  allRanksPlot = new Plot(find("#all-ranks"), { label: "This step's phases on each rank", height: bottom + 22, draw });
  explainOnHover(allRanksPlot.canvas, (event) => describeRank(columnAt(columns, allRanksPlot.pointOf(event).x).latest));
}

function setUpOneStep() {
  find("#one-step").hidden = false;
  if (rankCount > mostRankRows) addAllRanks();
  const [earlier, later] = find("#one-step nav").children;
  earlier.addEventListener("click", () => chooseNeighbour(-1));
  later.addEventListener("click", () => chooseNeighbour(1));
  for (const button of document.querySelectorAll("button[data-place]")) {
    button.addEventListener("click", () => {
      chooseStep(Number(button.dataset.place));
      find("#one-step").scrollIntoView({ block: "nearest" });
    });
  }
  keptIndex = Math.max(run.kept.places.indexOf(run.slowestPlace), 0);
  showStep();
}

