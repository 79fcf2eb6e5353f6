// The baseline: a point that the reader picks, and that the others of its problem are judged against.

import { counted, element, selector, shortened } from "./dom.js";
import { ratioText } from "./factors.js";
import { cutLabels } from "./labels.js";
import { figureOf, figureText, shortUid } from "./program.js";
import { divider, haveOneUnit, inverseRatio, leadOf } from "./ranking.js";
import { changeState } from "./state.js";

const MOST_BASELINES = 200;

/** Gives a point's lead over the baseline, or null if the two cannot be compared. Null without a baseline. */
export function baselineJudge(view) {
  const { baseline, metric } = view;
  if (!baseline || !metric?.sign || !figureOf(baseline, metric)) return null;
  const divide = divider(view);
  const [problem] = divide(baseline);
  const isRival = (point) => figureOf(point, metric) && divide(point)[0] === problem;
  return (point) => {
    if (point === baseline) return { verdict: "the baseline", gain: null };
    if (!isRival(point) || !haveOneUnit([point, baseline], metric)) return null;
    const cases = [point, baseline].map((one) => figureOf(one, metric).score?.cases);
    return { ...leadOf(point, baseline, metric), cases };
  };
}

/** Such as "1.5x (1.4 to 1.6) better". */
export function leadText(lead) {
  const [own, theirs] = lead.cases ?? [];
  if (!own || !theirs || own === theirs) return verdictWithGain(lead);
  return `${verdictWithGain(lead)}, from ${counted(own, "case")} against ${theirs.toLocaleString("en")}`;
}

function verdictWithGain({ verdict, gain, isJudged }) {
  if (!gain || verdict === "same") return verdict;
  if (verdict === "no evidence") return `no evidence${isJudged ? "" : " from one run"}: a gain of ${ratioText(gain)}`;
  return `${ratioText(verdict === "worse" ? inverseRatio(gain) : gain)} ${verdict}`;
}

export function baselineNote({ program, baseline, metric }) {
  if (!baseline || !metric) return "";
  const name = `${shortUid(baseline)} ${shortened(program.label(baseline), 80)}`.trim();
  if (!figureOf(baseline, metric)) return `The baseline, ${name}, has no ${metric.label}.`;
  return `The baseline is ${name}, with ${figureText(baseline, metric)}${baseline.isSuspect ? ". It is suspect" : ""}.`;
}

export function baselineSelector() {
  return selector("Baseline", [], "", (baseline) => changeState({ baseline }));
}

/** The list holds the first of the chosen points. Any other is picked in its panel. */
export function baselineOptions({ program, points, baseline, metric }) {
  const listed = points.filter((point) => metric && figureOf(point, metric)).slice(0, MOST_BASELINES);
  if (baseline && !listed.includes(baseline)) listed.unshift(baseline);
  const labels = cutLabels(
    listed.map((point) => program.label(point)),
    60,
  );
  const options = listed.map((point, place) => {
    const text = `${shortUid(point)}  ${labels[place]}  ${figureText(point, metric)}`;
    return element("option", { value: point.uid }, text);
  });
  return [element("option", { value: "" }, "none"), ...options];
}

export function baselineButton(point) {
  const onclick = () => changeState({ baseline: point.uid, point: "" });
  return element("button", { type: "button", onclick }, "Use as the baseline");
}
