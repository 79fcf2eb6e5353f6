// Which plots a view gets, and their dots. See plot.js for what a plot is.

import { curveSets, nameLines, numericAxis } from "./curves.js";
import { counted, groupBy, numberText } from "./dom.js";
import { isNumeric } from "./expression.js";
import { isSpeed } from "./factors.js";
import { MOST_INTERVALS, MOST_LABELLED_ROWS, seriesStyle } from "./plot.js";
import { figureOf, MOST_SHOWN_RUNS, shortUid, valueText } from "./program.js";
import { frontOf } from "./ranking.js";
import { tradeOffOf } from "./trade_offs.js";

const MOST_CHOICES = 8;
const MOST_SEARCHES = 6;
const MOST_ROWS = 16;
const TIME_UNITS = [
  [1, "s"],
  [1e-3, "ms"],
  [1e-6, "µs"],
  [1e-9, "ns"],
];

/** Many rows lie closer together, but each still has room for its label. */
const heightFor = (rows) => 70 + Math.max(110, 26 * Math.min(rows, 32), 18 * Math.min(rows, MOST_LABELLED_ROWS));

const hasLongName = (names) => names.some((name) => name.length > 32);

function secondsText(value) {
  const [size, unit] = TIME_UNITS.find(([least]) => Math.abs(value) >= least * 0.999) ?? TIME_UNITS[0];
  return `${numberText(value / size)} ${unit}`;
}

function metricAxis(metric, points) {
  const medians = points.map((point) => figureOf(point, metric).median);
  const least = Math.min(...medians);
  const isLog = least > 0 && Math.max(...medians) > (metric.exact ? 100 : 8) * least;
  const unit = ["", "s"].includes(metric.unit) ? "" : ` (${metric.unit})`;
  const direction = metric.sign ? `, ${metric.sign > 0 ? "lower" : "higher"} is better` : "";
  const title = `${metric.label}${unit}${direction}${isLog ? ", log scale" : ""}`;
  return { title, isLog, fromZero: true, format: metric.unit === "s" ? secondsText : undefined };
}

/** A point's dot. Each coordinate is a figure, which brings its interval, or a plain number. */
function dotOf(point, x, y) {
  return {
    point,
    isHollow: point.stage === "search",
    x: x.median ?? x,
    y: y.median ?? y,
    xRange: x.range,
    yRange: y.range,
  };
}

/** A set for each series, of the dots that `dotsOf` gives for its points. */
function seriesSets(view, points, dotsOf) {
  const groups = [...groupBy(points, (point) => view.seriesOf[point.index])].sort(([one], [other]) => one - other);
  return groups.map(([number, own]) => ({
    name: view.seriesNames[number],
    ...seriesStyle(number),
    dots: own.flatMap(dotsOf),
  }));
}

function agreeIn({ program }, points, key) {
  const codes = program.fieldsByKey.get(key)?.codes ?? [];
  return points.every((point) => codes[point.index] === codes[points[0].index]);
}

export function tradeOffPlots(view) {
  const found = tradeOffOf(view);
  if (!found) return [];
  const { metric, other, points, groups } = found;
  const fronts = groups.map((group) => frontOf(group, metric, other));
  const onFront = new Set(fronts.flat());
  const sets = seriesSets(view, points, (point) => {
    const dot = dotOf(point, figureOf(point, metric), figureOf(point, other));
    dot.keepsBars = onFront.has(point);
    return dot;
  });
  const lines = [];
  for (const [number, group] of groups.entries()) {
    const dots = fronts[number].map((point) => ({
      x: figureOf(point, metric).median,
      y: figureOf(point, other).median,
    }));
    const isOneSeries = group.every((point) => view.seriesOf[point.index] === view.seriesOf[group[0].index]);
    const colour = isOneSeries ? seriesStyle(view.seriesOf[group[0].index]).colour : "muted";
    lines.push({ isLine: true, stepped: "before", colour, dots, point: fronts[number][0] });
  }
  sets.push(...lines.filter((line) => line.dots.length > 1));
  const naming = nameLines(
    view,
    lines,
    view.per.filter((key) => groups.every((group) => agreeIn(view, group, key))),
  );
  let caption = "A line joins each Pareto front: the points that no like point beats in both. Bars are 95% intervals";
  caption += points.length > MOST_INTERVALS ? ", drawn only on a front." : ".";
  const scores = [metric, other].filter(
    (one) => new Set(points.map((point) => figureOf(point, one).estimatedCases)).size > 1,
  );
  if (scores.length) caption += ` The ${scores[0].label} of different cases cannot be compared, and shares no front.`;
  caption += naming;
  // Without intervals to give it a scale, an axis that is cut would make any difference in a score look large.
  const fromZero = other.exact && other.sign < 0 && !points.every((point) => figureOf(point, other).score);
  const axes = { x: metricAxis(metric, points), y: { ...metricAxis(other, points), fromZero } };
  return [
    {
      title: `${other.label} against ${metric.label}`,
      caption,
      ...axes,
      sets,
      points,
      metric,
      height: 400,
      isWide: true,
    },
  ];
}

/** Gives each point a shift between -0.5 and 0.5, so that the series within one row of a plot lie side by side. */
function seriesShifts({ seriesOf }, { codes }, points) {
  const rows = new Map();
  for (const [code, own] of groupBy(points, (point) => codes[point.index])) {
    rows.set(
      code,
      [...new Set(own.map((point) => seriesOf[point.index]))].sort((one, other) => one - other),
    );
  }
  return (point) => {
    const row = rows.get(codes[point.index]);
    return (row.indexOf(seriesOf[point.index]) + 0.5) / row.length - 0.5;
  };
}

/** Whether the values are numbers with a place each. 1.1 and 1.10 are versions. */
function isQuantity(field, codes) {
  const values = codes.filter((code) => code >= 0).map((code) => field.values[code]);
  return values.every(isNumeric) && new Set(values.map(Number)).size === values.length;
}

function curvePlot(view, field, codes, charted) {
  const { axis, places } = numericAxis(field, codes);
  const dot = (point) => dotOf(point, places.get(field.codes[point.index]), figureOf(point, view.metric));
  const { sets, caption } = curveSets(view, field, places, charted);
  const y = metricAxis(view.metric, charted);
  return { caption, x: axis, y, sets: [...seriesSets(view, charted, dot), ...sets], height: 300 };
}

/** A curve for each other main rate: one stage of the work may slow down with its size, while another does not. */
function rateCurvePlots(view, field) {
  const { program } = view;
  const rates = program.metrics.filter((one) => one.isMain && one.sign < 0 && isSpeed(one));
  if (rates.length < 2 || !program.problem.includes(field.key)) return [];
  const plots = [];
  for (const metric of rates.filter((one) => one !== view.metric)) {
    const points = view.points.filter((point) => figureOf(point, metric));
    const codes = codesOf(field, points);
    if (codes.filter((code) => code >= 0).length < 2 || !isQuantity(field, codes)) continue;
    const title = `${metric.label} by ${field.key}`;
    plots.push({ title, points, metric, ...curvePlot({ ...view, metric }, field, codes, points) });
  }
  return plots;
}

const codesOf = (field, points) =>
  [...new Set(points.map((point) => field.codes[point.index]))].sort((one, other) => one - other);

/** A plot for each choice or circumstance that has several values among these points. */
export function choicePlots(view, charted) {
  const { program, metric } = view;
  const plots = [];
  const choices = program.varying.filter((field) => field.kind === "choice");
  const circumstances = program.varying.filter((field) => field.kind === "circumstance" && field.key !== "commit");
  for (const field of [...choices, ...circumstances]) {
    const codes = codesOf(field, charted);
    if (codes.filter((code) => code >= 0).length < 2) continue;
    const names = codes.map((code) => valueText(field, code));
    const plot = { title: `${metric.label} by ${field.key}`, caption: "", points: charted };
    if (field.kind === "choice" && isQuantity(field, codes)) {
      plots.push({ ...plot, ...curvePlot(view, field, codes, charted), field });
      continue;
    }
    const places = new Map(codes.map((code, place) => [code, place]));
    const shiftOf = seriesShifts(view, field, charted);
    const dot = (point) =>
      dotOf(point, figureOf(point, metric), places.get(field.codes[point.index]) + 0.6 * shiftOf(point));
    const sets = seriesSets(view, charted, dot);
    const height = heightFor(names.length * (sets.length > 2 && names.length < 6 ? 2 : 1));
    const isWide = names.length > MOST_ROWS || hasLongName(names);
    if (names.length > MOST_LABELLED_ROWS) plot.caption = `Only some of the ${names.length} values are labelled.`;
    plots.push({ ...plot, x: metricAxis(metric, charted), y: { names }, sets, height, isWide });
  }
  if (plots.length > MOST_CHOICES) {
    plots[MOST_CHOICES - 1].caption +=
      ` ${counted(plots.length - MOST_CHOICES, "more choice")} also vary. Narrow the filter to chart them.`;
  }
  const shown = plots.slice(0, MOST_CHOICES);
  const withRates = shown.map((plot) => [plot, ...(plot.field ? rateCurvePlots(view, plot.field) : [])]);
  // The curves that belong together come first, and so lie side by side.
  return withRates.sort((one, other) => other.length - one.length).flat();
}

/** For each problem that `tune` searched, its points in the order in which they were measured. */
export function tuningPlots({ program, metric, per, points: chosen }, charted) {
  const searches = program.grouped(
    charted.filter((point) => point.stage),
    per,
  );
  return searches.slice(0, MOST_SEARCHES).map((group) => {
    const points = ["search", "contest"].flatMap((stage) => group.filter((point) => point.stage === stage));
    const dots = points.map((point, place) => dotOf(point, place + 1, figureOf(point, metric)));
    const having = (test) => dots.filter((dot) => test(dot.point));
    const ringed = (test) => having(test).map((dot) => ({ ...dot, isHollow: true }));
    const front = points.flatMap((point) => point.decision?.front ?? []);
    const isChosen = (point) => point.decision || front.includes(point.uid);
    const sets = [
      {
        name: "brief trial",
        colour: "series-0",
        shape: "circle",
        isHollow: true,
        dots: having((point) => point.stage === "search"),
      },
      { name: "final round", colour: "series-1", shape: "circle", dots: having((point) => point.stage === "contest") },
      {
        name: "default",
        colour: "text",
        shape: "rect",
        isHollow: true,
        radius: 12,
        dots: ringed((point) => point.isDefault),
      },
      {
        name: "tune's choice",
        colour: "series-2",
        shape: "circle",
        isHollow: true,
        radius: 13,
        dots: ringed(isChosen),
      },
    ];
    for (const { y } of having((point) => point.isDefault)) {
      sets.push({
        isLine: true,
        dashes: [5, 4],
        colour: "muted",
        dots: [
          { x: 0, y },
          { x: dots.length + 1, y },
        ],
      });
    }
    const name = program.groupName(points[0], per);
    let caption =
      "The best of many brief trials is partly luck, so tune measures its leaders again, in turn with the default.";
    const failed = chosen.filter((point) => point.stage && point.status !== "ok");
    const own = failed.filter((point) => program.groupName(point, per) === name);
    if (own.length) caption += ` Not drawn: ${counted(own.length, "trial")} that failed.`;
    if (searches.length > MOST_SEARCHES)
      caption += ` ${MOST_SEARCHES} of ${searches.length} problems are charted. Filter for another.`;
    return {
      title: name ? `Tuning ${name}` : "Tuning",
      caption,
      x: { title: "points that worked, in order", isWhole: true },
      y: metricAxis(metric, points),
      sets: sets.filter((set) => set.dots.length),
      points,
      height: 320,
      isWide: searches.length === 1,
    };
  });
}

/** The points with the highest scores, as the rows of a plot, and a sentence if some are left out. */
function topRows(program, points, score) {
  const scored = points.map((point) => ({ point, score: score(point) }));
  const top = scored
    .sort((one, other) => other.score - one.score)
    .slice(0, MOST_ROWS)
    .map(({ point }) => point);
  const fields = program.fieldsOf(program.labels);
  const labels = top.map((point) => program.rowLabel(point) || shortUid(point));
  const hasTwin = (name) => labels.indexOf(name) !== labels.lastIndexOf(name);
  const names = labels.map((name, place) => (hasTwin(name) ? `${name} · ${shortUid(top[place])}` : name));
  let note = fields.length ? ` Rows: ${fields.map(({ key }) => key).join(" · ")}.` : "";
  if (top.length < points.length) note += ` These are the ${MOST_ROWS} widest of ${counted(points.length, "point")}.`;
  return { top, names, note };
}

export function tailPlots({ program, metric }, charted) {
  const base = program.metric(metric.tailOf) ?? metric;
  const tails = program.metrics.filter((one) => one.tailOf === base.key);
  tails.sort((one, other) => one.key.localeCompare(other.key));
  const having = charted.filter((point) => figureOf(point, base) && tails.some((tail) => figureOf(point, tail)));
  if (!having.length || base.sign < 0) return [];
  const highest = (point) => Math.max(...tails.map((tail) => figureOf(point, tail)?.median ?? 0));
  const { top, names, note } = topRows(program, having, (point) => highest(point) / figureOf(point, base).median);
  const sets = [base, ...tails].map((one, number) => {
    const name = one === base ? "median" : one.key.slice(base.key.length + 1);
    const dots = top
      .filter((point) => figureOf(point, one))
      .map((point) => {
        const { median, text } = figureOf(point, one);
        return { point, x: median, y: top.indexOf(point), text: `${name} ${text}` };
      });
    return { name, ...seriesStyle(number), dots };
  });
  const caption = `The median, and each percentile that a point has enough values for.${note}`;
  const axes = { x: metricAxis(base, top), y: { names } };
  return [
    {
      title: `Tail of ${base.label}`,
      isWide: hasLongName(names),
      caption,
      ...axes,
      sets: sets.filter((set) => set.dots.length),
      points: top,
      height: heightFor(top.length),
    },
  ];
}

export function spreadPlots(view, charted) {
  const { program, metric } = view;
  const runsOf = (point) => figureOf(point, metric).runs.slice(0, MOST_SHOWN_RUNS);
  const shares = (point) => runsOf(point).map((value) => value / figureOf(point, metric).median - 1);
  const repeated = charted.filter((point) => runsOf(point).length > 1 && figureOf(point, metric).median > 0);
  if (!repeated.length) return [];
  const { top, names, note } = topRows(
    program,
    repeated,
    (point) => Math.max(...shares(point)) - Math.min(...shares(point)),
  );
  const dots = (point) =>
    shares(point).map((x, run) => ({ point, x, y: top.indexOf(point), text: `run ${run + 1}: ${percentText(x)}` }));
  const isCut = top.some((point) => figureOf(point, metric).runs.length > MOST_SHOWN_RUNS);
  const caption = `Each dot is one run${isCut ? ", of a point's first 200" : ""}.${note}`;
  const axes = { x: { title: `${metric.label}, from its point's median`, format: percentText }, y: { names } };
  return [
    {
      title: "How much the runs vary",
      isWide: hasLongName(names),
      caption,
      ...axes,
      sets: seriesSets(view, top, dots),
      points: top,
      height: heightFor(top.length),
    },
  ];
}

export const percentText = (share) => `${share > 0 ? "+" : ""}${Number((100 * share).toFixed(1))}%`;
