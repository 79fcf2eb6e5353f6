// Choosing points, by the filter's text and by the ticked values.

import { figureOf, valueText, warningKind } from "./program.js";
import { facetName } from "./state.js";

const TERM = /("[^"]*"|'[^']*'|[^\s<>=!]+)\s*(==|!=|<=|>=|=|<|>)\s*("[^"]*"|'[^']*'|\S*)|"[^"]*"|\S+/g;
const COMPARISONS = {
  "=": (own, wanted) => own === wanted,
  "==": (own, wanted) => own === wanted,
  "!=": (own, wanted) => own !== wanted,
  "<": (own, wanted) => own < wanted,
  "<=": (own, wanted) => own <= wanted,
  ">": (own, wanted) => own > wanted,
  ">=": (own, wanted) => own >= wanted,
};

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");

export const isNumeric = (text) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text);

/** Two numbers to compare, from their texts. A float would round integers as long as a 64-bit checksum. */
function numbers(...texts) {
  return texts.map(texts.every((text) => /^-?\d+$/.test(text)) ? BigInt : Number);
}

/** A figure in full. Only the text of a long integer has more digits than its median. */
const figureDigits = ({ text, median }) => (/^-?\d{16,}$/.test(text) ? text : String(median));

/** The points that the state chooses. A term that cannot be read chooses none, and gives an error. */
export function choosePoints(program, state) {
  const tests = [];
  for (const field of program.fields) {
    const ticked = state.getAll(facetName(field));
    if (ticked.length) tests.push((point) => ticked.includes(valueText(field, field.codes[point.index])));
  }
  for (const [term, key, operator, value] of (state.get("q") ?? "").matchAll(TERM)) {
    if (term === "and") continue;
    if (term === "or") return { points: [], error: "Every term must hold. For one value or another, tick both below." };
    const test = key ? comparisonTest(program, unquoted(key), operator, value) : wordTest(program, unquoted(term));
    if (typeof test === "string") return { points: [], error: test };
    tests.push(test);
  }
  return { points: program.points.filter((point) => tests.every((test) => test(point))), error: "" };
}

/** Those of the keys for versions, such as the commit, that the state chooses by. A word in hex is an id or a commit. */
export function chosenVersionKeys(program, state) {
  const keys = program.fields.filter((field) => state.getAll(facetName(field)).length).map((field) => field.key);
  const names = new Set();
  for (const [term, key] of (state.get("q") ?? "").matchAll(TERM)) {
    if (key) keys.push(unquoted(key));
    else if (/^[0-9a-f]{7,}$/i.test(term)) {
      names.add(program.points.some((point) => point.uid.startsWith(term.toLowerCase())) ? "uid" : "commit");
    }
  }
  for (const key of keys) {
    if (Object.hasOwn(program.versionKeys, key)) names.add(program.versionKeys[key]);
  }
  return names;
}

/** A test for a term such as top1>0.6, or else a message. A choice comes before a metric of its name. */
function comparisonTest(program, key, operator, typed) {
  const field = program.fieldsByKey.get(key);
  const metric = program.metric(key);
  const wanted = unquoted(typed);
  const holds = COMPARISONS[operator];
  const isOrder = /[<>]/.test(operator);
  if (key === "uid" && !isOrder) return (point) => holds(point.uid.slice(0, wanted.length), wanted);
  if (!field && !metric) {
    const known = [...program.varying, ...program.metrics.filter((one) => one.isMain)].map((one) => one.key);
    return `These points have no “${key}”. Try: ${known.join(", ")}.`;
  }
  if (!typed) return `Give a value after ${key}${operator}`;
  if ((isOrder || !field) && !isNumeric(wanted)) return `${key}${operator} needs a number, and “${wanted}” is not one.`;
  // As in --where, what a point lacks is unequal to every value, and neither more nor less.
  const ifLacking = operator === "!=";
  if (!field) {
    return (point) => {
      const figure = figureOf(point, metric);
      return figure ? holds(...numbers(figureDigits(figure), wanted)) : ifLacking;
    };
  }
  const matching = field.values.map((value) => {
    if (isNumeric(value) && isNumeric(wanted)) return holds(...numbers(value, wanted));
    return !isOrder && holds(value, wanted);
  });
  return (point) => matching[field.codes[point.index]] ?? ifLacking;
}

/** A number matches a whole value. Other text matches within a value or a warning's kind, or starts an id. */
function wordTest(program, typed) {
  const word = typed.toLowerCase();
  const matches = (text) => {
    if (isNumeric(word)) return isNumeric(text) && COMPARISONS["="](...numbers(text, word));
    return text.toLowerCase().includes(word);
  };
  const fields = program.fields.filter((field) => field.kind !== "fact" || program.columns.includes(field.key));
  const columns = fields.map((field) => ({ codes: field.codes, matching: field.values.map(matches) }));
  const commits = word.length >= 7 ? program.fieldsByKey.get("commit") : undefined;
  return (point) =>
    columns.some(({ codes, matching }) => matching[codes[point.index]]) ||
    point.warnings.some((warning) => matches(warningKind(warning))) ||
    (word.length >= 8 && point.uid.startsWith(word)) ||
    commits?.values[commits.codes[point.index]]?.startsWith(word.slice(0, 8));
}
