// A metric against a numeric choice, with a curve through the points that differ only in that choice.

import { groupBy } from "./dom.js";
import { seriesStyle } from "./plot.js";
import { figureOf } from "./program.js";

/** More cannot be followed by eye. Each colour and problem then gets one curve, through its best points. */
const MOST_CURVES = 24;
const FIRST_GROUPED = 700;
const MOST_TICKS = 12;
/** The lengths of the dashes and gaps that tell lines of one colour apart. */
const DASHES = [[], [7, 4], [2, 3], [9, 3, 2, 3], [14, 4], [2, 8]];

/** The axis for some values of a numeric choice, and the place on it of each value's code. Code -1 is for no value. */
export function numericAxis(field, codes) {
  const places = new Map(codes.filter((code) => code >= 0).map((code) => [code, Number(field.values[code])]));
  const values = [...places.values()].sort((one, other) => one - other);
  const [least, most] = [values[0], values.at(-1)];
  // Values such as 1, 2, 4, 8, 16 would crowd at the left.
  const isSkewed = most >= 16 * least && values[values.length >> 1] < most / 3;
  const isDoubling = values.length > 2 && values.slice(1).every((value, place) => value >= 2 * values[place]);
  const isLog = least > 0 && (isSkewed || (isDoubling && most >= 8 * least));
  const every = Math.ceil(places.size / MOST_TICKS);
  const ticks = [...places].map(([code, value]) => ({ value, label: field.values[code] }));
  const axis = { title: `${field.key}${isLog ? ", log scale" : ""}`, isLog };
  if (every === 1 || codes.includes(-1)) axis.ticks = ticks.filter((_, place) => place % every === 0);
  if (codes.includes(-1)) {
    places.set(-1, isLog ? least / (most / least) ** 0.25 : least - (most - least) / 3);
    axis.ticks.unshift({ value: places.get(-1), label: "(none)" });
  }
  return { axis, places };
}

/** The lines of a plot by a numeric choice, and a caption that says what they join. */
export function curveSets(view, field, places, charted) {
  const { program, metric, seriesOf } = view;
  const codeOf = (point) => field.codes[point.index];
  const sound = charted.filter((point) => codeOf(point) >= 0 && !point.isSuspect && !point.replaced);
  const others = program.varying.filter((one) => one !== field && ["choice", "circumstance"].includes(one.kind));
  const likeness = (point) => {
    let text = `${point.version}`;
    for (const { codes } of others) text += `,${codes[point.index]}`;
    return text;
  };
  const spansValues = (points) => points.some((point) => codeOf(point) !== codeOf(points[0]));
  const curvesOf = (points) => [...groupBy(points, likeness).values()].filter(spansValues);
  // The first few hundred points often show that there are too many curves, and grouping thousands is slow.
  let curves = curvesOf(sound.slice(0, FIRST_GROUPED));
  if (curves.length <= MOST_CURVES) curves = curvesOf(sound);
  let keys = others.map(({ key }) => key);
  let caption = `A line joins the points that differ only in ${field.key}.`;
  if (curves.length > MOST_CURVES) {
    const standing = sound.filter((point) => !point.outdated);
    // The best of different problems would be only the easiest.
    keys = program.problem.filter((key) => key !== field.key);
    const ofColours = metric.sign ? [...groupBy(standing, (point) => seriesOf[point.index]).values()] : [];
    curves = ofColours.flatMap((points) => program.grouped(points, keys)).filter(spansValues);
    const alike = ["colour", ...keys].join(" and ");
    caption = `A line joins the best point of one ${alike} at each ${field.key}, whatever its other choices.`;
    if (curves.length > MOST_CURVES)
      return { sets: [], caption: "There are too many lines to draw. Narrow the filter." };
  }
  const cost = (point) => metric.sign * figureOf(point, metric).median;
  const sets = curves.map((points) => {
    const dots = [];
    for (const [code, own] of groupBy(points, codeOf)) {
      const best = own.reduce((one, other) => (cost(other) < cost(one) ? other : one));
      dots.push({ x: places.get(code), y: figureOf(best, metric).median });
    }
    const series = seriesOf[points[0].index];
    const isOneSeries = points.every((point) => seriesOf[point.index] === series);
    const colour = isOneSeries ? seriesStyle(series).colour : "muted";
    return { isLine: true, colour, point: points[0], dots: dots.sort((one, other) => one.x - other.x) };
  });
  return { sets, caption: sets.length ? caption + nameLines(view, sets, keys) : "" };
}

/**
 * Gives lines the dashes and names that tell those of one colour apart, or else a sentence for the caption.
 * Each has a `point`, which stands for all of its own in the `keys`.
 */
export function nameLines({ program }, lines, keys) {
  const ofColours = [...groupBy(lines, (line) => line.colour).values()];
  const telling = program
    .fieldsOf(keys)
    .filter(({ codes }) => ofColours.some((own) => new Set(own.map(({ point }) => codes[point.index])).size > 1))
    .map(({ key }) => key);
  if (!telling.length) return "";
  const kinds = program.grouped([...new Set(lines.map(({ point }) => point))], telling);
  if (kinds.length > DASHES.length) return ` Lines of one colour differ in ${telling.join(", ")}.`;
  for (const line of lines) {
    line.kind = kinds.findIndex((points) => points.includes(line.point));
    line.dashes = DASHES[line.kind];
    line.lineName = program.groupName(line.point, telling);
  }
  return "";
}
