// Draws the page from the state, at first and after every change.

import { buildControls, startControls, updateControls } from "./controls.js";
import { byId } from "./dom.js";
import { drawAll, showFigures } from "./figures.js";
import { showHeadline } from "./headline.js";
import { showPanel, showPlatforms, startPanel } from "./panel.js";
import { hideTooltip } from "./plot.js";
import { PROFILE_STATE } from "./profiles.js";
import { Program } from "./program.js";
import { readState } from "./state.js";
import { showTable } from "./table.js";
import { makeView } from "./view.js";

const allPrograms = JSON.parse(byId("data").textContent).map((data) => new Program(data));
for (const program of allPrograms) program.others = allPrograms.filter((other) => other !== program);
const lastShown = {};

/** The state as text, without some names that a part of the page does not depend on. */
function stateWithout(state, names) {
  return String(new URLSearchParams([...state].filter(([name]) => !names.includes(name))));
}

function render() {
  const state = readState();
  const program = allPrograms.find(({ name }) => name === state.get("program")) ?? allPrograms[0];
  if (program !== lastShown.program) buildControls(allPrograms, program);
  hideTooltip();

  // Parts that did not change are kept, and with them the focus that a closed panel gives back.
  const table = stateWithout(state, ["point", ...PROFILE_STATE, "timeline"]);
  const figures = stateWithout(state, ["point", ...PROFILE_STATE, "timeline", "sort"]);
  if (table !== lastShown.table) {
    const view = makeView(program, state);
    updateControls(view);
    if (figures !== lastShown.figures) {
      showHeadline(view);
      showFigures(view);
      showPlatforms(view);
    }
    showTable(view);
  }
  showPanel(program, program.byUid.get(state.get("point")));
  Object.assign(lastShown, { program, table, figures });
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
startControls();
startPanel();
for (const type of ["statechange", "popstate", "hashchange"]) addEventListener(type, render);
addEventListener("beforeprint", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  showFigures(makeView(lastShown.program, readState()));
});
render();
