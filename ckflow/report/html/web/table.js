// The table of the chosen points.

import { baselineJudge, leadText } from "./baseline.js";
import { byId, cutText, element, fill } from "./dom.js";
import { isNumeric } from "./expression.js";
import { cutLabels, VALUE_LENGTHS } from "./labels.js";
import { figureOf, figureText, notesOf, shortUid } from "./program.js";
import { outdatedPoints } from "./ranking.js";
import { changeState, openPoint } from "./state.js";

const PAGE_ROWS = 50;
/** With more columns of choices than this, the figures come first, so that they stay in view. */
const MOST_BEFORE_FIGURES = 5;

function noteTags(point, outdated) {
  return notesOf(point, outdated.has(point)).map((note) => {
    let kind = ["default", "tune's choice"].includes(note) ? "chosen" : "warning";
    if (note === point.status) kind = "failed";
    return element("span", { class: `tag ${kind}` }, note);
  });
}

function fieldColumn(field) {
  const { key, values, codes } = field;
  field.cells ??= cutLabels(values, VALUE_LENGTHS.table);
  return {
    id: `field.${key}`,
    heading: key,
    kind: values.every(isNumeric) ? "number" : "text",
    cell: (point) => cutText(field.cells[codes[point.index]], values[codes[point.index]]),
    order: (point) => (codes[point.index] < 0 ? undefined : codes[point.index]),
  };
}

/** Each column has an id, a heading, a point's cell, and the value to sort a point by. */
function columnsOf(view) {
  const { program, metric: chosen } = view;
  const fields = program.fieldsOf(program.columns).map(fieldColumn);
  const figures = program.metrics
    .filter((metric) => metric.isMain || metric === chosen)
    .map((metric) => ({
      id: `metric.${metric.key}`,
      heading: ["", "s"].includes(metric.unit) ? metric.label : `${metric.label} (${metric.unit})`,
      kind: "number",
      cell: (point) => (figureOf(point, metric)?.unit ? figureText(point, metric) : figureOf(point, metric)?.text),
      order: (point) => figureOf(point, metric)?.median,
    }));
  const judge = baselineJudge(view);
  if (judge) {
    figures.push({
      id: "baseline",
      heading: "against the baseline",
      kind: "text",
      cell: (point) => {
        const lead = judge(point);
        return lead && element("span", {}, leadText(lead));
      },
      order: (point) => (judge(point) ? chosen.sign * figureOf(point, chosen).median : undefined),
    });
  }
  const uid = {
    id: "uid",
    heading: "point",
    kind: "uid",
    cell: (point) => element("button", { type: "button", class: "link" }, shortUid(point)),
    order: (point) => point.uid,
  };
  const outdated = outdatedPoints(view);
  const notes = {
    id: "notes",
    heading: "notes",
    kind: "notes",
    cell: (point) => noteTags(point, outdated),
    order: (point) => notesOf(point, outdated.has(point)).join() || undefined,
  };
  return fields.length > MOST_BEFORE_FIGURES
    ? [uid, ...figures, notes, ...fields]
    : [uid, ...fields, ...figures, notes];
}

/** Points without a value come last, either way. */
function sortedBy(points, column, direction) {
  const keyed = points.map((point) => ({ point, key: column.order(point) }));
  const having = keyed.filter(({ key }) => key !== undefined);
  having.sort((one, other) => direction * ((one.key > other.key) - (one.key < other.key)));
  return [...having, ...keyed.filter(({ key }) => key === undefined)].map(({ point }) => point);
}

/** In the order of the columns' values, but with what `tune` decided first, and the failed points last. */
function inUsualOrder({ program, points }) {
  const ordered = program.grouped(points, program.columns).flat();
  const rank = (point) => {
    if (point.decision || point.isDefault) return 0;
    if (point.status !== "ok") return 3;
    return point.stage === "search" ? 2 : 1;
  };
  return ordered.sort((one, other) => rank(one) - rank(other));
}

export function showTable(view) {
  const columns = columnsOf(view);
  const sort = view.state.get("sort") ?? "";
  const direction = sort.startsWith("-") ? -1 : 1;
  const sorting = columns.find((column) => column.id === sort.replace(/^-/, ""));
  const points = sorting ? sortedBy(view.points, sorting, direction) : inUsualOrder(view);

  const head = document.querySelector("#points thead");
  const focused = [...head.querySelectorAll("button")].indexOf(document.activeElement);
  const headings = columns.map((column) => {
    const onclick = () => changeState({ sort: sort === column.id ? `-${column.id}` : column.id });
    const heading = element(
      "th",
      { scope: "col", class: column.kind },
      element("button", { type: "button", onclick }, column.heading),
    );
    if (column === sorting) heading.ariaSort = direction > 0 ? "ascending" : "descending";
    return heading;
  });
  fill(head, element("tr", {}, headings));
  head.querySelectorAll("button")[focused]?.focus();

  const body = fill(document.querySelector("#points tbody"));
  const addRows = (number) => {
    const rows = points.slice(body.rows.length, body.rows.length + number).map((point) => rowOf(point, columns));
    body.append(...rows);
    const left = points.length - body.rows.length;
    byId("more").hidden = left === 0;
    byId("more").textContent = `Show more (${left.toLocaleString("en")} left)`;
    return rows;
  };
  addRows(PAGE_ROWS);
  byId("more").onclick = () =>
    addRows(10 * PAGE_ROWS)[0]
      .querySelector("button")
      .focus();
}

function rowOf(point, columns) {
  const cells = columns.map((column) =>
    element("td", { class: column.kind, "data-heading": column.heading }, column.cell(point)),
  );
  const onclick = ({ currentTarget, target }) => {
    // Dragging over a row's text, to copy it, also ends in a click.
    const isSelecting = !getSelection().isCollapsed && currentTarget.contains(getSelection().focusNode);
    if (target.closest("button") || !isSelecting) openPoint(point);
  };
  return element("tr", { "data-uid": point.uid, onclick }, cells);
}
