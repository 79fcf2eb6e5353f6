// A view: the chosen points, and how to show them. The headline, every chart and the table are drawn from one.

import { isNumeric } from "./expression.js";
import { choosePoints } from "./filter.js";

export const COLOURS = 8;

export function makeView(program, state) {
  const { points, error, meaning } = choosePoints(program, state);
  const metric = program.shownMetric(state, points);
  const baseline = program.byUid.get(state.get("baseline"));
  const per = [...new Set([...program.circumstances, ...program.problem, ...state.getAll("per")])];
  const colourKeys = state.get("colour") ? [state.get("colour")] : usualColourKeys(program);
  // Series are numbered among all the points, so that each keeps its colour under any filter.
  const seriesNames = [];
  const seriesOf = [];
  for (const group of program.grouped(program.points, colourKeys)) {
    for (const point of group) seriesOf[point.index] = seriesNames.length;
    seriesNames.push(program.groupName(group[0], colourKeys));
  }
  return { program, state, points, error, meaning, metric, baseline, per, seriesNames, seriesOf };
}

/**
 * Circumstances such as the library or, if those are all alike, a choice that colours can tell apart.
 * In a sweep, one that names the rivals comes before a part of the problem, which often has an axis of its own.
 */
function usualColourKeys(program) {
  if (program.colours.length) return program.colours;
  const namesRivals = ({ key, kind, values, codes }) =>
    kind === "choice" && !program.problem.includes(key) && !values.every(isNumeric) && !codes.includes(-1);
  const rivals = program.points.some((point) => point.stage) ? [] : program.varying.filter(namesRivals);
  const candidates = [...rivals.map(({ key }) => key), ...program.problem].map((key) => [key]);
  return candidates.find((keys) => program.grouped(program.points, keys).length <= COLOURS) ?? [];
}
