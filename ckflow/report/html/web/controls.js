// The controls. They are built once for a program, and then only updated, so that they keep the focus.

import { baselineOptions, baselineSelector } from "./baseline.js";
import { byId, counted, element, fill, selector } from "./dom.js";
import { startMenus, tickMenu, updateMenus } from "./menus.js";
import { figureOf, figureText, valueText } from "./program.js";
import { changeState, facetName, readState, resetState } from "./state.js";

const FACET_ORDER = ["experiment", "circumstance", "status", "stage", "choice"];

export function startControls() {
  // One edit of the text is one step in the history, however many keys it takes.
  let isEditing = false;
  byId("filter").addEventListener("input", (event) => {
    changeState({ q: event.target.value }, { replace: isEditing });
    isEditing = true;
  });
  const endEdit = () => {
    isEditing = false;
  };
  byId("filter").addEventListener("change", endEdit);
  addEventListener("popstate", endEdit);
  byId("reset").addEventListener("click", () => resetState({ program: readState().get("program") }));
  byId("skip").addEventListener("click", () => {
    byId("points").querySelector("h2").focus();
    byId("points").querySelector("h2").scrollIntoView();
  });
  startMenus();
}

export function buildControls(programs, program) {
  const fields = FACET_ORDER.flatMap((kind) => program.varying.filter((field) => field.kind === kind));
  const names = programs.map(({ name, total }) => [name, `${name} (${total})`]);
  const hadFocus = byId("facets").contains(document.activeElement);
  fill(
    byId("facets"),
    programs.length > 1 && selector("Program", names, program.name, (name) => resetState({ program: name })),
    fields.map((field) => tickMenu(field.key, facetName(field), facetItems(field))),
  );
  if (hadFocus) byId("facets").querySelector("select")?.focus();

  const metrics = program.metrics.map(({ key, label }) => [key, label]);
  const colours = [["", "automatic"], ...fields.map(({ key }) => [key, key])];
  const free = fields.filter(({ kind }) => ["choice", "experiment"].includes(kind));
  fill(
    byId("options"),
    metrics.length > 1 && selector("Metric", metrics, "", (metric) => changeState({ metric })),
    colours.length > 1 && selector("Colour", colours, "", (colour) => changeState({ colour })),
    free.length > 1 &&
      tickMenu(
        "Best for each",
        "per",
        free.map(({ key }) => [key, ""]),
      ),
    program.problem.length > 0 && poolSwitch(program),
    program.points.length > 1 && program.metrics.some(({ sign }) => sign) && baselineSelector(),
  );
  const choice = fields.find(({ kind, values }) => kind === "choice" && /^[\w.-]{1,16}$/.test(values[0]));
  const examples = [choice && `${choice.key}=${choice.values[0]}`, limitExample(program)];
  byId("filter").placeholder = ["Filter: any text", ...examples].filter(Boolean).join(", ");
}

/** Such as <31ms: a round limit that the middle one of the figures meets. */
function limitExample({ metrics: [metric], points }) {
  const having = points.filter((point) => metric && figureOf(point, metric) && !figureOf(point, metric).unit);
  if (!having.length) return "";
  having.sort((one, other) => figureOf(one, metric).median - figureOf(other, metric).median);
  const point = having[having.length >> 1];
  const [, unit] = figureText(point, metric).split(" ");
  // A unit such as 1/s would run into the number.
  const hasUnit = Object.hasOwn(metric.units, unit) && !/^\d/.test(unit);
  const value = figureOf(point, metric).median / (hasUnit ? metric.units[unit] : 1);
  const step = 10 ** (Math.floor(Math.log10(Math.abs(value) || 10)) - 1);
  const steps = Math.round(value / step) + (metric.sign < 0 ? -1 : 1);
  const limit = `${metric.sign < 0 ? ">" : "<"}${Number((steps * step).toPrecision(3))}`;
  return hasUnit ? `${limit}${unit}` : `${metric.column}${limit}`;
}

function poolSwitch(program) {
  const onchange = ({ target }) => changeState({ pool: target.checked ? "1" : "" });
  const text = `Rank across ${program.problem.length > 2 ? "problems" : program.problem.join(" and ")}`;
  return element("label", { class: "selector" }, element("input", { id: "pool", type: "checkbox", onchange }), text);
}

function facetItems(field) {
  const totals = new Map(field.values.map((_, code) => [code, 0]));
  for (const code of field.codes) totals.set(code, (totals.get(code) ?? 0) + 1);
  return [...totals].map(([code, total]) => [valueText(field, code), String(total)]);
}

export function updateControls(view) {
  const { program, state, points, error, meaning, metric, baseline } = view;
  const text = state.get("q") ?? "";
  if (byId("filter").value !== text) byId("filter").value = text;
  byId("filter").ariaInvalid = String(Boolean(error));
  byId("filter-error").textContent = error;
  byId("filter-meaning").textContent = meaning && `Read as: ${meaning}`;
  byId("count").textContent = `${points.length.toLocaleString("en")} of ${counted(program.points.length, "point")}`;
  updateMenus();
  const values = { Metric: metric?.key, Colour: state.get("colour"), Baseline: baseline?.uid };
  for (const select of byId("options").querySelectorAll("select")) {
    if (select.ariaLabel === "Baseline") fill(select, baselineOptions(view));
    select.value = values[select.ariaLabel] ?? "";
  }
  if (byId("pool")) byId("pool").checked = state.has("pool");
}
