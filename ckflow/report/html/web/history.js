// Figures over commits. The steps were found among all the points, and a view only chooses which to show.

import { counted, element, simpleTable } from "./dom.js";
import { seriesStyle } from "./plot.js";
import { percentText } from "./plots.js";
import { COLOURS } from "./view.js";

const MOST_STEPS = 200;

/** The series and steps of a view's points. Null unless those span several commits and show the series' metric. */
function historyOf({ program, points, metric, state }) {
  if (!program.history) return null;
  const uids = new Set(points.map((point) => point.uid));
  const numbers = new Set(points.map((point) => point.series));
  // A point that is too old to be in the page cannot be filtered, so it goes with its series.
  const choosesCommits = state.has("is.commit") || (state.get("q") ?? "").includes("commit");
  const isChosen = (uid) => (uid ? uids.has(uid) : !choosesCommits);
  const series = program.history.series
    .map((one, number) => ({ ...one, number }))
    .filter((one) => numbers.has(one.number) && (!state.has("metric") || one.metric === metric.key))
    .map((one) => ({ ...one, dots: one.dots.filter(([, , uid]) => isChosen(uid)) }));
  const commits = new Set(series.flatMap((one) => one.dots.map(([place]) => place)));
  if (commits.size < 2) return null;
  const shown = new Set(series.map((one) => one.number));
  const steps = program.history.steps.filter((step) => shown.has(step.series) && isChosen(step.uid));
  return { series, steps, commits: commits.size };
}

export function historyFinding(view) {
  const found = historyOf(view);
  const { program, points } = view;
  // A sweep or a search that merely went on at a later commit keeps its own headline.
  if (!found || points.some((point) => point.stage)) return null;
  if (!found.steps.length && !program.circumstances.includes("commit")) return null;
  const size = (step) => Math.abs(Math.log(step.after / step.before)) || 0;
  const findings = [...found.steps]
    .sort((one, other) => size(other) - size(one))
    .map(({ cells, series, uid }) => ({
      point: program.byUid.get(uid),
      name: program.history.series[series].name,
      figure: `${cells.size} ${cells.verdict}`,
      label: `${cells.commit} ${cells.subject}`,
      text: [cells["95% interval"] && `95% interval ${cells["95% interval"]}.`, cells.note && `Caution: ${cells.note}.`]
        .filter(Boolean)
        .join(" "),
    }));
  const metrics = [...new Set(found.series.map((one) => one.metric))].join(", ");
  const steps = findings.length ? counted(findings.length, "step") : "No step";
  return {
    title: `${steps} in ${metrics} over ${counted(found.commits, "commit")}`,
    text: [
      `A step is a lasting change beyond the noise. These points form ${found.series.length} series.`,
      ...(findings.length ? [] : program.history.notes),
    ].join(" "),
    findings,
  };
}

export function historyPlots(view) {
  const found = historyOf(view);
  const drawable = found?.series.filter((one) => one.level > 0 && one.dots.length > 0) ?? [];
  if (!drawable.length) return [];
  const { byUid, history } = view.program;
  const sets = [];
  const marks = [];
  for (const [place, series] of drawable.slice(0, COLOURS).entries()) {
    const change = (value) => value / series.level - 1;
    const style = seriesStyle(history.series.length > COLOURS ? place : series.number);
    const dots = series.dots.map(([x, value, uid]) => {
      return {
        x,
        y: change(value),
        point: byUid.get(uid),
        text: `${percentText(change(value))} at ${history.commits[x].join(" ")}`,
      };
    });
    const steps = history.steps.filter((step) => step.series === series.number);
    const levels = dots.map(({ x }) => ({
      x,
      y: change(steps.findLast((step) => step.place <= x)?.after ?? series.level),
    }));
    sets.push(
      { name: series.name, ...style, dots },
      { isLine: true, stepped: "before", colour: style.colour, dots: levels },
    );
    for (const { place: x, after, uid, cells } of steps.filter((step) => found.steps.includes(step))) {
      marks.push({
        x,
        y: change(after),
        point: byUid.get(uid),
        isHollow: true,
        text: `step of ${cells.size} at ${cells.commit} ${cells.subject}`,
      });
    }
  }
  if (marks.length)
    sets.push({ name: "step", colour: "text", shape: "rectRot", radius: 10, isHollow: true, dots: marks });
  let caption = "Each dot is a commit's median, as a change from the first level of its series.";
  if (drawable.length > COLOURS)
    caption += ` These are ${COLOURS} of ${drawable.length} series, largest step first. Filter for others.`;
  const points = [...new Set(sets.flatMap((set) => set.dots.map((dot) => dot.point)))].filter(Boolean);
  const x = { title: "commits, oldest first", names: history.commits.map(([hash]) => hash) };
  const y = { title: `change in ${[...new Set(drawable.map((one) => one.metric))].join(", ")}`, format: percentText };
  return [{ title: "Over commits", caption, x, y, sets, points, height: 360, isWide: true }];
}

export function stepsCard(view) {
  const steps = historyOf(view)?.steps ?? [];
  if (!steps.length) return null;
  const { columns, notes } = view.program.history;
  const rows = steps.slice(-MOST_STEPS).map((step) => columns.map((key) => step.cells[key]));
  const cut = steps.length > MOST_STEPS ? [`These are the latest ${MOST_STEPS}. For all: ckflow show history`] : [];
  const remarks = [...notes, ...cut].map((note) => element("p", {}, note));
  return element(
    "section",
    { id: "steps", class: "card wide" },
    element("h2", {}, "Steps"),
    simpleTable(columns, rows),
    remarks,
  );
}
