// The finding: what failed, each problem's winner with its caveats, and then the best of each of its groups.
// No lead within the noise is claimed.

import { baselineJudge, baselineNote, leadText } from "./baseline.js";
import { byId, counted, element, fill, groupBy, shortened } from "./dom.js";
import { historyFinding } from "./history.js";
import { cutLabels } from "./labels.js";
import { figureOf, figureText, shortUid, warningKind } from "./program.js";
import { dividingKeys, haveOneUnit, leadOf, rankPoints, ratioText } from "./ranking.js";
import { openPoint } from "./state.js";
import { tradeOffFinding } from "./trade_offs.js";

const FIRST_FINDINGS = 6;
const MOST_FINDINGS = 200;

export function showHeadline(view) {
  const { program } = view;
  const { title, text, findings = [], leftOut } = overallFinding(view);
  const judge = baselineJudge(view);
  const shown = findings.slice(0, MOST_FINDINGS);
  const labels = shown.map(
    ({ point, label, keys = view.per }) => label ?? (program.label(point, keys) || shortUid(point)),
  );
  const links = cutLabels(labels, 160);
  const cards = shown.map((finding, place) => findingCard(view, finding, links[place], judge));
  const rest = cards.slice(FIRST_FINDINGS);
  const notes = [text, baselineNote(view), ...(leftOut ? leftOutNotes(leftOut) : [])];
  if (program.others.length) {
    const others = program.others.map(({ name, total }) => `${name} (${counted(total, "point")})`);
    notes.push(`Each program is ranked by itself. Choose under Program for ${shortened(others.join(", "), 300)}.`);
  }
  if (findings.length > MOST_FINDINGS) notes.push(`These are the first ${MOST_FINDINGS} of ${findings.length}.`);
  if (program.total > program.points.length) {
    const held = `${program.points.length.toLocaleString("en")} of ${counted(program.total, "point")}`;
    notes.push(`This page holds the latest ${held}. Choose others with ckflow report --where.`);
  }
  fill(
    byId("headline"),
    element("h2", {}, title),
    failureList(view),
    element("p", {}, notes.filter(Boolean).join(" ")),
    element("ul", { class: "findings" }, cards.slice(0, FIRST_FINDINGS)),
    rest.length > 0 &&
      element("details", {}, element("summary", {}, `${rest.length} more`), element("ul", { class: "findings" }, rest)),
    leftOut && tradeOffList(view),
  );
}

function overallFinding(view) {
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
    const claim = first.tied ? `No clear winner. ${extreme}` : extreme;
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

  const tied = rivals.filter((rival) => leadOf(point, rival, metric).verdict !== "better");
  const others = counted(rivals.length, "other");
  const named = (rival) => `${nameBeside(program, rival, point)}, with ${figureText(rival, metric)}`;
  let text = "";
  if (tied.length) {
    const which = tied.length < rivals.length ? `${tied.length} of ${others}` : others;
    text = `It cannot be told from ${which}. The nearest is ${named(tied[0])}.`;
  } else if (rivals.length) {
    const { gain } = leadOf(point, rivals[0], metric);
    text = `Ahead of ${others}, beyond the noise. The next is ${named(rivals[0])}${gain ? `: ${ratioText(gain)} behind` : ""}.`;
  }
  return [{ ...shared, point, tied: tied.length, text: `${text} ${tuneRemark(point, metric)}`.trim() }];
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
    let text = "The best overall.";
    if (point !== winner) {
      const { verdict, gain } = leadOf(winner, point, view.metric);
      const behind = gain ? `${ratioText(gain)} behind` : "Behind";
      text = `${verdict === "better" ? behind : "It cannot be told from"} the best overall.`;
    }
    return [{ ...shared, point, text: `${text} ${tuneRemark(point, view.metric)}`.trim() }];
  });
}

/** What `tune` decided for these points. It keeps its default against a lead that is small or unsure. */
function decisionFindings({ program, metric }, points, shared) {
  const [best] = points;
  return points
    .filter((point) => point.decision?.metrics[0] === metric.key)
    .map((point) => {
      let { text } = point.decision;
      if (figureOf(point, metric).median !== figureOf(best, metric).median) {
        text += ` The best figure is ${figureText(best, metric)}, of ${nameBeside(program, best, point)}.`;
      }
      return { ...shared, point, decision: point.decision.title, text };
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

function findingCard({ program, metric }, finding, link, judge) {
  const { point, decision, text, figure, name, tied } = finding;
  const other = program.metric(program.tradeOff);
  const also = !figure && other && other !== metric && figureOf(point, other);
  const lead = finding.best && judge?.(point);
  const card = element(
    "li",
    { "data-uid": point?.uid ?? "" },
    element("h3", {}, name),
    element("strong", {}, figure ?? figureText(point, metric)),
    also && element("span", { class: "also" }, `${other.label} ${figureText(point, other)}`),
    point ? pointLink(point, link) : element("p", {}, link),
    element(
      "p",
      {},
      tied > 0 && element("span", { class: "tag warning" }, "no clear lead"),
      decision && element("b", {}, `${decision}. `),
      text,
    ),
    lead && element("p", { class: "gain" }, "Against the baseline: ", element("b", {}, leadText(lead))),
    point && caveatList(point.warnings),
  );
  if (finding.best) Object.assign(card.dataset, { kind: finding.kind, best: finding.best.uid });
  return card;
}

/** The kinds of some warnings, which open to their full text. */
function caveatList(warnings) {
  if (!warnings.length) return null;
  const kinds = [...new Set(warnings.map(warningKind))];
  return element(
    "details",
    { class: "warnings" },
    element("summary", {}, `Warnings: ${kinds.join("; ")}`),
    warnings.map((warning) => element("div", {}, warning)),
  );
}

function tradeOffList(view) {
  const found = tradeOffFinding(view);
  if (!found) return null;
  const { start, name, figures, trades, more } = found;
  // One warning of each kind: the points' panels have the others.
  const warnings = [start, ...trades.map(({ point }) => point)].flatMap((point) => point.warnings);
  const ofEachKind = [...groupBy(warnings, warningKind).values()].map(([first]) => first);
  return element(
    "div",
    { class: "trade-off" },
    element("h3", {}, "Trade-off"),
    element("p", {}, `Against the point with ${figures}: `, pointLink(start, name)),
    element(
      "ul",
      {},
      trades.map(({ point, name, text }) =>
        element("li", { "data-uid": point.uid }, pointLink(point, name), ` ${text}`),
      ),
    ),
    more > 0 && element("p", {}, `The chart has ${more} more.`),
    caveatList(ofEachKind),
  );
}

function pointLink(point, text) {
  return element("button", { type: "button", class: "link", onclick: () => openPoint(point) }, text);
}

function leftOutNotes(leftOut) {
  return [...leftOut.keys()].sort().map((reason) => {
    const { length } = leftOut.get(reason);
    return `Left out: ${counted(length, "point")}, ${length > 1 ? "each " : ""}because ${reason}.`;
  });
}

/** How many points failed, with the first case of each kind. Those that the view cannot show are counted too. */
function failureList({ program, points }) {
  const hasFailed = (point) => point.status !== "ok";
  const failed = points.filter(hasFailed);
  const items = [...groupBy(failed, (point) => point.status)].map(([status, [first, ...rest]]) => {
    const share = `${(rest.length + 1).toLocaleString("en")} of ${counted(points.length, "point")}`;
    const label = shortened(program.label(first), 80);
    const cause = shortened(first.message ?? "no cause was stored", 200);
    return element(
      "li",
      {},
      element("b", {}, `${share} failed as ${status}`),
      `${rest.length ? ". The first" : ""}${label && ` (${label})`}: `,
      pointLink(first, cause),
    );
  });
  const say = (text) => element("li", {}, element("b", {}, text));
  if (program.olderFailures)
    items.push(say(`${counted(program.olderFailures, "point")} too old for this page failed.`));
  const elsewhere = [];
  for (const other of program.others) {
    const number = other.points.filter(hasFailed).length + other.olderFailures;
    if (number) elsewhere.push(`${counted(number, "point")} of ${other.name}`);
  }
  if (elsewhere.length) items.push(say(`Failed in other programs: ${shortened(elsewhere.join(", "), 300)}.`));
  return items.length > 0 && element("ul", { class: "failures" }, items);
}
