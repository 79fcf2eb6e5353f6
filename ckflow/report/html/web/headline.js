// Draws the headline: what failed, the cards of findings.js, and the trade-off.

import { baselineJudge, baselineNote, leadText } from "./baseline.js";
import { byId, counted, element, fill, groupBy, shortened } from "./dom.js";
import { overallFinding } from "./findings.js";
import { cutLabels } from "./labels.js";
import { figureOf, figureText, shortUid, warningKind } from "./program.js";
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

function findingCard({ program, metric }, finding, link, judge) {
  const { point, decision, text, figure, name, doubt, caveats = [] } = finding;
  const other = program.metric(program.tradeOff);
  const also = !figure && other && other !== metric && figureOf(point, other);
  const lead = finding.best && judge?.(point);
  const card = element(
    "li",
    { "data-uid": point?.uid ?? "" },
    element("h3", {}, name),
    finding.namesMetric && element("span", { class: "metric" }, `${metric.label} `),
    element("strong", {}, figure ?? figureText(point, metric)),
    also && element("span", { class: "also" }, `${other.label} ${figureText(point, other)}`),
    point ? pointLink(point, link) : element("p", {}, link),
    element(
      "p",
      {},
      doubt && element("span", { class: "tag warning" }, doubt),
      decision && element("b", {}, `${decision}. `),
      text,
    ),
    caveats.length > 0 && element("p", { class: "caveats" }, caveats.join(" ")),
    lead && element("p", { class: "gain" }, "Against the baseline: ", element("b", {}, leadText(lead))),
    point && warningDetails(point.warnings),
  );
  if (finding.best) Object.assign(card.dataset, { kind: finding.kind, best: finding.best.uid });
  return card;
}

/** The kinds of some warnings, which open to their full text. */
function warningDetails(warnings) {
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
    more > 0 && element("p", {}, `The front has ${more} more.`),
    warningDetails(ofEachKind),
  );
}

function pointLink(point, text) {
  return element("button", { type: "button", class: "link", onclick: () => openPoint(point) }, text);
}

function leftOutNotes(leftOut) {
  return [...leftOut.keys()].sort().map((reason) => {
    const points = leftOut.get(reason);
    const note = `Left out: ${counted(points.length, "point")}, ${points.length > 1 ? "each " : ""}because ${reason}.`;
    // A point is left out for one reason, but the list of failures counts every one.
    const failed = points.filter((point) => point.status !== "ok" && point.fault !== reason).length;
    return failed ? `${note} Of those, ${failed.toLocaleString("en")} also failed.` : note;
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
