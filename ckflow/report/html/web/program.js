// One program's points, as data.py wrote them.

import { groupBy } from "./dom.js";

export const warningKind = (warning) => warning.split(":")[0];

export const shortUid = (point) => point.uid.slice(0, 8);

export const figureOf = (point, metric) => point.figures.get(metric.key);

/** The page lists and draws this many of a figure's runs. */
export const MOST_SHOWN_RUNS = 200;

/** A figure with its unit. A time in seconds brings a unit of its own. */
export function figureText(point, metric) {
  const figure = figureOf(point, metric);
  if (!figure) return "";
  const unit = figure.unit ?? metric.unit;
  return ["", "s"].includes(unit) ? figure.text : figure.text.replace(/^\S+/, (number) => `${number} ${unit}`);
}

export const EMPTY_VALUE = "(empty)";

/** A field's value for people, who must be able to tell an empty one from a missing one. */
export function valueText(field, code) {
  return code < 0 ? "(none)" : field.values[code] || EMPTY_VALUE;
}

/** The tags of a point's row. */
export function notesOf(point, isOutdated) {
  const notes = point.status === "ok" ? [] : [point.status];
  if (point.replaced || isOutdated) notes.push("replaced");
  if (point.isDefault) notes.push("default");
  if (point.decision) notes.push("tune's choice");
  return [...notes, ...new Set(point.warnings.map(warningKind))];
}

export class Program {
  constructor(data) {
    Object.assign(this, data);
    this.ownNames = new Map(data.ownNames);
    this.frames = data.frames.map(([name, where, group, role]) => ({ name, where, group, role }));
    this.fieldsByKey = new Map(this.fields.map((field) => [field.key, field]));
    this.varying = this.fields.filter((field) => field.codes.some((code) => code !== field.codes[0]));
    this.byUid = new Map(this.points.map((point) => [point.uid, point]));
    for (const [index, point] of this.points.entries()) {
      point.index = index;
      point.isSuspect = point.warnings.some((warning) => warningKind(warning) === "suspect");
      const stored = Object.entries(point.figures);
      point.figures = new Map();
      const { created, turn } = point;
      for (const [key, [median, text, low, high, runs, rare]] of stored) {
        const samples = runs.length ? runs : [median];
        point.figures.set(key, { median, text, low, high, range: [low, high], runs, samples, created, turn, ...rare });
      }
    }
  }

  metric(key) {
    return this.metrics.find((metric) => metric.key === key);
  }

  /** The metric that the state names, or else the first with a direction that a point has, as `best` takes it. */
  shownMetric(state, points) {
    const isRanked = (metric) => metric.isMain && metric.sign && points.some((point) => point.figures.has(metric.key));
    return this.metric(state.get("metric")) ?? this.metrics.find(isRanked) ?? this.metrics[0];
  }

  /** The key of the id, the commit or the like. It is not that name where a choice has taken it. */
  keyOf(name) {
    return [...this.ownNames].find(([, own]) => own === name)?.[0];
  }

  /** A point's commit as { hash, subject }, if it has one. */
  commitOf(point) {
    return this.commits[this.fieldsByKey.get(this.keyOf("commit"))?.codes[point.index]];
  }

  fieldsOf(keys) {
    return keys.map((key) => this.fieldsByKey.get(key)).filter(Boolean);
  }

  /** A point's values of some fields, as key=value words. */
  describe(point, keys) {
    const fields = this.fieldsOf(keys).filter((field) => field.codes[point.index] >= 0);
    return fields.map((field) => `${field.key}=${valueText(field, field.codes[point.index])}`).join("  ");
  }

  /** The same for naming a group. A name such as a library's needs no key, but a number does. */
  groupName(point, keys) {
    const parts = [];
    for (const field of this.fieldsOf(keys)) {
      const code = field.codes[point.index];
      const isName = field.kind !== "choice" || field.key === "benchmark";
      if (code >= 0) parts.push(isName ? field.values[code] : `${field.key}=${valueText(field, code)}`);
    }
    return parts.join(", ") || (keys.length ? `no ${keys.join(", ")}` : "");
  }

  /** What tells a point from the others. */
  label(point, without = []) {
    return this.describe(
      point,
      this.labels.filter((key) => !without.includes(key)),
    );
  }

  /** The same without the keys, for a row of a chart. */
  rowLabel(point) {
    const fields = this.fieldsOf(this.labels).filter(({ codes }) => codes[point.index] >= 0);
    return fields.map((field) => valueText(field, field.codes[point.index])).join(" · ");
  }

  /** The points that agree in some fields, in the order of those fields' values. */
  grouped(points, keys) {
    const fields = this.fieldsOf(keys);
    const groups = groupBy(points, (point) => fields.map((field) => field.codes[point.index]).join());
    return [...groups.values()].sort(([one], [other]) => {
      const field = fields.find(({ codes }) => codes[one.index] !== codes[other.index]);
      return field.codes[one.index] - field.codes[other.index];
    });
  }
}
