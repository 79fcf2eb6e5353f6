// Drawing a scatter plot with Chart.js, and reading it by mouse, touch or keyboard.
//
// A plot is { title, x, y, sets }. An axis is { title, names?, ticks?, isLog?, format?, fromZero?, range?, width? }.
// A set is { name, colour, shape, dots } or a line.
// A dot is { x, y, point?, text?, isHollow?, xRange?, yRange?, keepsBars? }.

import { byId, element, fill, numberText, shortened } from "./dom.js";
import { cutLabels } from "./labels.js";
import { openPoint } from "./state.js";
import { COLOURS } from "./view.js";

const SHAPES = ["circle", "rect", "triangle", "rectRot"];
/** Among more dots, only those with `keepsBars` get their intervals. */
export const MOST_INTERVALS = 600;
export const MOST_LABELLED_ROWS = 100;
/** Among more dots, bars are faint and have no ends, so that they do not hide the dots. */
const MOST_BOLD_INTERVALS = 40;

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** The colour and shape of a series. Shapes differ too, for readers who cannot rely on colour. */
export function seriesStyle(number) {
  return {
    colour: `series-${number % COLOURS}`,
    shape: SHAPES[(number + Math.floor(number / COLOURS)) % SHAPES.length],
  };
}

export function drawPlot(canvas, plot, describe) {
  const total = plot.sets.reduce((sum, set) => sum + (set.isLine ? 0 : set.dots.length), 0);
  const width = canvas.parentNode.clientWidth;
  const chart = new Chart(canvas, {
    type: "scatter",
    data: { datasets: plot.sets.flatMap((set) => datasetsOf(set, total > MOST_INTERVALS ? 2.5 : 4.5)) },
    plugins: [{ id: "intervals", beforeDatasetsDraw: (drawn) => drawIntervals(drawn, total) }],
    options: {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      events: [],
      layout: { padding: { top: 8, right: 12 } },
      plugins: { legend: false, tooltip: false },
      scales: { x: scaleOf(plot, "x", width), y: scaleOf(plot, "y", width) },
    },
  });
  listenTo(chart, describe);
  return chart;
}

/** Dots of one look share a dataset, which Chart.js draws much faster than a look for each dot. */
function datasetsOf(set, radius) {
  const colour = themed(set.colour);
  const common = { borderColor: colour, backgroundColor: `${colour}c0`, clip: false };
  if (set.isLine) {
    const borderDash = set.dashes ?? [];
    return [
      {
        ...common,
        data: set.dots,
        showLine: true,
        stepped: set.stepped,
        pointRadius: 0,
        borderWidth: set.width ?? 1.5,
        borderDash,
        order: 1,
      },
    ];
  }
  const plain = {
    ...common,
    pointStyle: set.shape,
    pointRadius: set.radius ?? (set.shape === "circle" ? radius : 1.2 * radius),
  };
  const sound = set.dots.filter((dot) => !dot.point?.isSuspect);
  const datasets = [
    { ...plain, data: sound.filter((dot) => !dot.isHollow), borderWidth: set.radius ? 2 : 0 },
    {
      ...plain,
      data: sound.filter((dot) => dot.isHollow),
      backgroundColor: "transparent",
      borderWidth: set.radius ? 2 : 1.2,
    },
    { ...plain, data: set.dots.filter((dot) => dot.point?.isSuspect), pointStyle: "crossRot", borderWidth: 2 },
  ];
  return datasets.filter((dataset) => dataset.data.length);
}

function scaleOf(plot, name, width) {
  const axis = plot[name];
  const color = themed("muted");
  const scale = {
    type: axis.isLog ? "logarithmic" : "linear",
    title: {
      display: Boolean(axis.title),
      text: titleLines(axis.title ?? "", name === "x" ? Math.floor(width / 8) : Math.floor((plot.height - 60) / 6.5)),
      color,
    },
    grid: { color: themed("grid"), tickLength: 6 },
    border: { display: false },
    ticks: { color, maxRotation: 0, autoSkipPadding: 14, callback: axis.format ?? numberText },
  };
  if (axis.width) scale.afterFit = (fitted) => Object.assign(fitted, { width: axis.width });
  if (axis.range) {
    // Labels that stay inside need no room at the ends, which would differ between plots.
    Object.assign(scale.ticks, { includeBounds: false, maxTicksLimit: 12, align: "inner" });
    return Object.assign(scale, { min: axis.range[0], max: axis.range[1] });
  }
  if (axis.names) {
    const every = Math.ceil(axis.names.length / (name === "x" ? width / 90 : MOST_LABELLED_ROWS));
    const values = [...axis.names.keys()].filter((place) => place % every === 0);
    Object.assign(scale, { min: -0.5, max: axis.names.length - 0.5, reverse: name === "y" });
    scale.afterBuildTicks = (built) => {
      built.ticks = values.map((value) => ({ value }));
    };
    scale.ticks.autoSkip = false;
    const labels = cutLabels(axis.names, Math.floor(width / 17));
    scale.ticks.callback = (place) => labels[place];
    return scale;
  }
  const rangeKey = `${name}Range`;
  const ends = [];
  for (const set of plot.sets) {
    for (const dot of set.dots) ends.push(dot[rangeKey]?.[0] ?? dot[name], dot[rangeKey]?.[1] ?? dot[name]);
  }
  const drawable = axis.isLog ? ends.filter((end) => end > 0) : ends;
  const low = drawable.reduce((one, other) => Math.min(one, other));
  const high = drawable.reduce((one, other) => Math.max(one, other));
  if (axis.isLog) {
    Object.assign(scale, { min: low / 1.15, max: high * 1.15 });
    scale.afterBuildTicks = (built) => {
      built.ticks = logTicks(scale.min, scale.max);
    };
  } else {
    Object.assign(scale, { suggestedMin: low, suggestedMax: high, beginAtZero: axis.fromZero });
    Object.assign(scale.ticks, { maxTicksLimit: 8, precision: axis.isWhole ? 0 : undefined });
  }
  if (axis.ticks) {
    const margin = (high - low) / 20;
    if (!axis.isLog) Object.assign(scale, { min: low - margin, max: high + margin });
    scale.afterBuildTicks = (built) => {
      built.ticks = axis.ticks.map(({ value }) => ({ value }));
    };
    scale.ticks.callback = (value) => axis.ticks.find((tick) => tick.value === value).label;
  }
  return scale;
}

/** A title that is too long has the metric on one line, and what follows its first comma on another. */
function titleLines(title, length) {
  const comma = title.indexOf(", ");
  const lines = title.length > length && comma > 0 ? [title.slice(0, comma), title.slice(comma + 2)] : [title];
  return lines.map((line) => shortened(line, length));
}

function logTicks(low, high) {
  const steps = high / low > 1e4 ? [1] : [1, 2, 5];
  const values = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
    values.push(...steps.map((step) => step * 10 ** power));
  }
  return values.filter((value) => low <= value && value <= high).map((value) => ({ value }));
}

function drawIntervals({ ctx, data, scales }, total) {
  const isBold = total <= MOST_BOLD_INTERVALS;
  ctx.save();
  ctx.globalAlpha = isBold ? 0.75 : 0.3;
  ctx.lineWidth = isBold ? 1.5 : 1;
  const line = (fromX, fromY, toX, toY) => {
    ctx.moveTo(fromX, fromY);
    ctx.lineTo(toX, toY);
  };
  for (const dataset of data.datasets) {
    ctx.strokeStyle = dataset.borderColor;
    ctx.beginPath();
    for (const dot of dataset.data) {
      if (total > MOST_INTERVALS && !dot.keepsBars) continue;
      const [x, y] = [scales.x.getPixelForValue(dot.x), scales.y.getPixelForValue(dot.y)];
      if (dot.xRange && dot.xRange[0] !== dot.xRange[1]) {
        const ends = dot.xRange.map((end) => scales.x.getPixelForValue(end));
        line(ends[0], y, ends[1], y);
        for (const end of isBold ? ends : []) line(end, y - 3, end, y + 3);
      }
      if (dot.yRange && dot.yRange[0] !== dot.yRange[1]) {
        const ends = dot.yRange.map((end) => scales.y.getPixelForValue(end));
        line(x, ends[0], x, ends[1]);
        for (const end of isBold ? ends : []) line(x - 3, end, x + 3, end);
      }
    }
    ctx.stroke();
  }
  ctx.restore();
}

/** No touch is listened to, so a swipe scrolls the page, and a tap is a click. */
function listenTo(chart, describe) {
  const { canvas } = chart;
  const marks = () =>
    chart.data.datasets.flatMap((dataset, number) => {
      const drawn = dataset.showLine ? [] : chart.getDatasetMeta(number).data;
      return drawn.map(({ x, y }, index) => ({ x, y, dot: dataset.data[index] }));
    });
  const nearest = ({ offsetX, offsetY }) => {
    const distance = (mark) => Math.hypot(mark.x - offsetX, mark.y - offsetY);
    return marks()
      .filter((mark) => distance(mark) < 20)
      .sort((one, other) => distance(one) - distance(other))[0];
  };
  const show = (mark) => {
    canvas.style.cursor = mark?.dot.point ? "pointer" : "";
    if (mark) showTooltip(canvas, mark, describe(mark.dot));
    else hideTooltip();
  };
  const open = (mark) => mark?.dot.point && openPoint(mark.dot.point);
  let place = -1;
  canvas.onmousemove = (event) => show(nearest(event));
  canvas.onclick = (event) => open(nearest(event));
  canvas.onmouseleave = hideTooltip;
  canvas.onblur = hideTooltip;
  canvas.onkeydown = (event) => {
    const ordered = marks().sort((one, other) => one.x - other.x);
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (event.key === "Escape") hideTooltip();
    if (!step && event.key !== "Enter") return;
    event.preventDefault();
    if (step) {
      place = Math.min(Math.max(place + step, 0), ordered.length - 1);
      show(ordered[place]);
    } else {
      open(ordered[place]);
    }
  };
}

function showTooltip(canvas, mark, lines) {
  const ring = element("i", {});
  const tooltip = fill(
    byId("tooltip"),
    lines.filter(Boolean).map((line) => element("div", {}, line)),
    ring,
  );
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const box = canvas.getBoundingClientRect();
  const [x, y] = [box.left + mark.x, box.top + mark.y];
  const above = y - tooltip.offsetHeight - 14;
  const left = Math.max(
    8,
    Math.min(x - tooltip.offsetWidth / 2, document.documentElement.clientWidth - tooltip.offsetWidth - 8),
  );
  const top = above > 8 ? above : y + 14;
  Object.assign(tooltip.style, { left: `${left + scrollX}px`, top: `${top + scrollY}px` });
  Object.assign(ring.style, { left: `${x - left}px`, top: `${y - top}px` });
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
