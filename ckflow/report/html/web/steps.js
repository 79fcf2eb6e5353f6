// Finding the steps in one series of figures. This is analysis/history/steps.py for the page, where it is explained.
// A test holds the two equal.

import { medianOfRuns, studentQuantile } from "./verdicts.js";

const STEP_ALPHA = 0.005;
const LEAST_NOISE = 0.01;
const SMALLEST_STEP = 0.02;
const SUITE_WEIGHT = 8;
const ENOUGH_FREEDOM = 7;
const FEW_FIGURES = 3;
const RIVAL_LIKELIHOOD = 0.1;

export const meanOfFigures = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

export const figuresAt = (values, places) => places.map((place) => values[place]);

/** A list, cut before each of `starts`. */
export function splitBefore(items, starts) {
  return [0, ...starts].map((start, number) => items.slice(start, starts[number]));
}

/** The standard deviation of the noise, from the differences of neighbours. */
export function noiseOfSeries(values) {
  const differences = Float64Array.from(values.slice(1), (value, place) => Math.abs(value - values[place])).sort();
  if (differences.length < 2) return 0;
  const rough = differences[(differences.length - 1) >> 1] / 0.954;
  const usual = differences.filter((difference) => difference <= 4.5 * Math.max(rough, LEAST_NOISE));
  return Math.sqrt(meanOfFigures(usual.map((difference) => difference ** 2)) / 2);
}

/** The steps in logarithms of figures, each as { before, after, size, margin, isPlaceUnsure }. */
export function findLevelChanges(values, runErrors, suiteNoise = null) {
  if (values.length < 2) return [];
  const [noise, freedom] = noiseWithSuite(noiseOfSeries(values), values.length - 1, suiteNoise);
  const usualError = medianOfRuns(runErrors);
  let errors = runErrors;
  if (freedom >= ENOUGH_FREEDOM && 2 * usualError > noise) {
    errors = runErrors.map((error) => (error * noise) / (2 * usualError));
  }
  const least = Math.max(LEAST_NOISE, medianOfRuns(errors));
  const segments = proposeLevels(values, Math.max(noise, least));
  while (segments.length > 1) {
    const changes = testLevels(values, errors, segments, least, suiteNoise);
    const scores = changes.map((change) => change.score);
    const weakest = scores.indexOf(Math.min(...scores));
    if (!(scores[weakest] < 1)) return changes;
    segments.splice(weakest, 2, [...segments[weakest], ...segments[weakest + 1]]);
  }
  return [];
}

/** The places at which new levels start, so that the squared error plus a penalty for each level is least. */
function bestPartition(values, penalty) {
  const sums = [0];
  for (const value of values) sums.push(sums.at(-1) + value);
  const least = [0];
  const lastStart = [0];
  for (let end = 1; end <= values.length; end += 1) {
    let lowest = Infinity;
    for (let start = 0; start < end; start += 1) {
      const sum = sums[end] - sums[start];
      const cost = least[start] - (sum * sum) / (end - start);
      if (cost < lowest) {
        lowest = cost;
        lastStart[end] = start;
      }
    }
    least[end] = lowest + penalty;
  }
  const starts = [];
  for (let start = lastStart[values.length]; start; start = lastStart[start]) starts.unshift(start);
  return starts;
}

function noiseWithSuite(noise, freedom, suiteNoise) {
  if (suiteNoise === null) return [noise, freedom];
  const total = freedom + SUITE_WEIGHT;
  return [Math.max(noise, Math.sqrt((freedom * noise ** 2 + SUITE_WEIGHT * suiteNoise ** 2) / total)), total];
}

/** The places on each level of the best partition, without those of lone outliers. */
function proposeLevels(values, noise) {
  let places = [...values.keys()];
  const penalty = 2 * Math.log(values.length) + 2;
  while (places.length > 2) {
    const scaled = places.map((place) => (values[place] - values[0]) / noise);
    const segments = splitBefore(places, bestPartition(scaled, penalty));
    const levels = segments.map((segment) => meanOfFigures(figuresAt(values, segment)));
    let outlier = null;
    for (let number = 1; number < segments.length - 1; number += 1) {
      const level = levels[number];
      if (segments[number].length > 1 || (level - levels[number - 1]) * (level - levels[number + 1]) <= 0) continue;
      const distance = Math.abs(level - medianOfRuns(levels.slice(Math.max(0, number - 2), number + 3)));
      if (!outlier || distance > outlier.distance) outlier = { place: segments[number][0], distance };
    }
    if (!outlier) return segments;
    places = places.filter((place) => place !== outlier.place);
  }
  return [places.slice(0, 1), places.slice(1)];
}

/** The step between each two segments. Its `score` is its size as a multiple of the least that would be believed. */
function testLevels(values, errors, segments, least, suiteNoise) {
  const levels = segments.map((segment) => meanOfFigures(figuresAt(values, segment)));
  let squares = 0;
  for (const [number, segment] of segments.entries()) {
    for (const place of segment) squares += (values[place] - levels[number]) ** 2;
  }
  const ownFreedom = segments.flat().length - segments.length;
  const [drawn, drawnFreedom] = noiseWithSuite(Math.sqrt(squares / Math.max(ownFreedom, 1)), ownFreedom, suiteNoise);
  const noise = Math.max(drawn, least);
  const freedom = drawnFreedom + 4;
  const needed = studentQuantile(freedom, 1 - STEP_ALPHA / 2 / (values.length - 1));
  const variances = segments.map(
    (segment) => meanOfFigures(segment.map((place) => Math.max(errors[place], noise) ** 2)) / segment.length,
  );
  return segments.slice(1).map((after, number) => {
    const before = segments[number];
    const size = levels[number + 1] - levels[number];
    const error = Math.sqrt(variances[number] + variances[number + 1]);
    const middle = levels[number] + size / 2;
    const loss = Math.min((middle - values[before.at(-1)]) * size, (values[after[0]] - middle) * size) / noise ** 2;
    const sign = size < 0 ? -1 : 1;
    const sureSize =
      cautiousMean(after.map((place) => sign * values[place])) +
      cautiousMean(before.map((place) => -sign * values[place]));
    return {
      before,
      after,
      size,
      margin: studentQuantile(freedom, 0.975) * error,
      isPlaceUnsure: loss < -Math.log(RIVAL_LIKELIHOOD),
      score: sureSize / Math.max(needed * error, SMALLEST_STEP),
    };
  });
}

/** The mean, without the highest of a few values. */
function cautiousMean(values) {
  if (values.length < 2 || values.length > FEW_FIGURES) return meanOfFigures(values);
  return meanOfFigures(Float64Array.from(values).sort().slice(0, -1));
}
