// The time in each layer of a network.

import { element, fill, numberText, selector, simpleTable } from "./dom.js";
import { shortUid } from "./program.js";
import { changeState } from "./state.js";

const totalMs = (point) => point.layers.reduce((sum, [, ms]) => sum + ms, 0);

export function layersTable(point) {
  const total = totalMs(point);
  const longest = Math.max(...point.layers.map(([, ms]) => ms));
  const rows = point.layers.map(([name, ms]) => {
    const bar = element("i", { class: "bar" });
    bar.style.width = `${(100 * ms) / (longest || 1)}%`;
    return [name, numberText(ms), `${((100 * ms) / (total || 1)).toFixed(1)}%`, bar];
  });
  rows.push(["Total", numberText(total), "100%", ""]);
  return element("div", { class: "layers" }, simpleTable(["layer", "ms", "share", ""], rows));
}

export function layersCard({ program, points, state }) {
  const profiled = points.filter((point) => point.layers && point.status === "ok");
  if (!profiled.length) return null;
  const chosen = profiled.find((point) => point.uid === state.get("layers")) ?? profiled[0];
  const names = profiled.map((point) => [
    point.uid,
    `${numberText(totalMs(point))} ms: ${program.label(point) || shortUid(point)}`,
  ]);
  const body = element("div", {}, layersTable(chosen));
  const choose = (uid) => {
    fill(body, layersTable(program.byUid.get(uid)));
    changeState({ layers: uid }, { replace: true });
  };
  return element(
    "section",
    { id: "layers", class: "card wide" },
    element("h2", {}, "Time in each layer"),
    element("p", {}, "Time on the device, without the gaps between layers."),
    selector("Point", names, chosen.uid, choose),
    body,
  );
}
