// Finding the points that the page shows some text for.

import { isNumeric, spelledNumber } from "./expression.js";
import { cutLabels, VALUE_LENGTHS } from "./labels.js";
import { figureOf, figureText, notesOf } from "./program.js";

const FEWEST_ID_DIGITS = 4;
/** With fewer, a word such as "added" or 100000 may be an id by chance. */
const SURE_ID_DIGITS = 7;
const placesOfPrograms = new WeakMap();

const plainText = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

/** A place where text is shown: its distinct `values`, each a list of texts, and the `codes` of the points' values. */
export function textPlace(program, name, textsOf) {
  const known = new Map();
  const values = [];
  const codes = program.points.map((point) => {
    const texts = textsOf(point).filter(Boolean);
    const joined = texts.join("\n");
    if (!known.has(joined)) known.set(joined, values.push(texts.map(plainText)) - 1);
    return known.get(joined);
  });
  return { name, values, codes };
}

const fieldPlace = ({ key, values, codes }) => ({ name: key, values: values.map((text) => [plainText(text)]), codes });

/** The places of the table's labels and tags and of the menus, those of ids, and all others. */
function placesOf(program) {
  if (placesOfPrograms.has(program)) return placesOfPrograms.get(program);
  const place = (name, textsOf) => textPlace(program, name, textsOf);
  const fields = program.fields.filter((field) => field.key !== program.keyOf("commit"));
  const isLabel = (field) => field.kind !== "fact" || program.columns.includes(field.key);
  const labels = [
    ...fields.filter(isLabel).map(fieldPlace),
    place("the notes", (point) => notesOf(point, Boolean(point.outdated))),
    place("the status", (point) => [point.status !== "ok" && "failed"]),
  ];
  const ids = [
    { ...place("the id", (point) => [point.uid]), key: program.keyOf("uid") },
    { ...place("the commit", (point) => [program.commitOf(point)?.hash]), key: program.keyOf("commit") },
  ];
  let others;
  const listOthers = () => [
    ...fields.filter((field) => !isLabel(field)).map(fieldPlace),
    ...program.metrics.map((metric) =>
      place(metric.label, (point) => (figureOf(point, metric) ? figureTexts(point, metric) : [])),
    ),
    { ...place("the commit's subject", (point) => [program.commitOf(point)?.subject]), key: program.keyOf("commit") },
    place("the platform", (point) => program.platforms[point.platform].map(([, text]) => text)),
    place("the program", () => [program.name]),
    place("the date", (point) => [point.created.slice(0, 19).replace("T", " ")]),
    place("the warnings", (point) => point.warnings),
    place("the failure", (point) => [point.message, point.log]),
    place("tune's decision", (point) => [point.decision?.title, point.decision?.text]),
    place("the layers", (point) => (point.layers ?? []).map(([name]) => name)),
    place("the output files", (point) => (point.outputs ?? []).map(([name]) => name)),
    place("the headings", (point) => fields.filter(({ codes }) => codes[point.index] >= 0).map(({ key }) => key)),
  ];
  // These are many, and most searches end before them.
  const places = { labels, ids, others: () => (others ??= listOthers()) };
  placesOfPrograms.set(program, places);
  return places;
}

/** As the table and the panel show a figure. */
const figureTexts = (point, metric) => [figureOf(point, metric).text, figureText(point, metric), metric.label];

/** A test for texts that hold a word. A number must not be part of a longer one, and … stands for what was cut. */
function holdingTest(word) {
  if (isNumeric(word)) {
    const after = word.includes(".") ? "\\d" : "\\.?\\d";
    const pattern = new RegExp(`(?<!\\d\\.?)${word.replace(/[.+]/g, "\\$&")}(?!${after})`);
    return (text) => pattern.test(text);
  }
  const pieces = word.split("…");
  return (text) => hasPiecesInOrder(text, pieces);
}

function hasPiecesInOrder(text, pieces) {
  let end = 0;
  return pieces.every((piece) => {
    const start = text.indexOf(piece, end);
    end = start + piece.length;
    return start >= 0;
  });
}

function placesWith(places, test) {
  const tested = places.map((place) => ({ ...place, matching: place.values.map((texts) => texts.some(test)) }));
  return tested.filter(({ matching }) => matching.includes(true));
}

/** Whether a text is all of a label, a commit's subject or the like. */
export function isWholeText(program, typed) {
  const { labels, others } = placesOf(program);
  const wanted = plainText(typed);
  const hasIt = ({ values }) => values.some((texts) => texts.includes(wanted));
  return labels.some(hasIt) || others().some(hasIt);
}

/**
 * The points that have a text, as { test, keys, meaning }, or null if none has. `morePlaces` gives further places.
 * Labels come first, so that 192 means a resolution, and not also a time or a part of an id.
 */
export function searchFor(program, typed, morePlaces) {
  const { labels, ids, others } = placesOf(program);
  const word = plainText(typed);
  const holds = holdingTest(word);
  const isSameNumber = (text) => isNumeric(text) && spelledNumber(text) === spelledNumber(word);
  const idsFrom = (fewest) => (word.length >= fewest ? placesWith(ids, (text) => text.startsWith(word)) : []);

  let found = isNumeric(word) ? placesWith(labels, isSameNumber) : [];
  if (!found.length) found = [...placesWith(labels, holds), ...idsFrom(SURE_ID_DIGITS)];
  if (!found.length) found = [...placesWith([...others(), ...morePlaces()], holds), ...idsFrom(FEWEST_ID_DIGITS)];
  return testOfPlaces(found, typed);
}

/** As `searchFor`, for one value or several that the page cut, with their keys or without. */
export function searchForCut(program, typed) {
  const wanted = plainText(typed).replace(/,$/, "");
  const pieces = wanted.split("…");
  const holds = (text) => hasPiecesInOrder(text, pieces);
  const isWhole = (text) => text.startsWith(pieces[0]) && text.endsWith(pieces.at(-1)) && holds(text);
  const fields = program.fields.map(cutFieldPlace);
  // The pieces of one cut value may also lie in another, so the very text that is shown comes first.
  let found = placesWith(fields, (text) => text === wanted);
  if (!found.length) found = placesWith(fields, isWhole);
  if (!found.length) {
    const labels = textPlace(program, "the label", (point) => [program.label(point), program.rowLabel(point)]);
    found = placesWith([labels], holds);
  }
  return testOfPlaces(found, typed);
}

/** A field's values, whole and as they are cut, each with its key and without. */
function cutFieldPlace({ key, values, codes }) {
  const forms = [values, ...Object.values(VALUE_LENGTHS).map((length) => cutLabels(values, length))];
  const textsOf = (code) => forms.flatMap((form) => [form[code], `${key}=${form[code]}`]).map(plainText);
  return { name: key, values: [...values.keys()].map(textsOf), codes };
}

function testOfPlaces(found, typed) {
  if (!found.length) return null;
  return {
    test: (point) => found.some(({ codes, matching }) => matching[codes[point.index]]),
    keys: found.flatMap(({ key }) => key ?? []),
    meaning: `“${typed}” in ${found.map(({ name }) => name).join(" or ")}`,
  };
}
