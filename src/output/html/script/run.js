// The run, as chart_data.cpp wrote it; analysis/charts/charts.hpp says what each figure is. The scripts only draw.
// A step's "place" is its position on the axis that all charts over time share.

/** Undoes `packed` of encoding.cpp. */
const valueOfCode = Float32Array.from({ length: 65536 }, (_, code) => 2 ** (code / 1024 - 24));
valueOfCode.set([NaN, 0]);

function unpack(base64) {
  const bytes = atob(base64);
  const values = new Float32Array(bytes.length / 2);
  for (let i = 0; i < values.length; i++) {
    values[i] = valueOfCode[bytes.charCodeAt(2 * i) | (bytes.charCodeAt(2 * i + 1) << 8)];
  }
  return values;
}

/** Null if the run has no steps. */
const run = JSON.parse(document.getElementById("run").textContent, (_, value) =>
  value?.packed ? unpack(value.packed) : value,
);

const rankCount = run?.ranks.ids.length;
const isBlamed = (rank) => run.ranks.blamed.includes(run.ranks.ids[rank]);
const restartsBefore = (place) => run.stretches.findLastIndex((stretch) => stretch.place <= place);

function isWarmup(place) {
  const stretch = run.stretches[restartsBefore(place)];
  return place < stretch.place + stretch.warmup;
}

/** The number that the job gave a step. Within a bin, numbers are taken to rise evenly. */
function numberAt(place) {
  const { width, firstNumber, lastNumber } = run.bins;
  const bin = Math.floor(place / width);
  const [first, last] = [bin * width, Math.min((bin + 1) * width, run.steps) - 1];
  if (restartsBefore(place) !== restartsBefore(last)) return firstNumber[bin] + place - first;
  if (restartsBefore(first) !== restartsBefore(last) || first === last) return lastNumber[bin] - (last - place);
  return Math.round(firstNumber[bin] + ((lastNumber[bin] - firstNumber[bin]) * (place - first)) / (last - first));
}

/** From the beginning of the run's first step to that of this one. */
function elapsedMsAt(place) {
  const { width, beginMs } = run.bins;
  const bin = Math.floor(place / width);
  const share = (place - bin * width) / Math.min(width, run.steps - bin * width);
  return beginMs[bin] + share * ((beginMs[bin + 1] ?? run.ms) - beginMs[bin]);
}

