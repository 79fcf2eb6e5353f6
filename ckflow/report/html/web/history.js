// Figures over commits: the headline, chart and table of the history of a view's points.

import { counted, element, groupBy, numberText, simpleTable } from "./dom.js";
import { factorWords, isSpeed } from "./factors.js";
import { chosenVersionKeys } from "./filter.js";
import { seriesStyle } from "./plot.js";
import { percentText } from "./plots.js";
import { historyOfRecord } from "./record.js";
import { HistoryText } from "./record_text.js";
import { dotAfter, mediansOfSeries, weightOfChange } from "./series.js";
import { meanOfFigures } from "./steps.js";
import { COLOURS } from "./view.js";

const MOST_STEPS = 200;
/** From this ratio on, a card gives a step as a factor. */
const LARGE_STEP = 1.5;
const historiesOfViews = new WeakMap();

/** The history of a view's points, with its `text`. Null unless they span several commits. */
function historyOf(view) {
  if (!historiesOfViews.has(view)) historiesOfViews.set(view, view.program.history && findHistory(view));
  return historiesOfViews.get(view);
}

function findHistory({ program, points, metric, state }) {
  const { whole, experiments, words } = program.history;
  const uids = new Set(points.map((point) => point.uid));
  const isFiltered = points.length < program.points.length;
  const holdsAll = (record) => record.uids.filter((uid) => uids.has(uid)).length === uids.size;
  const record = (isFiltered && experiments.find(holdsAll)) || whole;

  // A point that is too old to be in the page cannot be filtered, so it goes with its series.
  const choosesCommits = chosenVersionKeys(program, state).has("commit");
  const chosenGroups = new Set(record.groups.filter((group) => group.dots.some(([, uid]) => uids.has(uid))));
  const isChosen = (uid, group) => (uid ? uids.has(uid) : !choosesCommits && (!isFiltered || chosenGroups.has(group)));
  const found = historyOfRecord(record, isChosen, state.has("metric") ? metric?.key : undefined);
  const measured = new Set(found.series.flatMap((series) => series.dots.map((dot) => dot.place))).size;
  if (found.mixedUnits) return found;
  if (!measured || found.line.length + found.offLine.length < 2) return null;

  const text = new HistoryText(found, words);
  const notes = text.notes();
  if (program.total > program.points.length && (isFiltered || state.has("metric"))) {
    notes.push(
      "Points that are too old to be in this page bring only their first metric. They go with their series, or are " +
        "left out if the filter names commits. For the exact answer: ckflow show history --where",
    );
  }
  return { ...found, measured, text, notes, choosesCommits };
}

export function historyFinding(view) {
  const found = historyOf(view);
  const { program, points } = view;
  // A sweep or a search that merely went on at a later commit keeps its own headline.
  if (!found || points.some((point) => point.stage)) return null;
  if (found.mixedUnits) {
    const { metric, units } = found.mixedUnits;
    return {
      title: `No history of ${metric}`,
      text: `It is in '${units[0]}' in some points and in '${units[1]}' in others, which cannot be converted.`,
    };
  }
  const isAskedFor = program.circumstances.includes("commit") || found.choosesCommits;
  if (!found.steps.length && !found.breaks.length && !found.offLine.length && !isAskedFor) return null;
  const findings = found.steps
    .toSorted((one, other) => weightOfChange(other) - weightOfChange(one))
    .map((step) => {
      const cells = found.text.cells(step);
      const { words, ends } = stepWords(step, cells);
      const interval = ends && `95% interval ${ends}.`;
      return {
        point: program.byUid.get(dotAfter(step).uid),
        name: step.series.group.name,
        figure: words,
        label: `${cells.commit} ${cells.subject}`,
        text: [interval, cells.note && `Caution: ${cells.note}.`, cells.accepted && `Accepted: ${cells.accepted}`]
          .filter(Boolean)
          .join(" "),
      };
    });
  const breaks = found.text.breakNotes().length;
  let title = findings.length ? counted(findings.length, "step") : "No step";
  if (breaks) title += ` and ${counted(breaks, "break")}`;
  return {
    title: `${title} in ${found.text.metrics.join(", ")} over ${counted(found.measured, "commit")}`,
    text: [
      `A step is a lasting change beyond the noise. These points form ${found.series.length} series.`,
      ...(findings.length ? [] : found.notes),
    ].join(" "),
    findings,
  };
}

/** A step's size and direction, such as "12.0% lower: better" or "2.1 times as fast", and the ends of its interval. */
function stepWords(step, { verdict }) {
  const judged = (words) => (verdict ? `${words}: ${verdict}` : words);
  const direction = step.after < step.before ? "lower" : "higher";
  if (!step.ratio) return { words: judged(`${numberText(Math.abs(step.after - step.before))} ${direction}`), ends: "" };
  const [ratio, ...ends] = step.ratio;
  if (Math.max(ratio, 1 / ratio) < LARGE_STEP) {
    const size = `${(100 * Math.abs(ratio - 1)).toFixed(1)}% ${direction}`;
    return { words: judged(size), ends: ends.map((end) => percentText(end - 1)).join(" to ") };
  }
  const { unit = "", better } = step.series.dots.findLast((dot) => dot.figure.better)?.figure ?? {};
  const metric = { unit, sign: { lower: 1, higher: -1 }[better] ?? 0 };
  const factor = factorWords(metric, ratio, ends);
  return isSpeed(metric) ? factor : { ...factor, words: judged(factor.words) };
}

export function historyPlots(view) {
  const found = historyOf(view);
  if (!found?.text || found.measured < 2) return [];
  const stepsBySeries = groupBy(found.steps, (step) => step.series);
  const drawable = found.series
    .map((series) => {
      const steps = stepsBySeries.get(series) ?? [];
      const level = steps[0]?.before ?? meanOfFigures(mediansOfSeries(series));
      return { series, steps, level, largest: Math.max(0, ...steps.map(weightOfChange)) };
    })
    .filter(({ level }) => level > 0)
    .sort((one, other) => other.largest - one.largest);
  if (!drawable.length) return [];
  const { byUid, history } = view.program;
  const { groups } = history.whole;
  const columns = new Map(found.line.map((place, x) => [place, x]));
  const sets = [];
  const marks = [];
  for (const [number, { series, steps, level }] of drawable.slice(0, COLOURS).entries()) {
    const change = (value) => value / level - 1;
    // Among few series, each keeps its colour under any filter.
    const style = seriesStyle(
      groups.length <= COLOURS && groups.includes(series.group) ? groups.indexOf(series.group) : number,
    );
    const dots = series.dots.map(({ place, uid, figure }) => ({
      x: columns.get(place),
      y: change(figure.median),
      yRange: figure.score && [figure.score.low, figure.score.high].map((end) => change(end * figure.score.whole)),
      point: byUid.get(uid),
      text: `${percentText(change(figure.median))} at ${found.text.commitName(place)}`,
    }));
    const levels = series.dots.map(({ place }) => ({
      x: columns.get(place),
      y: change(steps.findLast((step) => dotAfter(step).place <= place)?.after ?? level),
    }));
    sets.push(
      { name: series.group.name, ...style, dots },
      { isLine: true, stepped: "before", colour: style.colour, dots: levels },
    );
    for (const step of steps) {
      const { size, commit, subject, accepted } = found.text.cells(step);
      marks.push({
        x: columns.get(dotAfter(step).place),
        y: change(step.after),
        point: byUid.get(dotAfter(step).uid),
        isHollow: true,
        text: `${accepted ? "accepted " : ""}step of ${size} at ${commit} ${subject}`,
      });
    }
  }
  if (marks.length)
    sets.push({ name: "step", colour: "text", shape: "rectRot", radius: 10, isHollow: true, dots: marks });
  let caption = "Each dot is a commit's median, as a change from the first level of its series.";
  if (sets.some((set) => set.dots.some((dot) => dot.yRange))) caption += " Bars are a score's sampling interval.";
  if (found.breaks.length) caption += " A series starts anew at a break, so the change across one is not drawn.";
  if (drawable.length > COLOURS)
    caption += ` These are ${COLOURS} of ${drawable.length} series, largest step first. Filter for others.`;
  const points = [...new Set(sets.flatMap((set) => set.dots.map((dot) => dot.point)))].filter(Boolean);
  const x = { title: "commits, oldest first", names: found.line.map((place) => found.commits[place].hash) };
  const y = { title: `change in ${found.text.metrics.join(", ")}`, format: percentText };
  return [{ title: "Over commits", caption, x, y, sets, points, height: 360, isWide: true }];
}

export function stepsCard(view) {
  const found = historyOf(view);
  if (!found?.steps?.length) return null;
  const shown = found.steps.slice(-MOST_STEPS);
  const cells = found.steps.map((step) => found.text.cells(step));
  const unused = ["note", "accepted"].filter((key) => !cells.some((own) => own[key]));
  const rows = shown.map((step) => {
    const findings = Object.entries(found.text.cells(step)).filter(([key]) => !unused.includes(key));
    return [...step.series.group.labels, ...findings];
  });
  const notes = [...found.notes];
  if (found.steps.length > MOST_STEPS) notes.push(`These are the latest ${MOST_STEPS}. For all: ckflow show history`);
  return element(
    "section",
    { id: "steps", class: "card wide" },
    element("h2", {}, "Steps"),
    simpleTable(
      rows[0].map(([key]) => key),
      rows.map((row) => row.map(([, text]) => text)),
    ),
    notes.map((note) => element("p", {}, note)),
  );
}
