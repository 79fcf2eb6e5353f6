// The sampling error of the difference between two accuracies. This is analysis/stats/scores.py for the page.
//
// A figure's `score` is { value, cases, whole, low, high, hits, names, without, is_geometric }.
// `low` and `high` are its interval at SHIFT_ALPHA.
// `hits` has a bit for each case in base64, and `names` is a hash of the cases. Both may be empty.
// `without` is empty for a share, and otherwise has the score with each group of cases left out.

import { incompleteBeta, SHIFT_ALPHA, shiftBetween, studentQuantile } from "./verdicts.js";

/** Stands for a score of zero at the end of a ratio's interval. */
const LEAST_SCORE_RATIO = 1e-3;

function betaQuantile(a, b, probability) {
  let [low, high] = [0, 1];
  for (let round = 0; round < 40; round += 1) {
    const middle = (low + high) / 2;
    if (incompleteBeta(middle, a, b) < probability) low = middle;
    else high = middle;
  }
  return (low + high) / 2;
}

/** Clopper and Pearson's. */
function exactShareInterval(hits, trials) {
  return [
    hits ? betaQuantile(hits, trials - hits + 1, SHIFT_ALPHA / 2) : 0,
    hits < trials ? betaQuantile(hits + 1, trials - hits, 1 - SHIFT_ALPHA / 2) : 1,
  ];
}

/** How many cases the first got right and the second did not. */
function onlyRightIn(one, other) {
  const [own, theirs] = [one.hits, other.hits].map((hits) => atob(hits));
  let cases = 0;
  for (let place = 0; place < own.length; place += 1) {
    for (let bits = own.charCodeAt(place) & ~theirs.charCodeAt(place); bits; bits &= bits - 1) cases += 1;
  }
  return cases;
}

function pairedScoreInterval(after, before) {
  const gained = onlyRightIn(after, before);
  const changed = gained + onlyRightIn(before, after);
  if (!changed) return [0, 0];
  const [least, most] = exactShareInterval(changed, Math.max(after.cases, changed));
  const [lowest, highest] = exactShareInterval(gained, changed).map((share) => 2 * share - 1);
  return [lowest * (lowest < 0 ? most : least), highest * (highest > 0 ? most : least)];
}

function pairedJackknifeInterval(after, before) {
  const isGeometric = after.is_geometric && before.is_geometric;
  const changeOf = (one, other) => (isGeometric ? Math.log(one / other) : one - other);
  const changes = after.without.map((score, group) => changeOf(score, before.without[group]));
  const mean = changes.reduce((sum, change) => sum + change, 0) / changes.length;
  const variance = changes.reduce((sum, change) => sum + (change - mean) ** 2, 0) / changes.length;
  const freedom = changes.length - 1;
  const margin = Math.abs(studentQuantile(freedom, 1 - SHIFT_ALPHA / 2)) * Math.sqrt(freedom * variance);
  const ends = [-margin, margin].map((offset) => changeOf(after.value, before.value) + offset);
  return isGeometric ? ends.map((end) => Math.expm1(end) * before.value) : ends;
}

/** Paired if both have the same cases, and otherwise Newcombe's. */
function scoreChangeInterval(after, before) {
  if (after.names && after.names === before.names && after.without.length === before.without.length) {
    return after.without.length ? pairedJackknifeInterval(after, before) : pairedScoreInterval(after, before);
  }
  const isAlike = after.cases === before.cases && String(after.without) === String(before.without);
  if (after.value === before.value && isAlike) return [0, 0];
  const change = after.value - before.value;
  return [
    change - Math.hypot(after.value - after.low, before.high - before.value),
    change + Math.hypot(after.high - after.value, before.value - before.low),
  ];
}

/** As `shiftBetween`, for two figures that are scores. */
export function scoreShift(after, before) {
  const shift = shiftBetween(after, before);
  let ends = scoreChangeInterval(after.score, before.score).map((end) => end * after.score.whole);
  if (ends.every((end) => end === 0)) return shift;
  if (shift.isRatio) ends = ends.map((end) => Math.log(Math.max(1 + end / before.median, LEAST_SCORE_RATIO)));
  return { ...shift, low: Math.min(ends[0], shift.value), high: Math.max(ends[1], shift.value) };
}
