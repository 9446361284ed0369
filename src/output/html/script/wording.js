// Figures in words, as analysis/wording.cpp has them.

const wholeText = (value) => Math.round(value).toLocaleString("en-US");
const numberText = (value) => (value >= 99.95 || value === 0 ? wholeText(value) : value.toPrecision(3));
const countText = (count, noun) => `${wholeText(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Without trailing zeros, for an axis. */
const tickText = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 4 });

function durationText(ms) {
  if (ms < 999.5) return `${numberText(ms)} ms`;
  if (ms < 180e3) return `${numberText(ms / 1e3)} s`;
  if (ms < 180 * 60e3) return `${numberText(ms / 60e3)} min`;
  return `${numberText(ms / 3600e3)} h`;
}

function restartText(place) {
  const restarts = restartsBefore(place);
  return restarts > 0 ? `, after restart ${restarts}` : "";
}

/** The steps from the place `begin` up to `end`. */
function stepsText(begin, end) {
  const first = wholeText(numberAt(begin));
  const last = wholeText(numberAt(end - 1));
  return (end - begin === 1 ? `Step ${first}` : `Steps ${first} to ${last}`) + restartText(end - 1);
}

const rankText = (rank) => `Rank ${run.ranks.ids[rank]}`;

