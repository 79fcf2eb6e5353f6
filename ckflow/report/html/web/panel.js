// The panel that shows one point in full, and the cards of the platforms.

import { baselineButton } from "./baseline.js";
import { byId, counted, element, factList, fill, groupBy, simpleTable } from "./dom.js";
import { layersOf } from "./layers.js";
import { figureOf, figureText, MOST_SHOWN_RUNS, shortUid, valueText } from "./program.js";
import { changeState } from "./state.js";

export function startPanel() {
  const panel = byId("panel");
  const close = () => changeState({ point: "" }, { replace: true });
  panel.addEventListener("cancel", close);
  // A drag that selects text and ends outside is a click on the dialog too, and so is one on its scroll bar.
  const isOnBackdrop = ({ target, clientX }) => target === panel && clientX < panel.getBoundingClientRect().left;
  let beganOnBackdrop = false;
  panel.addEventListener("pointerdown", (event) => {
    beganOnBackdrop = isOnBackdrop(event);
  });
  panel.addEventListener("click", (event) => {
    if (event.target.id === "close" || (beganOnBackdrop && isOnBackdrop(event))) close();
  });
}

export function showPanel(program, point) {
  const panel = byId("panel");
  if (!point) {
    panel.close();
    return;
  }
  const part = (title, content) => content && element("section", {}, element("h3", {}, title), content);
  const facts = (test) => {
    const fields = program.fields.filter((field) => test(field.kind) && field.codes[point.index] >= 0);
    return (
      fields.length > 0 && factList(fields.map((field) => [field.key, valueText(field, field.codes[point.index])]))
    );
  };
  const figures = (test) => {
    const metrics = program.metrics.filter((metric) => test(metric.isMain || metric.tailOf) && figureOf(point, metric));
    return metrics.length > 0 && factList(metrics.map((metric) => [metric.label, figureText(point, metric)]));
  };
  const failure = [
    element("p", { class: "cause" }, `${point.status}: ${point.message ?? "no cause was stored"}`),
    point.log && element("pre", {}, point.log),
  ];
  const content = element(
    "div",
    {},
    element(
      "header",
      {},
      element("h2", { id: "panel-title" }, `Point ${shortUid(point)}`),
      element("button", { id: "close", type: "button" }, "Close"),
    ),
    element("p", {}, program.name, point.created && `, measured ${point.created.slice(0, 19).replace("T", " ")}`),
    program.commitOf(point)?.subject && element("p", {}, `Commit: ${program.commitOf(point).subject}`),
    point.jobLink &&
      element("p", {}, "CI job: ", element("a", { href: point.jobLink, rel: "noreferrer" }, point.jobLink)),
    point.status === "ok" && element("p", {}, baselineButton(point)),
    part("Why it failed", point.status !== "ok" && failure),
    part("Over time", point.timeline?.verdict && element("p", {}, point.timeline.verdict)),
    part("Decision", point.decision && element("p", {}, `${point.decision.title}. ${point.decision.text}`)),
    part(
      "Figures",
      figures((isMain) => isMain),
    ),
    part(
      "Warnings",
      point.warnings.length > 0 &&
        element(
          "ul",
          { class: "warnings" },
          point.warnings.map((text) => element("li", {}, text)),
        ),
    ),
    part(
      "Choices",
      facts((kind) => kind === "choice"),
    ),
    part("Measure it again", commandToCopy(`ckflow replay ${point.uid}`)),
    part("Output files", point.outputs && outputsOf(point)),
    part("Samples", samplesOf(program, point)),
    part("Platform", factList(program.platforms[point.platform])),
    part(
      "Circumstances",
      facts((kind) => kind !== "choice"),
    ),
    part("Layers", point.layers && layersOf(program, point)),
    part("Profile", point.profiles && commandToCopy(`ckflow show profile ${point.uid}`)),
    part(
      "Other figures",
      figures((isMain) => !isMain),
    ),
  );
  fill(panel, content);
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}

function outputsOf(point) {
  const rows = point.outputs.map(([name, bytes]) => [name, bytes.toLocaleString("en")]);
  return [simpleTable(["file", "bytes"], rows), commandToCopy(`ckflow show outputs ${point.uid} -o outputs`)];
}

function samplesOf(program, point) {
  const metrics = program.metrics.filter((metric) => metric.isMain && figureOf(point, metric)?.runs.length);
  const parts = metrics.map((metric) => {
    const { runs, unit = metric.unit } = figureOf(point, metric);
    const values = runs.slice(0, MOST_SHOWN_RUNS).map((run) => Number(run.toPrecision(6)));
    const which = `${values.length < runs.length ? `the first ${values.length} of ` : ""}${counted(runs.length, "run")}`;
    const heading = `${metric.label}${unit ? ` (${unit})` : ""}, ${which}`;
    return [element("p", {}, heading), element("pre", {}, values.join("  "))];
  });
  return parts.length > 0 && parts;
}

function commandToCopy(command) {
  const code = element("code", {}, command);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(command);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Press Ctrl+C"; // a page that is served without TLS has no clipboard
    }
  };
  return element("div", { class: "command" }, code, element("button", { type: "button", onclick: copy }, "Copy"));
}

export function showPlatforms({ program, points }) {
  const cards = [...groupBy(points, (point) => point.platform)].map(([number, own]) => {
    const [[, name], ...facts] = program.platforms[number];
    return element(
      "section",
      { class: "card" },
      element("h2", {}, name),
      element("p", {}, counted(own.length, "point")),
      factList(facts),
    );
  });
  fill(byId("platforms"), cards);
}
