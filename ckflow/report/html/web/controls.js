// The controls. They are built once for a program, and then only updated, so that they keep the focus.

import { baselineOptions, baselineSelector } from "./baseline.js";
import { byId, counted, element, fill, selector } from "./dom.js";
import { valueText } from "./program.js";
import { changeState, facetName, readState, resetState } from "./state.js";

const MOST_LISTED = 200;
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
  byId("skip").addEventListener("click", () => document.querySelector("#points h2").focus());
  for (const type of ["click", "focusin", "keydown"]) addEventListener(type, closeMenus);
}

function closeMenus(event) {
  if (event.type === "keydown" && event.key !== "Escape") return;
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (event.key === "Escape") menu.querySelector("summary").focus();
    if (event.key === "Escape" || !menu.contains(event.target)) menu.open = false;
  }
}

export function buildControls(programs, program) {
  const fields = FACET_ORDER.flatMap((kind) => program.varying.filter((field) => field.kind === kind));
  const names = programs.map(({ name, total }) => [name, `${name} (${total})`]);
  const hadFocus = byId("facets").contains(document.activeElement);
  fill(
    byId("facets"),
    programs.length > 1 && selector("Program", names, program.name, (name) => resetState({ program: name })),
    fields.map((field) => menu(field.key, facetName(field), facetItems(field))),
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
      menu(
        "Best for each",
        "per",
        free.map(({ key }) => [key, ""]),
      ),
    program.problem.length > 0 && poolSwitch(program),
    program.points.length > 1 && program.metrics.some(({ sign }) => sign) && baselineSelector(),
  );
  const choice = fields.find(({ kind, values }) => kind === "choice" && /^[\w.-]{1,16}$/.test(values[0]));
  const examples = [choice && `${choice.key}=${choice.values[0]}`, metrics[0] && `${metrics[0][0]}>1`];
  byId("filter").placeholder = ["Filter: a word", ...examples].filter(Boolean).join(", ");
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

/** A menu of [value, remark] pairs to tick, which the state keeps under `name`. */
function menu(title, name, items) {
  const toggle = ({ target }) => {
    const others = readState()
      .getAll(name)
      .filter((value) => value !== target.value);
    changeState({ [name]: target.checked ? [...others, target.value] : others });
  };
  const boxes = items.slice(0, MOST_LISTED).map(([value, remark]) => {
    const box = element("input", { type: "checkbox", value, onchange: toggle });
    return element("label", {}, box, element("span", {}, value), element("small", {}, remark));
  });
  const rest = items.length - boxes.length;
  const list = element(
    "div",
    { role: "group", "aria-label": title },
    boxes,
    rest > 0 && element("p", {}, `Type in the filter for the other ${rest}.`),
  );
  const keepOnScreen = () => {
    list.style.left = "0";
    list.style.left = `${Math.min(0, document.documentElement.clientWidth - 12 - list.getBoundingClientRect().right)}px`;
  };
  const summary = element("summary", {}, title, element("b", {}));
  return element("details", { class: "menu", "data-name": name, ontoggle: keepOnScreen }, summary, list);
}

export function updateControls(view) {
  const { program, state, points, error, metric, baseline } = view;
  const text = state.get("q") ?? "";
  if (byId("filter").value !== text) byId("filter").value = text;
  byId("filter").ariaInvalid = String(Boolean(error));
  byId("filter-error").textContent = error;
  byId("count").textContent = `${points.length.toLocaleString("en")} of ${counted(program.points.length, "point")}`;
  for (const node of document.querySelectorAll(".menu")) {
    const ticked = state.getAll(node.dataset.name);
    node.classList.toggle("active", ticked.length > 0);
    node.querySelector("b").textContent = ticked.length > 2 ? `${ticked.length} values` : ticked.join(", ");
    for (const box of node.querySelectorAll("input")) box.checked = ticked.includes(box.value);
  }
  const values = { Metric: metric?.key, Colour: state.get("colour"), Baseline: baseline?.uid };
  for (const select of byId("options").querySelectorAll("select")) {
    if (select.ariaLabel === "Baseline") fill(select, baselineOptions(view));
    select.value = values[select.ariaLabel] ?? "";
  }
  if (byId("pool")) byId("pool").checked = state.has("pool");
}
