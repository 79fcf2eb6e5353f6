// The history of the chosen points. This is analysis/history/record.py for the page, and a test holds the two equal.

import { groupBy } from "./dom.js";
import { changesInSeries, comparedWithPrevious, dotAfter, isExactSeries } from "./series.js";

/** As many of some commits as can be added, by rank, to a line in which each descends from the one before. */
function lineOfCommits(commits, places) {
  const kept = [];
  let keptBits = 0n;
  for (const place of places.toSorted((one, other) => commits[one].rank - commits[other].rank)) {
    if (BigInt(commits[place].rivals) & keptBits) continue;
    kept.push(place);
    keptBits |= 1n << BigInt(place);
  }
  return kept.sort((one, other) => one - other);
}

/** How many first parents lead from one commit back to another. Null if none do, or if that is unknown. */
export function distanceOfCommits(commits, earlier, later) {
  let total = 0;
  for (let place = later; place !== earlier; place = commits[place].previous) {
    if (commits[place].previous === null || commits[place].distance === null) return null;
    total += commits[place].distance;
  }
  return total;
}

function seriesOfGroup(group, metric, stored) {
  const dots = [];
  for (const [place, uid, figures] of stored) {
    let figure = Object.hasOwn(figures, metric) && figures[metric];
    if (Array.isArray(figures)) {
      figure = metric === group.metric && { median: figures[0], samples: [figures[0]], error: figures[1] };
    }
    if (figure) dots.push({ place, uid, figure });
  }
  return { group, metric, dots };
}

/**
 * All that `show history` finds, in `metric` or else in each series' first. `isChosen` is asked of each point's id and
 * group. If a metric has units that cannot be converted, the result has only `series` and `mixedUnits`.
 */
export function historyOfRecord(record, isChosen, metric) {
  const { commits, groups } = record;
  const chosenDots = groups.map((group) => group.dots.filter(([, uid]) => isChosen(uid, group)));
  const chosenFailures = record.failed.filter(([, uid]) => isChosen(uid));
  const places = [...new Set([...chosenDots.flat(), ...chosenFailures].map(([place]) => place))].sort((a, b) => a - b);
  const line = lineOfCommits(commits, places);
  const onLine = new Set(line);

  const series = [];
  let lacking = 0;
  for (const [number, group] of groups.entries()) {
    const stored = chosenDots[number].filter(([place]) => onLine.has(place));
    const one = seriesOfGroup(group, metric ?? group.metric, stored);
    lacking += stored.length - one.dots.length;
    if (one.dots.length) series.push(one);
  }
  const bySubject = [...groupBy(series, (one) => `${one.group.subject} ${one.metric}`).values()];
  for (const alike of bySubject) {
    const units = new Set(alike.flatMap((one) => one.dots.map((dot) => dot.figure.unit)));
    units.delete(undefined);
    if (units.size > 1) return { series, mixedUnits: { metric: alike[0].metric, units: [...units].sort() } };
  }
  const changes = changesInSeries(series);
  const statuses = new Map(chosenFailures.map(([place, , status]) => [place, status]));
  const leftOut = record.leftOut.map(([reason, uids]) => [reason, uids.filter((uid) => isChosen(uid)).length]);
  return {
    commits,
    line,
    acceptedLine: record.acceptedLine,
    series,
    steps: changes.filter((change) => change.isSure || isExactSeries(change.series)),
    unsure: changes.filter((change) => !change.isSure && !isExactSeries(change.series)),
    breaks: breaksBetweenSeries(bySubject),
    leftOut: leftOut.filter(([, points]) => points > 0),
    lacking,
    failed: line.filter((place) => statuses.has(place)).map((place) => [place, statuses.get(place)]),
    offLine: places.filter((place) => !onLine.has(place)),
    assumed: line.slice(1).filter((place) => commits[place].isAssumed),
  };
}

/** The breaks within each list of series that measure the same thing, as { differences, change }. */
function breaksBetweenSeries(bySubject) {
  const [pairs, differences] = [[], []];
  for (const alike of bySubject.filter((list) => list.length > 1)) {
    const members = alike.map((series) => ({ series, dots: new Map(series.dots.map((dot) => [dot.place, dot])) }));
    const places = [...new Set(members.flatMap(({ dots }) => [...dots.keys()]))].sort((a, b) => a - b);
    for (let index = 1; index < places.length; index += 1) {
      const [earlier, place, later] = places.slice(index - 1, index + 2);
      const ending = members.filter(({ dots }) => dots.has(earlier) && !(dots.has(place) && dots.has(later)));
      for (const { series, dots } of members) {
        if (!ending.length || !dots.has(place) || dots.has(earlier)) continue;
        const unlike = (one) => differencesOfSeries(one.series, series);
        const [old] = ending.toSorted((one, other) => unlike(one).length - unlike(other).length);
        pairs.push([{ ...series, dots: [old.dots.get(place) ?? old.dots.get(earlier), dots.get(place)] }, 1]);
        differences.push(unlike(old));
      }
    }
  }
  return comparedWithPrevious(pairs)
    .map((change, number) => ({ differences: differences[number], change }))
    .sort((one, other) => dotAfter(one.change).place - dotAfter(other.change).place);
}

function differencesOfSeries(old, recent) {
  return old.group.circumstances
    .map(([key, before], column) => ({ key, before, after: recent.group.circumstances[column][1] }))
    .filter(({ before, after }) => before !== after);
}
