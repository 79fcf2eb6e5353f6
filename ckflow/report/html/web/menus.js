// A menu of values to tick. A long one lists only a few, and has a box to find the others.

import { cutText, element, fill } from "./dom.js";
import { cutLabels, VALUE_LENGTHS } from "./labels.js";
import { changeState, readState } from "./state.js";

const MOST_LISTED = 30;
const MOST_SUMMARY_LENGTH = 24;
/** For each menu's element, what shows the ticked values in it. */
const menuUpdates = new WeakMap();

export function startMenus() {
  for (const type of ["click", "focusin", "keydown"]) addEventListener(type, closeMenus);
}

function closeMenus(event) {
  if (event.type === "keydown" && event.key !== "Escape") return;
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (event.key === "Escape") menu.querySelector("summary").focus();
    if (event.key === "Escape" || !menu.contains(event.target)) menu.open = false;
  }
}

export function updateMenus() {
  for (const node of document.querySelectorAll(".menu")) menuUpdates.get(node)();
}

/** A menu of [value, remark] pairs, whose ticked values the state keeps under `name`. */
export function tickMenu(title, name, items) {
  const remarks = new Map(items);
  const values = [...remarks.keys()];
  const labels = new Map(cutLabels(values, VALUE_LENGTHS.menu).map((label, place) => [values[place], label]));
  const tickedValues = () => readState().getAll(name);
  const toggle = ({ target }) => {
    const others = tickedValues().filter((value) => value !== target.value);
    changeState({ [name]: target.checked ? [...others, target.value] : others });
  };
  const itemOf = (value) => {
    const box = element("input", { type: "checkbox", value, onchange: toggle });
    box.checked = tickedValues().includes(value);
    return element("label", {}, box, cutText(labels.get(value), value), element("small", {}, remarks.get(value)));
  };

  const boxes = element("div", {});
  const finder = element("input", { type: "search", placeholder: "Find a value", "aria-label": `Find in ${title}` });
  const listValues = () => {
    const words = finder.value.toLowerCase().split(/\s+/);
    const found = values.filter((value) => words.every((word) => value.toLowerCase().includes(word)));
    // What is ticked is always listed, so that it can be unticked.
    const ticked = tickedValues();
    const listed = new Set([...found.slice(0, MOST_LISTED), ...ticked]);
    const rest = found.filter((value) => !listed.has(value)).length;
    fill(
      boxes,
      values.filter((value) => listed.has(value)).map(itemOf),
      rest > 0 && element("p", {}, `${rest.toLocaleString("en")} more. Type above to find them.`),
      !found.length && element("p", {}, "No value has that text."),
    );
  };
  finder.addEventListener("input", listValues);
  listValues();

  const list = element("div", { role: "group", "aria-label": title }, values.length > MOST_LISTED && finder, boxes);
  const keepOnScreen = () => {
    list.style.left = "0";
    list.style.left = `${Math.min(0, document.documentElement.clientWidth - 12 - list.getBoundingClientRect().right)}px`;
  };
  const chosen = element("b", {});
  const summary = element("summary", {}, title, chosen);
  const node = element("details", { class: "menu", ontoggle: keepOnScreen }, summary, list);
  menuUpdates.set(node, () => {
    const ticked = tickedValues();
    node.classList.toggle("active", ticked.length > 0);
    const text = ticked.join(", ");
    chosen.textContent = text.length > MOST_SUMMARY_LENGTH ? `${ticked.length} of ${values.length}` : text;
    // An open menu keeps its boxes, and with them the focus.
    if (!node.open) listValues();
    for (const box of boxes.querySelectorAll("input")) box.checked = ticked.includes(box.value);
  });
  return node;
}
