// A history in words. This is report/text/history.py for the page, whose sentences come with the data as `words`.

import { counted, groupBy, numberText } from "./dom.js";
import { distanceOfCommits } from "./record.js";
import {
  dotAfter,
  dotBefore,
  hasKnownNoise,
  isExactSeries,
  isJudgedByRuns,
  isShortSeries,
  weightOfChange,
} from "./series.js";

const filledIn = (sentence, parts) => sentence.replace(/\{(\w+)\}/g, (_, name) => parts[name]);

/** A ratio as a signed percentage. Like Python, it rounds an exact half to the even digit. */
function ratioAsChange(ratio) {
  const percent = Math.abs((ratio - 1) * 100);
  return `${ratio < 1 ? "-" : "+"}${(percent % 1 === 0.25 ? percent - 0.01 : percent).toFixed(1)}%`;
}

function sizeOfChange({ ratio, before, after }) {
  return ratio ? ratioAsChange(ratio[0]) : `${after < before ? "" : "+"}${numberText(after - before)}`;
}

const intervalOfChange = ({ ratio }) => ratio?.slice(1).map(ratioAsChange).join(" to ") ?? "";

function verdictOfChange({ series, shift, isSure }) {
  if (!isSure) return isExactSeries(series) && !shift.size ? "same" : "no evidence";
  const better = series.dots.findLast((dot) => dot.figure.better)?.figure.better;
  if (!better) return "";
  return shift.size > 0 === (better === "lower") ? "worse" : "better";
}

export class HistoryText {
  constructor(found, words) {
    this.found = found;
    this.words = words;
    this.metrics = [...new Set(found.series.map((series) => series.metric))];
  }

  sentence(name, parts) {
    return filledIn(this.words.notes[name], parts);
  }

  some(texts) {
    const rest = texts.length - this.words.mostNamed;
    const more = rest > 0 ? [`and ${rest.toLocaleString("en")} more`] : [];
    return [...texts.slice(0, this.words.mostNamed), ...more].join("; ");
  }

  commitName(place) {
    const { hash, subject } = this.found.commits[place];
    return `${hash} ${subject}`.trim();
  }

  candidates(change) {
    return distanceOfCommits(this.found.commits, dotBefore(change).place, dotAfter(change).place);
  }

  /** The commit that made a change, or the range that holds it. */
  commitText(change) {
    const [first, last] = [dotBefore(change), dotAfter(change)].map((dot) => this.found.commits[dot.place].hash);
    return [0, 1].includes(this.candidates(change)) ? last : `${first}..${last}`;
  }

  cautions(step) {
    const isAtAnEnd = dotBefore(step) === step.series.dots[0] || dotAfter(step) === step.series.dots.at(-1);
    const holds = {
      range: this.candidates(step) !== 1,
      "one commit": isAtAnEnd && !isExactSeries(step.series),
      "or a neighbour": step.shift.isPlaceUnsure,
      "whole suite": step.isShared,
    };
    return Object.keys(this.words.advice).filter((kind) => holds[kind]);
  }

  /** Whether a step is the one that an accepted commit made. `index` is of the first dot at or after that commit. */
  accepts({ series, shift, before, after }, index) {
    const reach = Number(Boolean(shift.isPlaceUnsure));
    if (index <= Math.max(shift.before.at(-1) - reach, 0)) return false;
    if (index > Math.min(shift.after[0] + reach, shift.after.at(-1))) return false;
    const moved = series.dots[index].figure.median - before;
    return index >= shift.after[0] || moved / (after - before) > this.words.partOfTheWay;
  }

  /** The reasons for which a step was accepted. Their places hold only on the line that all the points form. */
  acceptedText(step) {
    const { group, metric, dots } = step.series;
    if (!group.accepted || verdictOfChange(step) === "better") return "";
    if (!this.found.acceptedLine.includes(dotAfter(step).place)) return "";
    const indexAt = (place) => dots.findIndex((dot) => dot.place >= place);
    const entries = group.accepted.filter(([own, place]) => own === metric && this.accepts(step, indexAt(place)));
    return entries.map(([, , reason]) => reason).join("; ");
  }

  /** The findings in a step's row, by their headings. */
  cells(step) {
    return {
      ...(this.metrics.length > 1 && { metric: step.series.metric }),
      commit: this.commitText(step),
      subject: this.found.commits[dotAfter(step).place].subject,
      size: sizeOfChange(step),
      "95% interval": intervalOfChange(step),
      verdict: verdictOfChange(step),
      note: this.cautions(step).join(", "),
      accepted: this.acceptedText(step),
    };
  }

  /** The largest of some changes between two points. */
  changesText(changes, isBreak) {
    const largestFirst = changes.toSorted((one, other) => weightOfChange(other) - weightOfChange(one));
    const texts = largestFirst.map((change) => {
      const { series } = change;
      let remarks = [intervalOfChange(change), isBreak && verdictOfChange(change)].filter(Boolean);
      const hasOneRun = ![dotBefore(change), dotAfter(change)].every(hasKnownNoise);
      if (hasOneRun && !isExactSeries(series)) remarks = [this.sentence("one run")];
      const parts = [
        series.group.name,
        this.metrics.length > 1 && series.metric,
        sizeOfChange(change),
        !isBreak && `at ${this.commitText(change)}`,
        remarks.length > 0 && `(${remarks.join(", ")})`,
      ];
      return parts.filter(Boolean).join(" ");
    });
    return this.some(texts);
  }

  /** One note for all the series that break at one commit for one cause. */
  breakNotes() {
    const named = this.found.breaks.map(({ differences, change }) => ({
      commit: `${this.commitText(change)} ${this.found.commits[dotAfter(change).place].subject}`.trim(),
      differences: differences.map((parts) => this.sentence("difference", parts)).join(", "),
      change,
    }));
    return [...groupBy(named, (one) => JSON.stringify([one.commit, one.differences])).values()].map((group) => {
      const changes = group.map((one) => one.change);
      return this.sentence("break", { ...group[0], changes: this.changesText(changes, true) });
    });
  }

  notes() {
    const { series, steps, unsure, commits, line, failed, offLine, leftOut, lacking, assumed } = this.found;
    const notes = this.breakNotes();
    const add = (name, parts) => notes.push(this.sentence(name, parts));
    if (notes.length) add("breaks");
    if (unsure.length) add("unsure", { changes: this.changesText(unsure, false) });
    const short = series.filter((one) => isShortSeries(one) && one.dots.length > 1);
    const byRuns = short.filter(isJudgedByRuns).length;
    if (byRuns) add("short", { number: byRuns.toLocaleString("en") });
    if (short.length > byRuns) add("thin", { number: (short.length - byRuns).toLocaleString("en") });
    const cautions = new Set(steps.flatMap((step) => this.cautions(step)));
    for (const [kind, advice] of Object.entries(this.words.advice)) {
      if (cautions.has(kind)) notes.push(`${kind}: ${advice}`);
    }
    if (failed.length) {
      const names = failed.toReversed().map(([place, status]) => `${this.commitName(place)} (${status})`);
      add("failed", { number: counted(failed.length, "commit"), commits: this.some(names) });
    }
    if (offLine.length) {
      const names = offLine.toReversed().map((place) => this.commitName(place));
      const last = commits[line.at(-1)].hash;
      add("off line", { number: counted(offLine.length, "commit"), last, commits: this.some(names) });
    }
    for (const [reason, points] of leftOut) add("left out", { number: counted(points, "point"), reason });
    if (lacking) add("lacking", { number: counted(lacking, "point") });
    if (assumed.length) add("assumed", { number: counted(assumed.length, "commit") });
    return notes;
  }
}
