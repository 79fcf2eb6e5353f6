// The cards that hold the plots, each with its legend and the warnings of the points in it.

import { byId, counted, element, fill, groupBy, shortened } from "./dom.js";
import { historyPlots, stepsCard } from "./history.js";
import { cutLabels } from "./labels.js";
import { drawPlot } from "./plot.js";
import { choicePlots, spreadPlots, tailPlots, tradeOffPlots, tuningPlots } from "./plots.js";
import { profileCard } from "./profiles.js";
import { figureOf, figureText, shortUid, warningKind } from "./program.js";
import { timelineCard } from "./timeline.js";

const MOST_IN_LEGEND = 16;
const MOST_NAMED = 6;
/** On a phone, a name in a legend is cut to one line. */
const NARROW_SCREEN = 600;
const LONGEST_ON_NARROW = 44;
const undrawn = new Map();
let drawnCharts = [];

// A plot is drawn when it nears the screen, so that a filter on thousands of points answers at once.
const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const entry of entries) {
      if (entry.isIntersecting) drawNow(entry.target);
    }
  },
  { rootMargin: "100px" },
);

function drawNow(canvas) {
  const draw = undrawn.get(canvas);
  if (draw) drawnCharts.push(draw());
  undrawn.delete(canvas);
  nearScreen.unobserve(canvas);
}

export function drawAll() {
  for (const canvas of undrawn.keys()) drawNow(canvas);
}

export function showFigures(view) {
  for (const chart of drawnCharts) chart.destroy();
  drawnCharts = [];
  undrawn.clear();
  nearScreen.disconnect();

  const charted = view.metric ? view.points.filter((point) => figureOf(point, view.metric)) : [];
  const cards = (plots) => plots.map((plot) => figureCard(view, plot));
  const cardsOf = (...makers) => (charted.length ? cards(makers.flatMap((make) => make(view, charted))) : []);
  fill(
    byId("charts"),
    cards(historyPlots(view)),
    stepsCard(view),
    timelineCard(view, (plot) => [legendOf(plot), frameOf(view, plot, { "aria-label": `${plot.title} over time` })]),
    cardsOf(tuningPlots, tradeOffPlots, choicePlots, tailPlots, spreadPlots),
    profileCard(view),
  );
  if (!byId("charts").querySelector("figure")) byId("charts").prepend(warningList(view, view.points) || "");
}

function frameOf(view, plot, attributes) {
  const canvas = element("canvas", { role: "img", ...attributes, onfocus: () => drawNow(canvas) });
  const frame = element("div", { class: "plot" }, canvas);
  frame.style.height = `${plot.height}px`;
  undrawn.set(canvas, () => drawPlot(canvas, plot, (dot) => dotLines(view, plot, dot)));
  nearScreen.observe(canvas);
  return frame;
}

function figureCard(view, plot) {
  const label = `${plot.title}, ${counted(plot.points.length, "point")}. Left and right arrows go through them, and Enter opens one.`;
  const frame = frameOf(view, plot, { tabindex: 0, "aria-label": label });
  const caption = element("figcaption", {}, element("h2", {}, plot.title), element("p", {}, plot.caption));
  return element(
    "figure",
    { class: plot.isWide ? "card wide" : "card" },
    caption,
    legendOf(plot),
    frame,
    warningList(view, plot.points),
  );
}

function dotLines({ program, metric }, plot, { point, text }) {
  if (!point) return [text];
  const metrics = program.metrics.filter(
    (one) => (one === (plot.metric ?? metric) || one.key === program.tradeOff) && figureOf(point, one),
  );
  return [
    shortened(program.label(point) || shortUid(point), 200),
    text,
    ...metrics.map((one) => `${one.label} ${figureText(point, one)}`),
    point.warnings.map(warningKind).join(", "),
  ];
}

function lineEntry({ lineName, dashes }) {
  let end = 0;
  const stops = (dashes.length ? dashes : [1]).map((length, place) => {
    end += length;
    return `${place % 2 ? "transparent" : "currentcolor"} ${end - length}px ${end}px`;
  });
  const mark = element("i", { class: "mark line" });
  mark.style.background = `repeating-linear-gradient(90deg, ${stops.join()})`;
  return element("li", { title: lineName }, mark, shortened(lineName, 80));
}

function legendOf(plot) {
  const entry = ({ name, colour, shape, isHollow }, label = name) => {
    const mark = element("i", { class: `mark ${shape}${isHollow ? " hollow" : ""}` });
    mark.style.color = `var(--${colour})`;
    return element("li", { title: name }, mark, label);
  };
  const named = plot.sets.filter((set) => set.name);
  const listed = named.slice(0, MOST_IN_LEGEND);
  const names = listed.map((set) => set.name);
  const labels = innerWidth < NARROW_SCREEN ? cutLabels(names, LONGEST_ON_NARROW) : names;
  const entries = listed.map((set, place) => entry(set, labels[place]));
  if (named.length > MOST_IN_LEGEND) entries.push(element("li", {}, `and ${named.length - MOST_IN_LEGEND} more`));
  const lines = plot.sets.filter((set) => set.lineName).sort((one, other) => one.kind - other.kind);
  for (const [line] of groupBy(lines, ({ kind }) => kind).values()) entries.push(lineEntry(line));
  if (plot.sets.some((set) => !set.isHollow && set.dots.some((dot) => dot.isHollow))) {
    entries.push(entry({ name: "brief trial", colour: "muted", shape: "circle", isHollow: true }));
  }
  if (plot.points.some((point) => point.isSuspect)) entries.push(element("li", {}, "✕ suspect"));
  return element("ul", { class: "legend" }, entries);
}

/** Each kind of warning among some points, with the libraries or other circumstances that have it. */
function warningList({ program }, points) {
  const cases = points.flatMap((point) => point.warnings.map((warning) => ({ point, warning })));
  if (!cases.length) return null;
  const keys = [...new Set(["library", ...program.colours])].filter((key) => program.fieldsByKey.has(key));
  const kinds = [...groupBy(cases, ({ warning }) => warningKind(warning))];
  kinds.sort(([one], [other]) => (other === "suspect") - (one === "suspect"));
  const summaries = [];
  const items = kinds.map(([kind, own]) => {
    const having = [...new Set(own.map(({ point }) => point))];
    const groups = keys.length ? program.grouped(having, keys) : [];
    const names = groups.slice(0, MOST_NAMED).map((group) => `${program.groupName(group[0], keys)} (${group.length})`);
    if (groups.length > MOST_NAMED) names.push(`${groups.length - MOST_NAMED} more`);
    const where = names.length ? ` in ${names.join(", ")}` : "";
    summaries.push(
      where && (kind === "suspect" || groups.length < 3) ? `${kind}${where}` : `${kind} (${having.length})`,
    );
    const advice = own[0].warning.slice(kind.length + 1);
    const share = `, ${having.length} of ${counted(points.length, "point")}${where}.`;
    return element("li", {}, element("b", {}, kind), share, own.length > 1 ? " The first:" : "", advice);
  });
  return element(
    "details",
    { class: "warnings" },
    element("summary", {}, `Warnings: ${summaries.join("; ")}`),
    element("ul", {}, items),
  );
}
