// A view: the chosen points, and how to show them. The headline, every chart and the table are drawn from one.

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

/** Circumstances such as the library or, if those are all alike, a part of the problem that colours can tell apart. */
function usualColourKeys(program) {
  if (program.colours.length) return program.colours;
  const candidates = program.problem.map((key) => [key]);
  return candidates.find((keys) => program.grouped(program.points, keys).length <= COLOURS) ?? [];
}
