// The time in each layer of a network, for a point that has only the rows of `details.profile`.

import { element, numberText, simpleTable } from "./dom.js";
import { figureOf, figureText } from "./program.js";

const WHY_LAYERS_DIFFER =
  "The layers are timed one by one in a run of their own, without the gaps between them, " +
  "so their sum can be more or less than that.";

const totalMs = (point) => point.layers.reduce((sum, [, ms]) => sum + ms, 0);

/** The layers' total beside the point's own time, why the two differ, and the table. */
export function layersOf(program, point) {
  const total = totalMs(point);
  const longest = Math.max(...point.layers.map(([, ms]) => ms));
  const share = (ms) => `${((100 * ms) / (total || 1)).toFixed(1)}%`;
  const rows = point.layers.map(([name, ms]) => {
    const isSlowest = ms > 0 && ms === longest;
    const bar = element("i", { class: isSlowest ? "bar slowest" : "bar" });
    bar.style.width = `${(100 * ms) / (longest || 1)}%`;
    const tag = isSlowest && element("span", { class: "tag warning" }, "slowest");
    return [[name, tag && " ", tag], numberText(ms), share(ms), bar];
  });
  rows.push(["Sum of the layers", numberText(total), "100%", ""]);

  const [slowest] = point.layers.find(([, ms]) => ms === longest);
  const time = program.metrics.find((metric) => metric.isMain && metric.units.ms && figureOf(point, metric));
  const sentences = [`The layers add up to ${numberText(total)} ms.`];
  if (time) sentences.push(`The point's ${time.label} is ${figureText(point, time)}.`, WHY_LAYERS_DIFFER);
  return element(
    "div",
    { class: "layers" },
    longest > 0 && element("strong", {}, `The slowest layer is “${slowest}”, with ${share(longest)} of the sum.`),
    element("p", {}, sentences.join(" ")),
    simpleTable(["layer", "ms", "share", ""], rows),
  );
}
