// A point's figure over time, with its sensors under it on the same time axis.

import { counted, element, fill, selector } from "./dom.js";
import { cutLabels } from "./labels.js";
import { seriesStyle } from "./plot.js";
import { figureOf, shortUid } from "./program.js";
import { changeState } from "./state.js";

const SENSOR_TITLES = { _mhz: "Clock (MHz)", _c: "Temp. (°C)", _w: "Power (W)", _mb: "Memory (MB)" };
const TIMELINE_NAME_LENGTH = 90;
const [FIGURE_HEIGHT, SENSOR_HEIGHT, REASON_HEIGHT, TIME_AXIS_HEIGHT] = [220, 150, 14, 24];
/** Every plot's y axis is this wide, so that their times line up. */
const TIMELINE_AXIS_WIDTH = 70;

/** A line with each moment's value in the middle of that moment. */
function momentsLine({ ends }, name, values, number) {
  const dots = values.map((y, place) => ({ x: ((ends[place - 1] ?? 0) + ends[place]) / 2, y }));
  const known = dots.filter(({ y }) => y !== null);
  return { ...seriesStyle(number), name, shape: "rect", isLine: known.length > 1, dots: known };
}

function metricOverTime(program, point, [name, unit, values]) {
  const { timeline } = point;
  const sets = [momentsLine(timeline, name, values, 0)];
  const metric = program.metric(`${name}_sustained`);
  const sustained = metric && figureOf(point, metric);
  if (sustained && (sustained.unit ?? metric.unit) === unit) {
    const dots = [0, timeline.ends.at(-1)].map((x) => ({ x, y: sustained.median }));
    sets.push({ lineName: metric.label, kind: 0, colour: "muted", isLine: true, dashes: [5, 4], dots });
  }
  return { y: { title: unit ? `${name} (${unit})` : name }, height: FIGURE_HEIGHT, sets };
}

function sensorsOverTime(timeline) {
  return Object.entries(SENSOR_TITLES).map(([ending, title]) => {
    const own = timeline.sensors.filter(([name]) => name.endsWith(ending));
    const sets = own.map(([name, values], number) => momentsLine(timeline, name, values, number + 1));
    return { y: { title }, height: SENSOR_HEIGHT, sets };
  });
}

/** A bar for each time that the board gave a reason. */
function reasonsOverTime({ reasons }) {
  const sets = reasons.flatMap(([reason, spells], row) =>
    spells.map((ends, place) => ({
      ...seriesStyle(5 + row),
      name: place ? "" : `throttling: ${reason}`,
      shape: "rect",
      isLine: true,
      width: 9,
      dots: ends.map((x) => ({ x, y: row })),
    })),
  );
  return { y: { names: reasons.map(() => "") }, height: 60 + REASON_HEIGHT * reasons.length, sets };
}

function timelinePlots(program, point) {
  const { timeline } = point;
  const every = [
    ...timeline.figures.map((figure) => metricOverTime(program, point, figure)),
    ...sensorsOverTime(timeline),
    reasonsOverTime(timeline),
  ];
  const plots = every.filter((plot) => plot.sets.some((set) => set.dots.length));
  for (const plot of plots) {
    Object.assign(plot, { title: plot.y.title ?? "Throttling", points: [], x: { range: [0, timeline.ends.at(-1)] } });
    plot.y.width = TIMELINE_AXIS_WIDTH;
    if (plot !== plots.at(-1)) continue;
    plot.x.title = "Seconds";
    plot.height += TIME_AXIS_HEIGHT;
  }
  return plots;
}

/** `framed` makes a plot's legend and canvas. */
function timelineOf(program, point, framed) {
  const { verdict, ends, otherSensors } = point.timeline;
  let more = "This page has charts only of the latest points.";
  if (ends) more = otherSensors ? `Not drawn: ${counted(otherSensors, "sensor")} that changed less.` : "";
  return [
    element("strong", {}, verdict || `${point.status}: ${point.message ?? "no cause was stored"}`),
    ends && timelinePlots(program, point).flatMap(framed),
    element("p", {}, `${more} For every moment: `, element("code", {}, `ckflow show timeline ${shortUid(point)}`)),
  ];
}

export function timelineCard({ program, points, state }, framed) {
  const having = points.filter((point) => point.timeline);
  if (!having.length) return null;
  const drawable = having.find((point) => point.timeline.ends) ?? having[0];
  const chosen = having.find((point) => point.uid === state.get("timeline")) ?? drawable;
  const labels = cutLabels(
    having.map((point) => program.label(point)),
    TIMELINE_NAME_LENGTH,
  );
  const names = having.map((point, place) => [point.uid, `${shortUid(point)}  ${labels[place]}`]);
  const body = element("div", { class: "timeline" }, timelineOf(program, chosen, framed));
  const choose = (uid) => {
    fill(body, timelineOf(program, program.byUid.get(uid), framed));
    changeState({ timeline: uid }, { replace: true });
  };
  return element(
    "section",
    { id: "timeline", class: "card wide" },
    element("h2", {}, "Over time"),
    selector("Point", names, chosen.uid, choose),
    body,
  );
}
