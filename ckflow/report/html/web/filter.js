// Choosing points, by the filter's text and by the ticked values.
// The text is an expression of --where, or a list of terms: comparisons such as opt=-O2 or <31ms, and words to find.

import { baselineJudge, leadText } from "./baseline.js";
import { counted, shortened } from "./dom.js";
import {
  comparisonHolds,
  EXPRESSION_WORDS,
  FilterError,
  isNumeric,
  namesIn,
  readExpression,
  spelledNumber,
} from "./expression.js";
import { EMPTY_VALUE, figureOf, valueText } from "./program.js";
import { isWholeText, searchFor, searchForCut, textPlace } from "./search.js";
import { facetName } from "./state.js";
import { codeHolds, expressionTest, figureValue, keyReader, namedCommit, unknownKeyError } from "./where.js";

const TERM_START = /^("[^"]*"|'[^']*'|[^\s<>=!]+)?(\s*)(==|!=|<=|>=|=|<|>)\s*/;
const TERM_WORD = /^(?:"[^"]*"|'[^']*'|\S*)/;
const QUANTITY = /^([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)$/i;
const lastFilters = new WeakMap();

const unquoted = (text) => text.replace(/^(["'])(.*)\1$/, "$2");

/** The points that the state chooses, and what the text was taken to mean. If it cannot be read, none and an error. */
export function choosePoints(program, state) {
  const { chosen, error, meaning } = filterOf(program, state);
  let points = chosen;
  for (const field of program.fields) {
    const ticked = state.getAll(facetName(field));
    const isTicked = (code) => ticked.includes(valueText(field, code));
    if (ticked.length) points = points.filter((point) => codeHolds(field, point, isTicked));
  }
  return { points, error, meaning };
}

/** Those of the keys for versions, such as the commit, that the state chooses by. */
export function chosenVersionKeys(program, state) {
  const ticked = program.fields.filter((field) => state.getAll(facetName(field)).length).map((field) => field.key);
  const keys = [...ticked, ...filterOf(program, state).keys].filter((key) => Object.hasOwn(program.versionKeys, key));
  return new Set(keys.map((key) => program.versionKeys[key]));
}

/** What the text chooses. Each part of the page asks, so the last answer is kept. */
function filterOf(program, state) {
  const asked = JSON.stringify(["q", "metric", "baseline", "pool", "per"].map((name) => state.getAll(name)));
  if (lastFilters.get(program)?.asked === asked) return lastFilters.get(program);
  const filter = { asked, ...readFilter(program, state) };
  if (!filter.chosen.length) {
    const pointer = otherProgramsNote(program, state);
    if (pointer) filter.error = `${filter.error || `No point of ${program.name} matches.`} ${pointer}`;
  }
  lastFilters.set(program, filter);
  return filter;
}

function readFilter(program, state) {
  try {
    const tests = testsOfText(program, state, (state.get("q") ?? "").trim());
    return {
      chosen: program.points.filter((point) => tests.every(({ test }) => test(point))),
      keys: tests.flatMap(({ keys }) => keys),
      meaning: tests.flatMap(({ meaning }) => meaning || []).join(", and "),
      error: "",
    };
  } catch (error) {
    if (!(error instanceof FilterError)) throw error;
    return { chosen: [], keys: [], meaning: "", error: error.message };
  }
}

/** Where else in the report the text finds points, if anywhere. */
function otherProgramsNote(program, state) {
  const found = [];
  for (const other of program.others) {
    const { length } = readFilter(other, state).chosen;
    if (length) found.push(`${other.name} (${counted(length, "point")})`);
  }
  return found.length ? `It is found in ${shortened(found.join(", "), 300)}: choose under Program.` : "";
}

/**
 * Each test is { test, keys, meaning }. The text gets the first of these readings that fits:
 *
 * 1. A label that the page cut, if it has a "…".
 * 2. One whole value or subject, though it looks like several words or an expression.
 * 3. An expression, if the points have all its names.
 * 4. A list of terms. One with a piece of an expression, such as "or" or "&", is refused.
 * 5. If the terms were refused, a part of some text. Where no point has that either, the refusal stands.
 */
function testsOfText(program, state, text) {
  if (!text) return [];
  const search = (words) => searchFor(program, words, () => baselinePlaces(program, state));
  const cut = text.includes("…") && cutLabelTests(program, state, text);
  if (cut) return cut;
  const terms = readTerms(program, text.replace(/^Overall, /, ""));
  const tree = readExpression(text);
  const isPlain = !terms.some(({ key, sign }) => sign && (!key || hasKey(program, key)));
  if (isPlain && (terms.length > 1 || tree?.parts.length) && isWholeText(program, text)) return [search(text)];
  if (tree && isMeantAsExpression(program, tree, terms)) return [expressionTest(program, tree)];
  try {
    if (terms.some((term) => isPartOfExpression(program, term))) throw expressionError(program, tree, terms);
    const meant = terms.filter(({ word }) => word !== "and" && word !== "·");
    return meant.map((term) =>
      term.sign ? comparisonTest(program, state, term) : wordTest(program, search, term.word),
    );
  } catch (error) {
    // A part of a commit's subject may have a word such as "in", and a compiler's flag may have an =.
    const found = error instanceof FilterError && search(text);
    if (found) return [found];
    throw error;
  }
}

/** A cut value may have spaces, so it reaches to the next key. Null if it is no label's. */
function cutLabelTests(program, state, text) {
  const parts = [];
  for (const word of text.split(/\s+/)) {
    const [, key] = word.match(TERM_START) ?? [];
    if (!parts.length || (key && hasKey(program, key))) parts.push(word);
    else parts[parts.length - 1] += ` ${word}`;
  }
  const tests = parts.flatMap((part) =>
    part.includes("…") ? searchForCut(program, part) : testsOfText(program, state, part),
  );
  return tests.includes(null) ? null : tests;
}

const hasKey = (program, key) => Boolean(keyReader(program, key) ?? program.metric(key));

/** Each term is { word } or { key, sign, value }. The key is empty in a term such as <31ms. */
function readTerms(program, text) {
  const terms = [];
  let rest = text;
  while (rest) {
    const [start, typedKey = "", gap, sign] = rest.match(TERM_START) ?? [];
    const key = unquoted(typedKey);
    const after = rest.slice(start?.length);
    const value = after.slice(0, valueLength(program, key, after));
    // In "int8 <31ms", the first word is no key.
    const isWord = !sign || (gap && !hasKey(program, key) && QUANTITY.exec(value)?.[2]);
    const word = firstWord(rest);
    terms.push(isWord ? { word } : { key, sign, value: value === EMPTY_VALUE ? "''" : value });
    rest = (isWord ? rest.slice(word.length) : after.slice(value.length)).replace(/^,?\s*/, "");
  }
  return terms;
}

/** Without a comma at its end, as a card's title has between its terms. */
const firstWord = (text) => text.match(TERM_WORD)[0].replace(/(?<=.),$/, "");

/** A value ends at a space, unless it goes on as one of the field's values does, or with a unit. */
function valueLength(program, key, text) {
  const word = firstWord(text);
  const field = program.fieldsByKey.get(key);
  if (field) {
    const begun = field.values.filter((value) => text.startsWith(value) && /^,?( |$)/.test(text.slice(value.length)));
    return Math.max(word.length, ...begun.map((value) => value.length));
  }
  const [withUnit, unit] = text.match(/^\S+\s+(\S+)/) ?? [];
  const hasUnit = isNumeric(word) && program.metrics.some(({ units }) => Object.hasOwn(units, unit));
  return (hasUnit ? withUnit : word).length;
}

/** Python would read the value in runtime!=litert as the key of that name, and the % in "a>6% b<3" as a remainder. */
function isMeantAsExpression(program, tree, terms) {
  const names = namesIn(tree);
  if (!names.length || !names.every((name) => keyReader(program, name))) return false;
  if (tree.kind === "name") return program.fieldsByKey.get(tree.name)?.types[0] === "bool";
  return !terms.some((term) => hasBareText(program, term) || /^[\d.]+%$/.test(term.value));
}

function hasBareText(program, { key, value }) {
  const field = program.fieldsByKey.get(key);
  return field?.types[field.values.indexOf(value)] === "text" && !isNumeric(value);
}

function isPartOfExpression(program, term) {
  const { word, key, value } = term;
  if (word) return (word !== "and" && EXPRESSION_WORDS.includes(word)) || /^[-+*/%&|^~()[\],]+$/.test(word);
  if (hasBareText(program, term)) return false;
  return key.startsWith("(") || /^(min|max|abs)?[([]|^[<>~]|^[^"']*[&|^]/.test(value);
}

function expressionError(program, tree, terms) {
  const unknown = tree && namesIn(tree).find((name) => !keyReader(program, name));
  const isValue = unknown && program.fields.some(({ values }) => values.includes(unknown));
  if (isValue || (tree && terms.some((term) => hasBareText(program, term)))) {
    return new FilterError("In an expression, text needs quotes, as in opt == '-O2'.");
  }
  if (unknown) return unknownKeyError(program, unknown);
  return new FilterError(
    "The page cannot read this expression. Write it as in Python, without units: size >= 8 or opt == '-O2'. " +
      "ckflow report --where takes more operators.",
  );
}

function wordTest(program, search, word) {
  const found = search(unquoted(word));
  const among = program.others.length ? ` of ${program.name}` : "";
  if (!found) throw new FilterError(`No point${among} has “${unquoted(word)}”.`);
  return found;
}

/** The table's column of verdicts, if there is a baseline. */
function baselinePlaces(program, state) {
  const baseline = program.byUid.get(state.get("baseline"));
  const judge = baselineJudge({ program, state, baseline, metric: program.shownMetric(state, program.points) });
  if (!judge) return [];
  const textsOf = (point) => [judge(point)].filter(Boolean).map(leadText);
  return [textPlace(program, "the verdict against the baseline", textsOf)];
}

/** A test for a term such as opt=-O2. A choice comes before a metric of its name. */
function comparisonTest(program, state, { key, sign: typedSign, value }) {
  if (key && !hasKey(program, key)) throw unknownKeyError(program, key);
  if (!value) throw new FilterError(`Give a value after ${key}${typedSign}`);
  const sign = typedSign === "=" ? "==" : typedSign;
  const wanted = unquoted(value);
  const isOrder = /[<>]/.test(sign);
  const own = program.ownNames.get(key);
  const field = program.fieldsByKey.get(key);
  if (!own && !field) return figureTest(program, state, key, sign, wanted);
  if (isOrder && !isNumeric(wanted)) throw new FilterError(`${key}${sign} needs a number, and “${wanted}” is not one.`);
  if (own) {
    if (isOrder) throw new FilterError(`${key} is text. Use = or !=, or put the value in quotes.`);
    const { hash: start = wanted, meaning } = own === "commit" ? namedCommit(program, wanted) : {};
    const read = keyReader(program, key);
    return { test: (point) => Boolean(read(point)?.startsWith(start)) === (sign === "=="), keys: [key], meaning };
  }
  const matching = field.values.map((text) => {
    if (isNumeric(text) && isNumeric(wanted)) return comparisonHolds(sign, text, spelledNumber(wanted));
    return !isOrder && comparisonHolds(sign, text, wanted);
  });
  const isUnknown = !isOrder && !matching.includes(sign === "==");
  return {
    // As in --where, what a point lacks is unequal to every value, and neither more nor less.
    test: (point) => codeHolds(field, point, (code) => matching[code] ?? sign === "!="),
    keys: [key],
    meaning: isUnknown ? `${key} ${typedSign} “${wanted}”, a value that none of these points has` : "",
  };
}

/** A test for a term such as top1>0.6 or <31ms. Without a key, the shown metric comes first among those of the unit. */
function figureTest(program, state, key, sign, wanted) {
  const [, number, unit] = wanted.match(QUANTITY) ?? [];
  if (!number) throw new FilterError(`${key}${sign} needs a number, and “${wanted}” is not one.`);
  const named = program.metric(key) ?? program.metrics.find(({ column }) => column === key);
  const candidates = key ? [named] : [program.shownMetric(state, program.points), ...program.metrics];
  const metric = candidates.find((one) => one && (!unit || Object.hasOwn(one.units, unit)));
  if (!metric && !key) throw new FilterError(`No metric can be given as “${wanted}”.`);
  if (!metric) throw new FilterError(`${key} ${named.unit ? `is in ${named.unit}` : "has no unit"}, not “${unit}”.`);

  const factor = unit ? metric.units[unit] : 1;
  // Rounding makes 57% the very same as 0.57.
  const limit = factor === 1 ? spelledNumber(number) : Number((number * factor).toPrecision(15));
  const test = (point) => {
    const figure = figureOf(point, metric);
    const isInOtherUnit = unit && figure?.unit !== undefined;
    return figure && !isInOtherUnit ? comparisonHolds(sign, figureValue(figure), limit) : sign === "!=";
  };
  return { test, keys: [], meaning: `${metric.label} ${sign} ${limit} ${metric.unit}`.trim() };
}
