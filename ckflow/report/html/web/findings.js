// What the headline says: each problem's winner with its caveats, and then the best of each of its groups.
// No lead within the noise is claimed. headline.js draws it.

import { casesCaveats, NEEDS_RUNS, turnCaveats, workCaveats } from "./caveats.js";
import { counted, groupBy } from "./dom.js";
import { ratioText } from "./factors.js";
import { historyFinding } from "./history.js";
import { cutLabels } from "./labels.js";
import { figureOf, figureText, shortUid } from "./program.js";
import { dividingKeys, haveOneUnit, leadOf, rankPoints } from "./ranking.js";

const NO_CLEAR_LEAD = "no clear lead";
const BY_ONE_RUN = "by one run";

/** It is { title, text, findings, leftOut }, and each of the findings becomes a card. */
export function overallFinding(view) {
  const { points, metric } = view;
  if (!points.length) return { title: "No point matches", text: "Change the filter, or reset it." };
  if (!points.some((point) => point.status === "ok")) {
    return { title: points.length === 1 ? "The point failed" : `All ${counted(points.length, "point")} failed` };
  }
  const overCommits = historyFinding(view);
  if (overCommits) return overCommits;
  if (!metric) return { title: "These points have no figures" };
  if (!metric.sign) {
    return {
      title: `${metric.label} of ${counted(points.filter((point) => figureOf(point, metric)).length, "point")}`,
      text: "It does not say which way is better, so nothing is ranked.",
    };
  }
  const { problems, leftOut } = rankPoints(view, points, [metric]);
  if (!problems.length) return { title: `Nothing to rank by ${metric.label}`, leftOut };
  if (!problems.every((problem) => haveOneUnit(problem.points, metric))) {
    return { title: `${metric.label} has units that cannot be converted`, text: "Choose the points of one unit." };
  }
  return { ...rankingFinding(view, problems), leftOut };
}

function rankingFinding(view, unordered) {
  const { program, metric } = view;
  const byWinner = new Map(unordered.map((problem) => [problem.points[0], problem]));
  const keys = differingKeys(view, [...byWinner.keys()], 0);
  const winners = program.grouped([...byWinner.keys()], keys).flat();
  const problems = winners.map((winner) => byWinner.get(winner));
  const findings = [
    ...bestFirst(
      problems.flatMap((problem) => problemFindings(view, problem, keys)),
      metric,
    ),
    ...bestFirst(
      problems.flatMap((problem) => groupFindings(view, problem, keys)),
      metric,
    ),
  ];
  const extreme = `${metric.sign > 0 ? "Lowest" : "Highest"} ${metric.label}`;
  const hasRivals = problems.some((problem) => problem.points.length > 1);
  if (problems.length === 1) {
    const [first, ...rest] = findings;
    if (first.decision && !rest.length) return { title: first.decision, findings: [{ ...first, decision: undefined }] };
    let claim = extreme;
    if (first.doubt === NO_CLEAR_LEAD) claim = `No clear winner. ${extreme}`;
    if (first.doubt === BY_ONE_RUN) claim = `${extreme}, ${BY_ONE_RUN}`;
    if (!first.decision)
      return { title: `${hasRivals ? claim : metric.label}: ${figureText(first.point, metric)}`, findings };
  }
  const kind = keys.length > 2 ? "problem" : keys.join(" and ");
  const each = kind ? ` for each ${kind}` : "";
  if (findings.every((finding) => finding.decision)) {
    const text = findings.length > 1 ? "The largest gain comes first." : "";
    return { title: `What tune found${each}`, text, findings };
  }
  if (hasRivals) {
    const text =
      problems.length > 1 ? "The best figure comes first, but a card is judged only within its problem." : "";
    return { title: `${extreme}${each}`, text, findings };
  }
  const ordered = winners.toSorted((one, other) => figureOf(one, metric).median - figureOf(other, metric).median);
  const [least, most] = [ordered[0], ordered.at(-1)].map((point) => figureText(point, metric).replace(/ ~?±.*/, ""));
  return {
    title: `${metric.label} ranges from ${least} to ${most}`,
    text: `There is one point${each}, so nothing is ranked. To set them against each other, tick “Rank across”.`,
    findings,
  };
}

/** By their figures or, if all are decisions of `tune`, by its gains. */
function bestFirst(findings, metric) {
  const cost = ({ best }) => metric.sign * figureOf(best, metric).median;
  const isTuned = findings.every((finding) => finding.decision && finding.kind === "overall");
  const gain = ({ point }) => (isTuned ? point.decision.gain : 1);
  return findings.toSorted((one, other) => gain(other) - gain(one) || cost(one) - cost(other));
}

/** The keys in which some points' problems (0) or groups (1) differ. */
function differingKeys(view, points, level) {
  const samples = [...groupBy(points, (point) => point.division).values()];
  const keys = new Set(samples.flatMap(([point]) => dividingKeys(view, point)[level]));
  return [...keys].filter((key) => {
    const codes = view.program.fieldsByKey.get(key)?.codes ?? [];
    const codeOf = (point) => (level || dividingKeys(view, point)[0].includes(key) ? codes[point.index] : -1);
    return points.some((point) => codeOf(point) !== codeOf(points[0]));
  });
}

/** The choices that state a point's problem, of those in which the problems differ. */
const ownProblemKeys = (view, point, keys) => keys.filter((key) => dividingKeys(view, point)[0].includes(key));

/** A problem's winner, with `compare`'s verdicts on it and each of its rivals. */
function problemFindings(view, { points, groups }, problemKeys) {
  const { program, metric } = view;
  const [point, ...rivals] = points;
  const keys = ownProblemKeys(view, point, problemKeys);
  const problem = problemKeys.length && !keys.length ? "where no problem is stated" : program.groupName(point, keys);
  const name = [groups.length > 1 && "Overall", problem].filter(Boolean).join(", ");
  const shared = { kind: "overall", name, keys, best: point };
  const decided = groups.length === 1 ? decisionFindings(view, points, shared) : [];
  if (decided.length) return decided;

  if (!rivals.length) return [{ ...shared, point, text: tuneRemark(point, metric) }];
  const leads = rivals.map((rival) => ({ rival, ...leadOf(point, rival, metric) }));
  const { text, doubt } = winnerVerdict(view, point, leads);
  const caveats = [...workCaveats(view, point, rivals), ...turnCaveats(view, point, leads)];
  return [{ ...shared, point, doubt, caveats, text: `${text} ${tuneRemark(point, metric)}`.trim() }];
}

/** How surely a winner leads, as { text, doubt }. Each of the `leads` has its rival, and the nearest comes first. */
function winnerVerdict({ program, metric }, winner, leads) {
  const named = ({ rival }) => `${nameBeside(program, rival, winner)}, with ${figureText(rival, metric)}`;
  const others = counted(leads.length, "other");
  const someOf = ({ length }) => (length < leads.length ? `${length} of ${others}` : others);
  const tied = leads.filter((lead) => lead.isJudged && lead.verdict !== "better");
  const unjudged = leads.filter((lead) => !lead.isJudged);
  if (tied.length) {
    let text = `It cannot be told from ${someOf(tied)}. The nearest is ${named(tied[0])}.`;
    if (unjudged.length) text += ` A verdict on ${unjudged.length} more needs several runs of each.`;
    return { text, doubt: NO_CLEAR_LEAD };
  }
  const [second] = leads;
  const next = `The next is ${named(second)}${second.gain ? `: ${ratioText(second.gain)} behind` : ""}.`;
  if (!unjudged.length) return { text: `Ahead of ${others}, beyond the noise. ${next}` };
  return { text: `${next} A verdict on ${someOf(unjudged)} needs several runs of each.`, doubt: BY_ONE_RUN };
}

/** The best of each group, judged against the winner of its problem. */
function groupFindings(view, { points: [winner], groups }, problemKeys) {
  if (groups.length < 2) return [];
  const leaders = groups.map(([point]) => point);
  const keys = [...ownProblemKeys(view, winner, problemKeys), ...differingKeys(view, leaders, 1)];
  return groups.flatMap((group) => {
    const [point] = group;
    const shared = { kind: "group", name: view.program.groupName(point, keys), keys, best: point };
    const decided = decisionFindings(view, group, shared);
    if (decided.length) return decided;
    const text = point === winner ? "The best overall." : placeBehind(leadOf(winner, point, view.metric));
    const caveats = casesCaveats(view.program, point, [winner], "the best overall");
    return [{ ...shared, point, caveats, text: `${text} ${tuneRemark(point, view.metric)}`.trim() }];
  });
}

function placeBehind({ verdict, gain, isJudged }) {
  if (isJudged && verdict !== "better") return "It cannot be told from the best overall.";
  const place = `${gain ? `${ratioText(gain)} behind` : "Behind"} the best overall`;
  return isJudged ? `${place}.` : `${place}, ${BY_ONE_RUN}. ${NEEDS_RUNS}`;
}

/** What `tune` decided for these points. It keeps its default against a lead that is small or unsure. */
function decisionFindings(view, points, shared) {
  const { program, metric } = view;
  const [best] = points;
  return points
    .filter((point) => point.decision?.metrics[0] === metric.key)
    .map((point) => {
      let { text } = point.decision;
      if (figureOf(point, metric).median !== figureOf(best, metric).median) {
        text += ` The best figure is ${figureText(best, metric)}, of ${nameBeside(program, best, point)}.`;
      }
      const rivals = points.filter((other) => other !== point);
      const caveats = workCaveats(view, point, rivals);
      return { ...shared, point, decision: point.decision.title, text, caveats, namesMetric: true };
    });
}

/** A point, named by what tells it from another. */
function nameBeside(program, point, other) {
  const alike = program.fields.filter(({ codes }) => codes[point.index] === codes[other.index]).map(({ key }) => key);
  const [name] = cutLabels([program.label(point, alike), program.label(other, alike)], 80);
  return name || shortUid(point);
}

function tuneRemark(point, metric) {
  if (point.lucky?.includes(metric.key))
    return "A brief trial, whose figure is partly luck. It is not tune's decision.";
  return point.stage && !point.decision ? "This is not tune's decision." : "";
}
