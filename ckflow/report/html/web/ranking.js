// Which of the chosen points is best. This is analysis/standings.py for the page, and a test holds the two equal.
// What no filter changes, such as which points are rivals or suspect, comes from Python as data.

import { groupBy } from "./dom.js";
import { chosenVersionKeys } from "./filter.js";
import { figureOf } from "./program.js";
import { scoreShift } from "./scores.js";
import { shiftBetween } from "./verdicts.js";

const compareTexts = (one, other) => (one > other) - (one < other);

const costOf = (point, metric) => metric.sign * figureOf(point, metric).median;

/** The keys of a point's problem, and those of its group within that. */
export function dividingKeys({ program, state }, point, isPooled = state.has("pool")) {
  const per = state.getAll("per");
  const { problem, circumstances, variants } = program.divisions[point.division];
  const kept = per.length ? [...per, "benchmark"] : [];
  const problemKeys = problem.filter((key) => !isPooled || kept.includes(key));
  const groupKeys = new Set([...circumstances, ...(isPooled ? [] : variants), ...per]);
  return [problemKeys.sort(), [...groupKeys].filter((key) => !problemKeys.includes(key))];
}

/** Gives for a point the texts that are equal for the points of one problem, and for those of one group. */
export function divider(view, isPooled = view.state.has("pool")) {
  const fields = [];
  return (point) => {
    fields[point.division] ??= dividingKeys(view, point, isPooled).map((keys) => view.program.fieldsOf(keys));
    return fields[point.division].map((own) => own.map(({ key, codes }) => `${key}=${codes[point.index]}`).join());
  };
}

/** The points that give way to those of another version, each with the reason, as in `Entrants.outdated`. */
export function outdatedPoints({ program, state, points }) {
  const names = chosenVersionKeys(program, state);
  const outdated = new Map();
  if (names.has("commit") && !names.has("dirty") && !names.has("uid")) {
    for (const point of points.filter((one) => one.dirty)) outdated.set(point, program.dirtyReason);
  }
  const counted = (names.size ? points : program.points).filter((point) => !outdated.has(point));
  const versions = new Set(counted.map((point) => point.version));
  if (versions.size < 2 || !points.some((point) => point.outdated)) return outdated;
  const standing = program.points.filter((point) => versions.has(point.version) && !point.replaced);
  const precedence = (point) => `${Number(!point.outdated)}${Number(point.status !== "target_lost")}${point.created}`;
  for (const own of groupBy(standing, (point) => point.request).values()) {
    const latest = own.reduce((one, other) => (precedence(other) > precedence(one) ? other : one));
    for (const point of own) {
      if (point.outdated && point.version !== latest.version) outdated.set(point, point.outdated);
    }
  }
  return outdated;
}

/**
 * The view's points as { problems, leftOut }. A problem is { points, groups }, and a group is its points.
 * Both are in the order of the first metric, best first. `leftOut` maps each reason to its points.
 */
export function rankPoints(view, points, metrics, isPooled) {
  const outdated = outdatedPoints(view);
  const reasonOf = (point) => {
    const lacked = metrics.find((metric) => !figureOf(point, metric));
    const reason = outdated.get(point) ?? point.replaced ?? point.fault;
    return reason ?? (lacked ? `it has no ${lacked.key}` : "");
  };
  const leftOut = groupBy(points, reasonOf);
  const sound = leftOut.get("") ?? [];
  leftOut.delete("");

  const inOrder = (one, other) =>
    costOf(one, metrics[0]) - costOf(other, metrics[0]) ||
    (one.stage === "search") - (other.stage === "search") ||
    compareTexts(one.uid, other.uid);
  const divide = divider(view, isPooled);
  const texts = new Map(sound.map((point) => [point, divide(point)]));
  const traded = metrics.length > 1 ? metrics : [];
  const problemOf = (point) =>
    [texts.get(point)[0], ...traded.map((one) => figureOf(point, one).estimatedCases)].join();
  const problems = [];
  const unconfirmed = [];
  for (const rivals of groupBy(sound, problemOf).values()) {
    const groups = [];
    for (const group of groupBy(rivals, (point) => texts.get(point)[1]).values()) {
      const lucky = luckyTrials(group, metrics);
      unconfirmed.push(...lucky);
      groups.push(group.filter((point) => !lucky.has(point)).sort(inOrder));
    }
    groups.sort(([one], [other]) => inOrder(one, other));
    problems.push({ points: groups.flat().sort(inOrder), groups });
  }
  if (unconfirmed.length) leftOut.set(view.program.unconfirmedReason, unconfirmed);
  return { problems, leftOut };
}

/** The brief trials that would displace a point that was measured with care. */
function luckyTrials(points, metrics) {
  const careful = points.filter((point) => point.stage !== "search");
  const lucky = new Set();
  for (const metric of careful.length ? metrics : []) {
    const best = Math.min(...careful.map((point) => costOf(point, metric)));
    for (const point of points) {
      if (point.lucky?.includes(metric.key) && costOf(point, metric) < best) lucky.add(point);
    }
  }
  return lucky;
}

/** Whether the figures have one unit. Python has converted all that can be. */
export const haveOneUnit = (points, metric) => new Set(points.map((point) => figureOf(point, metric).unit)).size < 2;

/**
 * How a point fares against another, as `compare` judges the two: { verdict, gain, isJudged }.
 * The gain is { value, low, high }, above 1 where the first is better, or null if a median is zero or below.
 * With one run the noise is unknown, and the lead is not judged.
 */
export function leadOf(point, other, metric) {
  const [own, theirs] = [point, other].map((one) => figureOf(one, metric));
  const shift = own.score && theirs.score ? scoreShift(own, theirs) : shiftBetween(own, theirs);
  const haveNoNoise = (own.exact && theirs.exact) || (own.atLeast && theirs.atLeast);
  let verdict = haveNoNoise && !shift.value ? "same" : "no evidence";
  if (shift.low !== null && (shift.low > 0 || shift.high < 0)) {
    verdict = shift.value * metric.sign < 0 ? "better" : "worse";
  }
  const isJudged = shift.low !== null;
  if (own.median <= 0 || theirs.median <= 0) return { verdict, gain: null, isJudged };
  const ratio = { value: own.median / theirs.median, low: null, high: null };
  if (shift.isRatio && shift.low !== null) {
    [ratio.low, ratio.high] = [shift.low, shift.high].map((end) => ratio.value * Math.exp(end - shift.value));
  }
  return { verdict, gain: metric.sign > 0 ? inverseRatio(ratio) : ratio, isJudged };
}

export const inverseRatio = ({ value, low, high }) => ({
  value: 1 / value,
  low: high && 1 / high,
  high: low && 1 / low,
});

/** The Pareto front of some points in two metrics, in the order of the first. */
export function frontOf(points, across, up) {
  const ordered = points.toSorted(
    (one, other) => costOf(one, across) - costOf(other, across) || costOf(one, up) - costOf(other, up),
  );
  const front = [];
  for (const point of ordered) {
    const last = front.at(-1);
    const isTwin = last && [across, up].every((metric) => costOf(point, metric) === costOf(last, metric));
    if (!last || isTwin || costOf(point, up) < costOf(last, up)) front.push(point);
  }
  return front;
}
