// The finding, for each problem. Failed and suspect points are never ranked, and no lead within the noise is claimed.

import { byId, counted, element, fill, groupBy, shortened } from "./dom.js";
import { historyFinding } from "./history.js";
import { figureOf, figureText, shortUid } from "./program.js";
import { openPoint } from "./state.js";

const FIRST_FINDINGS = 6;
const MOST_FINDINGS = 200;

export function showHeadline(view) {
  const { program, points } = view;
  const { title, text, findings = [] } = overallFinding(view);
  const cards = findings.slice(0, MOST_FINDINGS).map((finding) => findingCard(view, finding));
  const rest = cards.slice(FIRST_FINDINGS);
  const notes = [text, ...leftOut(points)];
  if (findings.length > MOST_FINDINGS) notes.push(`These are the first ${MOST_FINDINGS} of ${findings.length}.`);
  if (program.total > program.points.length) {
    const held = `${program.points.length.toLocaleString("en")} of ${counted(program.total, "point")}`;
    notes.push(`This page holds the latest ${held}. Choose others with ckflow report --where.`);
  }
  fill(
    byId("headline"),
    element("h2", {}, title),
    element("p", {}, notes.filter(Boolean).join(" ")),
    element("ul", { class: "findings" }, cards.slice(0, FIRST_FINDINGS)),
    rest.length > 0 &&
      element("details", {}, element("summary", {}, `${rest.length} more`), element("ul", { class: "findings" }, rest)),
    failureList(points),
  );
}

function overallFinding(view) {
  const { program, points, metric, per } = view;
  if (!points.length) return { title: "No point matches", text: "Change the filter, or reset it." };
  if (!points.some((point) => point.status === "ok")) {
    return { title: points.length === 1 ? "The point failed" : `All ${counted(points.length, "point")} failed` };
  }
  const overCommits = historyFinding(view);
  if (overCommits) return overCommits;
  if (!metric) return { title: "These points have no figures" };
  const sound = points.filter((point) => figureOf(point, metric) && !point.isSuspect);
  if (!sound.length) return { title: `Nothing to rank by ${metric.label}` };
  if (!metric.sign) {
    return {
      title: `${metric.label} of ${counted(sound.length, "point")}`,
      text: "It does not say which way is better, so nothing is ranked.",
    };
  }
  const groups = program.grouped(sound, per);
  const findings = groups.flatMap((group) => findingsIn(view, group));
  const keys = per.filter((key) => program.grouped(sound, [key]).length > 1);
  const extreme = `${metric.sign > 0 ? "Lowest" : "Highest"} ${metric.label}`;
  if (findings.length === 1) {
    const [only] = findings;
    const alone = sound.length === 1 ? metric.label : extreme;
    const title =
      only.decision ?? `${only.isTied ? `No clear winner. ${extreme}` : alone}: ${figureText(only.point, metric)}`;
    return { title, findings: [{ ...only, decision: undefined }] };
  }
  const kind = keys.length > 2 ? "problem" : keys.join(" and ");
  const each = kind ? ` for each ${kind}` : "";
  if (findings.every((finding) => finding.decision)) return { title: `What tune found${each}`, findings };
  if (groups.length < sound.length) return { title: `${extreme}${each}`, findings };
  const ordered = sound.toSorted((one, other) => figureOf(one, metric).median - figureOf(other, metric).median);
  const [least, most] = [ordered[0], ordered.at(-1)].map((point) => figureText(point, metric).replace(/ ~?±.*/, ""));
  return {
    title: `${metric.label} ranges from ${least} to ${most}`,
    text: `There is one point${each}, so nothing is ranked.`,
    findings,
  };
}

/** The decisions of `tune` on one problem's points or, without any, the best of them. */
function findingsIn({ program, metric }, group) {
  const winners = group.filter((point) => point.decision?.metrics[0] === metric.key);
  if (winners.length)
    return winners.map((point) => ({ point, decision: point.decision.title, text: point.decision.text }));

  // As in `show experiment best`, a brief trial does not displace a point that was measured with care.
  const careful = group.filter((point) => point.stage !== "search");
  const cost = (point) => metric.sign * figureOf(point, metric).median;
  const [point, ...others] = (careful.length ? careful : group).sort((one, other) => cost(one) - cost(other));
  if (!careful.length) {
    return [
      {
        point,
        isTied: others.length > 0,
        text: "A brief trial, whose figure is partly luck. It is not tune's decision.",
      },
    ];
  }
  const choices = program.fields.filter((field) => field.kind === "choice" || field.kind === "circumstance");
  const rivals = others.filter((other) => choices.some(({ codes }) => codes[other.index] !== codes[point.index]));
  if (!rivals.length) return [{ point, text: point.stage ? "This is not tune's decision." : "" }];
  const best = figureOf(point, metric);
  const tied = rivals.filter((rival) => !isSurelyBetter(best, figureOf(rival, metric), metric.sign));
  let text = `Ahead of ${counted(rivals.length, "other")}, beyond the noise. The next has ${figureText(rivals[0], metric)}.`;
  if (tied.length) {
    const hasFewRuns = [point, ...tied].some((one) => figureOf(one, metric).margin === null);
    const others = counted(rivals.length, "other");
    const which = tied.length < rivals.length ? `${tied.length} of ${others}` : others;
    text = `${hasFewRuns ? "Too few runs to tell it from" : "Not clearly ahead of"} ${which}.`;
  }
  return [{ point, isTied: tied.length > 0, text: point.stage ? `${text} This is not tune's decision.` : text }];
}

/** Whether the intervals lie apart, even when each is widened by what a machine wanders between measurements. */
function isSurelyBetter(best, other, sign) {
  if (best.margin === null || other.margin === null) return false;
  const [lower, higher] = sign > 0 ? [best, other] : [other, best];
  return lower.high + lower.margin * Math.abs(lower.median) < higher.low - higher.margin * Math.abs(higher.median);
}

function findingCard({ program, metric, per }, { point, decision, text, figure, name, label }) {
  const other = program.metric(program.tradeOff);
  const also = !figure && other && other !== metric && figureOf(point, other);
  const link = label ?? (program.label(point, per) || shortUid(point));
  return element(
    "li",
    { "data-uid": point?.uid ?? "" },
    element("h3", {}, name ?? program.groupName(point, per)),
    element("strong", {}, figure ?? figureText(point, metric)),
    also && element("span", { class: "also" }, `${other.label} ${figureText(point, other)}`),
    point ? pointLink(point, shortened(link, 160)) : element("p", {}, link),
    element("p", {}, decision && element("b", {}, `${decision}. `), text),
  );
}

function pointLink(point, text) {
  return element("button", { type: "button", class: "link", onclick: () => openPoint(point) }, text);
}

function leftOut(points) {
  const failed = points.filter((point) => point.status !== "ok").length;
  const suspect = points.filter((point) => point.status === "ok" && point.isSuspect).length;
  const notes = [];
  if (failed && failed < points.length) notes.push(`Not ranked or charted: ${counted(failed, "failed point")}.`);
  if (suspect) notes.push(`Not ranked: ${counted(suspect, "suspect point")}.`);
  return notes;
}

/** Each kind of failure, with its first case. */
function failureList(points) {
  const failed = points.filter((point) => point.status !== "ok");
  const items = [...groupBy(failed, (point) => point.status)].map(([status, [first, ...rest]]) => {
    const cause = shortened(first.message ?? "no cause was stored", 200);
    return element(
      "li",
      {},
      element("b", {}, `${status}, ${counted(rest.length + 1, "point")}`),
      rest.length ? ". The first: " : ": ",
      pointLink(first, cause),
    );
  });
  return items.length > 0 && element("ul", { class: "failures" }, items);
}
