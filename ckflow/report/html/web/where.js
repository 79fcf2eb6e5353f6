// An expression as a test for points. This is `Rows.where` for the page.

import { expressionHolds, FilterError, namesIn, nodesOf, refuseOnPage, spelledNumber } from "./expression.js";
import { figureOf } from "./program.js";

const BENCHMARK_KEY = "benchmark";
const FEWEST_COMMIT_DIGITS = 4;

export function figureValue(figure) {
  if (figure?.atLeast) return figure.median * (1 + Number.EPSILON);
  return figure?.digits ? BigInt(figure.digits) : figure?.median;
}

/** Gives a point's value of one of --where's keys, or undefined if it lacks that. Null if the page has no such key. */
export function keyReader(program, key) {
  const own = program.ownNames.get(key);
  if (own === "commit") return (point) => program.commitOf(point)?.hash;
  if (own) return (point) => point[own] ?? "";
  const field = program.fieldsByKey.get(key);
  if (field) return (point) => typedValue(field, field.codes[point.index]);
  const metric = program.metrics.find(({ column }) => column === key);
  return metric ? (point) => figureValue(figureOf(point, metric)) : null;
}

function typedValue({ key, values, types }, code) {
  if (code < 0) return undefined;
  const text = values[code];
  if (types[code] === "text") return text;
  if (types[code] === "number") return spelledNumber(text);
  if (types[code] === "bool") return text === "true";
  return refuseOnPage(`${key}, whose value ${text} has no one type`);
}

export function unknownKeyError(program, key) {
  const known = [...program.varying, ...program.metrics.filter((one) => one.isMain)].map((one) => one.key);
  if (program.metrics.some((metric) => program.statistics.some((name) => key === `${metric.key}_${name}`))) {
    return new FilterError(`The page filters by medians, and has no “${key}”. Give it to ckflow report --where.`);
  }
  return new FilterError(`These points have no “${key}”. Try: ${known.join(", ")}.`);
}

/** The commit that a name means: the start of its hash, or what it was called when it was measured. */
export function namedCommit({ commits, commitNames }, name) {
  const begun = commits.filter(({ hash }) => hash.startsWith(name.toLowerCase()));
  if (name.length >= FEWEST_COMMIT_DIGITS && begun.length === 1) return { hash: begun[0].hash, meaning: "" };
  if (!Object.hasOwn(commitNames, name)) {
    throw new FilterError(`No point was measured at a commit named “${name}”. Give its hash, or the start of it.`);
  }
  const hash = commitNames[name];
  return { hash, meaning: `the commit that was ${name} when it was measured, ${hash.slice(0, 8)}` };
}

/** Puts the full hash into each comparison such as commit == 'main', and says what the names were taken for. */
function resolveCommits(program, tree) {
  const meanings = [];
  for (const { signs = [], parts } of nodesOf(tree)) {
    for (const [place, sign] of signs.entries()) {
      const [left, right] = parts.slice(place);
      const isOfCommit = program.ownNames.get(left.name) === "commit" && typeof right.value === "string";
      if (!isOfCommit || !["==", "!="].includes(sign)) continue;
      const { hash, meaning } = namedCommit(program, right.value);
      right.value = hash;
      meanings.push(meaning);
    }
  }
  return meanings.filter(Boolean);
}

/** Whether a test of a field's code holds for a point. A suite that failed as a whole has the names of all its results. */
export function codeHolds(field, point, test) {
  if (!point.isFailedSuite || field.key !== BENCHMARK_KEY) return test(field.codes[point.index]);
  field.usedCodes ??= [...new Set(field.codes)];
  return field.usedCodes.some(test);
}

/** The expression as { test, keys, meaning }. */
export function expressionTest(program, tree) {
  const keys = namesIn(tree);
  const readers = new Map(keys.map((key) => [key, keyReader(program, key)]));
  // The table shows a time in seconds in whichever unit suits it.
  const times = program.metrics.filter(({ column, unit }) => unit === "s" && keys.includes(column));
  const meaning = [...times.map(({ column }) => `${column} in seconds`), ...resolveCommits(program, tree)].join(", ");
  const benchmarks = readers.has(BENCHMARK_KEY) && program.fieldsByKey.get(BENCHMARK_KEY);
  const test = (point) => {
    const read = (key) => readers.get(key)(point);
    if (!benchmarks) return expressionHolds(tree, read);
    const holdsFor = (code) =>
      expressionHolds(tree, (key) => (key === BENCHMARK_KEY ? typedValue(benchmarks, code) : read(key)));
    return codeHolds(benchmarks, point, holdsFor);
  };
  return { test, keys, meaning };
}
