// What speaks against taking a winner at its word, as lists of sentences.
// These are the caveats of `Standing` in analysis/standings.py, and a test holds the two equal.

import { counted } from "./dom.js";
import { figureOf } from "./program.js";
import { leadOf } from "./ranking.js";
import { haveOneValue } from "./series.js";

export const NEEDS_RUNS = "A verdict needs several runs of each.";

const metricLabels = (metrics) => metrics.map(({ label }) => label);

/** Signs that the rivals do better work than the winner, or other work. */
export function workCaveats({ program, metric }, winner, rivals) {
  const own = program.metrics.filter((one) => figureOf(winner, one));
  const scores = own.filter((one) => one !== metric && hasBetterRival(winner, rivals, one));
  const checksums = own.filter((one) => isDifferingChecksum(winner, rivals, one));
  const caveats = [];
  if (scores.length) caveats.push(`But a rival has a better ${metricLabels(scores).join(" and ")}.`);
  if (checksums.length) {
    caveats.push(`The rivals differ in ${metricLabels(checksums).join(", ")}, so they may not do the same work.`);
  }
  return [...caveats, ...casesCaveats(program, winner, rivals, "a rival")];
}

function hasBetterRival(winner, rivals, metric) {
  const { score, median } = figureOf(winner, metric);
  // A verdict on a score is slow, so only those that measured better get one.
  const isAhead = (rival) => metric.sign * (figureOf(rival, metric)?.median - median) < 0;
  return Boolean(score) && rivals.some((rival) => isAhead(rival) && leadOf(rival, winner, metric).verdict === "better");
}

function isDifferingChecksum(winner, rivals, metric) {
  const own = figureOf(winner, metric);
  if (!own.exact || metric.sign) return false;
  return rivals.some((rival) => figureOf(rival, metric) && !haveOneValue(own, figureOf(rival, metric)));
}

/** A sentence if some others, which are called `whose`, were scored on other cases than a point. */
export function casesCaveats(program, point, others, whose) {
  for (const metric of program.metrics) {
    const casesOf = (one) => figureOf(one, metric)?.score?.cases;
    const cases = casesOf(point);
    const other = cases && others.find((one) => casesOf(one) && casesOf(one) !== cases);
    if (other) {
      const theirs = casesOf(other).toLocaleString("en");
      return [`Its ${metric.label} is from ${counted(cases, "case")}, and that of ${whose} from ${theirs}.`];
    }
    const hashes = new Set([point, ...others].map((one) => figureOf(one, metric)?.estimatedCases).filter(Boolean));
    if (figureOf(point, metric) && hashes.size > 1) {
      return [`Its ${metric.label} and that of ${whose} are from different cases, which is no fair test.`];
    }
  }
  return [];
}

/** A sentence if the winner's lead is sure but small, and the second did not take turns with it on their target. */
export function turnCaveats({ program, metric }, winner, leads) {
  const [{ rival: second, gain }] = leads;
  if (leads.some(({ verdict }) => verdict !== "better") || gain?.low > program.safeLead) return [];
  if (!winner.measuredOn || winner.measuredOn !== second.measuredOn) return [];
  if (figureOf(winner, metric).exact && figureOf(second, metric).exact) return [];
  if (winner.turn && winner.turn === second.turn) return [];
  return [
    "The best two did not take turns, so a change in the machine may have made the lead. " +
      "Measure them in one command, with --interleave and --again.",
  ];
}
