// The changes in several series. This is analysis/history/series.py for the page, and a test holds the two equal.
//
// A series is { group, metric, dots }, and a dot is { place, uid, figure }. A change is { series, shift, before, after,
// ratio, isShared, isSure }, where `shift` names the dots on each side.

import { groupBy } from "./dom.js";
import { scoreShift } from "./scores.js";
import { figuresAt, findLevelChanges, meanOfFigures, noiseOfSeries, splitBefore } from "./steps.js";
import { areWithinTolerance, medianOfRuns, SHIFT_ALPHA, shiftBetween } from "./verdicts.js";

const FEWEST_IN_SUITE = 8;
const FEWEST_COMMITS = 4;

export const isExactSeries = (series) => series.dots.every((dot) => dot.figure.exact);
export const isShortSeries = (series) => series.dots.length < FEWEST_COMMITS && !isExactSeries(series);
export const hasKnownNoise = ({ figure }) => figure.samples.length > 1 || Boolean(figure.ownInterval);
export const isJudgedByRuns = (series) => isShortSeries(series) && series.dots.every(hasKnownNoise);
export const dotBefore = ({ series, shift }) => series.dots[shift.before.at(-1)];
export const dotAfter = ({ series, shift }) => series.dots[shift.after[0]];
export const weightOfChange = (change) => Number(Math.abs(change.shift.size).toFixed(9));
export const mediansOfSeries = (series) => series.dots.map((dot) => dot.figure.median);

/** `compare`'s judgement of each [series, index] against the dot before it. */
export function comparedWithPrevious(pairs) {
  const noisy = pairs.filter(([series]) => !isExactSeries(series)).length;
  return pairs.map(([series, index]) => {
    const [before, after] = [series.dots[index - 1].figure, series.dots[index].figure];
    const alpha = SHIFT_ALPHA / (isExactSeries(series) ? 1 : noisy);
    const { value, low, high, isRatio } =
      after.score && before.score ? scoreShift(after, before) : shiftBetween(after, before, { alpha });
    let ratio = null;
    if (before.median > 0 && after.median > 0) {
      ratio = [after.median / before.median];
      if (isRatio && low !== null) ratio.push(ratio[0] * Math.exp(low - value), ratio[0] * Math.exp(high - value));
    }
    const shift = { before: [index - 1], after: [index], size: value };
    return { series, shift, before: before.median, after: after.median, ratio, isSure: low > 0 || high < 0 };
  });
}

export function haveOneValue(one, other) {
  if (areWithinTolerance(one, other)) return true;
  return one.values && other.values ? one.values === other.values : one.median === other.median;
}

/** The steps of all the series, and the changes that were compared but are not sure. The oldest comes first. */
export function changesInSeries(every) {
  const [changes, pairs, positive] = [[], [], []];
  for (const series of every) {
    const medians = mediansOfSeries(series);
    const isByRuns = isJudgedByRuns(series);
    if (isByRuns || isExactSeries(series)) {
      for (let index = 1; index < medians.length; index += 1) {
        const isSame = haveOneValue(series.dots[index - 1].figure, series.dots[index].figure);
        if (isByRuns || !isSame) pairs.push([series, index]);
      }
    } else if (Math.min(...medians) <= 0) {
      changes.push(stepsReachingZero(series, medians));
    } else {
      positive.push(series);
    }
  }
  changes.push(comparedWithPrevious(pairs));
  for (const suite of groupBy(positive, (series) => `${series.group.suite} ${series.metric}`).values()) {
    changes.push(stepsOfSuite(suite));
  }
  const numbers = new Map(every.map((series, number) => [series, number]));
  return changes
    .flat()
    .sort(
      (one, other) =>
        dotAfter(one).place - dotAfter(other).place ||
        weightOfChange(other) - weightOfChange(one) ||
        numbers.get(one.series) - numbers.get(other.series),
    );
}

function errorOfMedian({ figure: { samples, error, ownInterval } }) {
  if (ownInterval) return (ownInterval[1] - ownInterval[0]) / 4;
  const ordered = Float64Array.from(samples).sort();
  const quarter = samples.length >> 2;
  return error ?? (ordered.at(-1 - quarter) - ordered[quarter]) / Math.sqrt(samples.length);
}

function stepsReachingZero(series, medians) {
  const largest = Math.max(...medians.map(Math.abs)) || 1;
  const scaled = (values) => values.map((value) => value / largest);
  return findLevelChanges(scaled(medians), scaled(series.dots.map(errorOfMedian))).map((shift) => {
    const [before, after] = [shift.before, shift.after].map((side) => meanOfFigures(figuresAt(medians, side)));
    return { series, shift, before, after, ratio: null, isSure: true };
  });
}

/** The steps of series that were measured together, and so share the machine's changes of speed. */
function stepsOfSuite(suite) {
  const table = suite.map((series) => new Map(series.dots.map((dot) => [dot.place, Math.log(dot.figure.median)])));
  const { wander, shared } = sharedChanges(table);
  const corrected = table.map((row) => [...row].map(([place, value]) => value - (wander.get(place) ?? 0)));
  const noises = corrected.filter((values) => values.length >= FEWEST_COMMITS).map(noiseOfSeries);
  const suiteNoise = noises.length >= FEWEST_IN_SUITE ? medianOfRuns(noises) : null;
  const steps = [];
  for (const [row, series] of suite.entries()) {
    const measured = [...table[row].values()];
    const errors = series.dots.map((dot) => Math.log1p(errorOfMedian(dot) / dot.figure.median));
    for (const shift of findLevelChanges(corrected[row], errors, suiteNoise)) {
      const [old, recent] = [shift.before, shift.after].map((side) => meanOfFigures(figuresAt(measured, side)));
      // A result that stood still while the others moved has no step.
      if ((recent - old) / shift.size <= 0.25) continue;
      const ratio = [0, -1, 1].map((side) => Math.exp(shift.size + side * shift.margin));
      const isShared = shared.has(series.dots[shift.after[0]].place);
      const before = Math.exp(old);
      steps.push({ series, shift, before, after: before * ratio[0], ratio, isShared, isSure: true });
    }
  }
  return steps;
}

/** How much the machine's wander added at each place, and the places at which the whole suite has a step. */
function sharedChanges(table) {
  const having = groupBy(
    table.flatMap((row) => [...row.keys()]),
    (place) => place,
  );
  const full = [...having.keys()].filter((place) => having.get(place).length >= FEWEST_IN_SUITE).sort((a, b) => a - b);
  const wander = new Map();
  if (full.length < FEWEST_COMMITS) return { wander, shared: new Set() };
  const known = table.map((row) => full.map((place) => row.get(place) ?? Number.NaN));
  const medianOfKnown = (values) => medianOfRuns(values.filter(Number.isFinite));
  const zeros = full.map(() => 0);
  let common = zeros;
  for (let round = 0; round < 2; round += 1) {
    const levels = known.map((row) => medianOfKnown(row.map((value, column) => value - common[column])));
    common = full.map((_, column) => medianOfKnown(known.map((row, number) => row[column] - levels[number])));
  }
  const starts = findLevelChanges(common, zeros).map((shift) => shift.after[0]);
  for (const columns of splitBefore([...full.keys()], starts)) {
    const level = medianOfRuns(figuresAt(common, columns));
    for (const column of columns) wander.set(full[column], common[column] - level);
  }
  return { wander, shared: new Set(figuresAt(full, starts)) };
}
