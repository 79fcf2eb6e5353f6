// A trade-off in words: what the points of a Pareto front gain in the first metric, and lose in the second.

import { NEEDS_RUNS } from "./caveats.js";
import { counted } from "./dom.js";
import { factorWords, isSpeed } from "./factors.js";
import { cutLabels, VALUE_LENGTHS } from "./labels.js";
import { figureOf, figureText, shortUid, valueText } from "./program.js";
import { frontOf, haveOneUnit, leadOf, rankPoints } from "./ranking.js";

const MOST_TRADES = 3;
/** How far a rate's gain may lie from a time's, for two points that do the same work. */
const SAME_WORK = 1.25;

const tradeOffsOfViews = new WeakMap();

/**
 * The points that have both metrics of a view's trade-off, as { metric, other, points, groups }. Null without one.
 * A group is the ranked points that may be set against each other. The headline and the chart share them.
 */
export function tradeOffOf(view) {
  if (!tradeOffsOfViews.has(view)) tradeOffsOfViews.set(view, view.metric?.sign ? rankInTwoMetrics(view) : null);
  return tradeOffsOfViews.get(view);
}

function rankInTwoMetrics(view) {
  // What a faster point gives up, such as accuracy.
  const paid = view.program.metric(view.program.tradeOff);
  if (!paid) return null;
  const gained = gainedMetric(view, paid);
  if (!gained) return null;

  const points = pointsHaving(view, [gained, paid]);
  const areFew = 2 * points.length < pointsHaving(view, [view.metric]).length;
  // Scoring many cases is slow, so such a score is worth a chart even if few points have it.
  if (areFew && !(paid.isScore && paid.countsCases)) return null;

  // The view's own metric leads, unless a stand-in was needed.
  const leadsWithPaid = view.metric === paid && gained === usualRival(view, paid);
  const [metric, other] = leadsWithPaid ? [paid, gained] : [gained, paid];
  const isPooled = metric.spansProblems || other.spansProblems || view.state.has("pool");
  const { problems } = rankPoints(view, points, [metric, other], isPooled);
  return { metric, other, points, groups: problems.flatMap((problem) => problem.groups) };
}

/** The metric to set against `paid`: the first candidate that several points have along with it. */
function gainedMetric(view, paid) {
  const candidates = [usualRival(view, paid)];
  // The points that were scored may have done other work than the rest, and so lack the usual metric.
  if (paid.isScore) candidates.push(...speedsMainFirst(view.program));
  return candidates.find((metric) => metric !== paid && pointsHaving(view, [metric, paid]).length > 1);
}

/** The view's metric or, if that is `paid` itself, the program's first. */
function usualRival(view, paid) {
  return view.metric === paid ? view.program.metrics[0] : view.metric;
}

function speedsMainFirst(program) {
  const speeds = program.metrics.filter((metric) => metric.sign && isSpeed(metric));
  return speeds.toSorted((one, other) => other.isMain - one.isMain);
}

function pointsHaving(view, metrics) {
  return view.points.filter((point) => metrics.every((metric) => figureOf(point, metric)));
}

/**
 * The point that is best in the second metric, and what the others on its front gain and lose.
 * It is { start, name, figures, trades, more }, and a trade is { point, name, text }. Null if nothing is like for like.
 */
export function tradeOffFinding(view) {
  const found = tradeOffOf(view);
  if (!found?.other.sign) return null;
  const { program } = view;
  const [gained, paid] =
    found.other.key === program.tradeOff ? [found.metric, found.other] : [found.other, found.metric];
  const fields = program.varying.filter((field) => field.kind === "choice" || field.kind === "circumstance");
  const apart = fields.filter(({ kind, key }) => kind === "circumstance" || key === "benchmark").map(({ key }) => key);
  const fronts = [];
  for (const rivals of found.groups.flatMap((group) => program.grouped(group, apart))) {
    if (!haveOneUnit(rivals, gained) || !haveOneUnit(rivals, paid)) continue;
    // A brief trial's figure is partly luck.
    const front = frontOf(rivals, paid, gained).filter((point) => point.stage !== "search");
    if (front.length > 1) fronts.push(front);
  }
  const cost = (point, metric) => metric.sign * figureOf(point, metric).median;
  fronts.sort(([one], [other]) => cost(one, paid) - cost(other, paid) || cost(one, gained) - cost(other, gained));
  for (const [start, ...rest] of fronts) {
    const trading = rest.filter(
      (point) =>
        cost(point, gained) < cost(start, gained) &&
        haveSameCases(figureOf(point, paid).score, figureOf(start, paid).score) &&
        doSameWork(program, point, start, gained),
    );
    if (trading.length) return tradesFrom(start, trading, { gained, paid, fields });
  }
  return null;
}

function haveSameCases(one, other) {
  if (!one || !other) return one === other;
  return one.cases === other.cases && (!one.names || !other.names || one.names === other.names);
}

/** A smaller batch takes less time and is no faster. A rate, such as images a second, shows that. */
function doSameWork(program, one, other, gained) {
  if (!isSpeed(gained) || gained.sign < 0) return true;
  const gain = (metric) => (figureOf(other, metric).median / figureOf(one, metric).median) ** metric.sign;
  const [first] = program.metrics;
  const rates = program.metrics.filter((metric) => metric.sign < 0 && isSpeed(metric));
  for (const rate of isSpeed(first) ? rates : []) {
    if (![first, rate].every((metric) => figureOf(one, metric) && figureOf(other, metric))) continue;
    if (Math.abs(Math.log(gain(rate) / gain(first))) > Math.log(SAME_WORK)) return false;
  }
  return true;
}

function tradesFrom(start, whole, { gained, paid, fields }) {
  const sure = whole.filter((point) => leadOf(point, start, gained).verdict === "better");
  const front = sure.length ? sure : whole;
  // The least costly come first, and the last gains most.
  const shown = front.length > MOST_TRADES ? [...front.slice(0, MOST_TRADES - 1), front.at(-1)] : front;
  const names = shown.map((point) => {
    const changed = fields.filter(({ codes }) => codes[point.index] >= 0 && codes[point.index] !== codes[start.index]);
    return changed.map((field) => `${field.key}=${briefValue(field, point)}`).join("  ") || shortUid(point);
  });
  const trades = shown.map((point, place) => {
    let text = `${gainText(point, start, gained)}${costText(point, start, paid)}`;
    if (![gained, paid].every((metric) => leadOf(point, start, metric).isJudged)) text += ` ${NEEDS_RUNS}`;
    return { point, name: names[place], text };
  });
  const own = fields.filter(({ codes }) => codes[start.index] >= 0);
  return {
    start,
    name: own.map((field) => `${field.key}=${briefValue(field, start)}`).join("  ") || shortUid(start),
    figures: [gained, paid].map((metric) => `${metric.label} ${figureText(start, metric)}`).join(" and "),
    trades,
    more: whole.length - shown.length,
  };
}

function briefValue(field, point) {
  const code = field.codes[point.index];
  return cutLabels(field.values, VALUE_LENGTHS.tradeOff)[code] || valueText(field, code);
}

function gainText(point, start, metric) {
  const lead = leadOf(point, start, metric);
  const { verdict, gain } = lead;
  let text = `has ${metric.label} ${figureText(point, metric)}`;
  if (gain && isSpeed(metric)) {
    const asRatio = (value) => value ** -metric.sign;
    const interval = gain.low === gain.high ? [] : [gain.low, gain.high];
    const { words, ends } = factorWords(metric, asRatio(gain.value), interval.map(asRatio));
    text = `${verdict === "better" ? "is" : "measured"} ${words}${ends && ` (${ends})`}`;
  }
  return `${text}${doubtOfTrade(lead)}`;
}

function costText(point, start, metric) {
  const lead = leadOf(point, start, metric);
  const [own, theirs] = [point, start].map((one) => figureOf(one, metric));
  if (!own.score || own.score.without.length)
    return `, for ${metric.label} ${figureText(point, metric)}${doubtOfTrade(lead)}.`;
  const lost = counted(Number((100 * Math.abs(theirs.score.value - own.score.value)).toPrecision(3)), "point");
  if (lead.verdict === "worse") return `, for ${lost} of ${metric.label}.`;
  const change = `${lost} ${metric.sign > 0 ? "higher" : "lower"}`;
  return `. Its ${metric.label} is ${change}, which is within the noise of ${counted(own.score.cases, "case")}.`;
}

const doubtOfTrade = ({ verdict, isJudged }) =>
  isJudged && verdict === "no evidence" ? ", which is within the noise" : "";
