// Cutting labels to a length, so that those that differ still do.

import { groupBy, shortened } from "./dom.js";

/** The most characters of a field's value in each place that shows one. */
export const VALUE_LENGTHS = { table: 70, menu: 48, tradeOff: 44 };
/** Shared text that is shorter than this is not worth its mark. */
const LEAST_LEFT_OUT = 8;
const WORDS = /[^ /_,=:-]*[ /_,=:-]|[^ /_,=:-]+/g;

/** The labels, each of at most `length` characters. Two come out alike only if they went in alike. */
export function cutLabels(labels, length) {
  const distinct = [...new Set(labels)];
  if (distinct.every((label) => label.length <= length)) return labels;
  const brief = withoutSharedWords(distinct, length);
  const cut = cutApart(new Set(brief).size === distinct.length ? brief : distinct, length);
  const taken = new Set();
  const byLabel = new Map();
  for (const [place, label] of distinct.entries()) {
    let text = cut[place].replace(/…+/g, "…");
    for (let number = place + 1; taken.has(text); number += distinct.length) {
      text = `${shortened(cut[place], length - ` #${number}`.length)} #${number}`;
    }
    taken.add(text);
    byLabel.set(label, text);
  }
  return labels.map((label) => byLabel.get(label));
}

/** How many characters all the labels start with, and how many they end with, of those that are left. */
function sharedEnds(labels) {
  const [first] = labels;
  const shortest = Math.min(...labels.map((label) => label.length));
  let start = 0;
  while (start < shortest && labels.every((label) => label[start] === first[start])) start += 1;
  let end = 0;
  while (start + end < shortest && labels.every((label) => label.at(-1 - end) === first.at(-1 - end))) end += 1;
  return { start, end };
}

/** What all the labels share tells nothing, so it goes first: their folder, and if need be the words that all have. */
function withoutSharedWords(labels, length) {
  if (labels.length < 2) return labels;
  const folder = labels[0].slice(0, sharedEnds(labels).start).lastIndexOf("/");
  const withoutFolder = folder < LEAST_LEFT_OUT ? labels : labels.map((label) => `…${label.slice(folder)}`);
  if (withoutFolder.every((label) => label.length <= length)) return withoutFolder;

  const split = labels.map((label) => label.match(WORDS) ?? []);
  let shared = new Set(split[0]);
  for (const words of split) shared = new Set(words.filter((word) => shared.has(word)));
  // The word before one that differs stays if there is room, as in size=64.
  const withContext = split.map((words) => withoutWords(words, shared, 1));
  if (withContext.every((label) => label.length <= length)) return withContext;
  return split.map((words) => withoutWords(words, shared, 0));
}

/** The words as a label, with a mark for each long run of shared ones, of which the last `context` stay. */
function withoutWords(words, shared, context) {
  const leftOut = (run) => (run.join("").length < LEAST_LEFT_OUT ? run.join("") : "…");
  let text = "";
  let run = [];
  for (const word of words) {
    if (shared.has(word)) {
      run.push(word);
    } else {
      const kept = run.splice(run.length - context);
      text += `${leftOut(run)}${kept.join("")}${word}`;
      run = [];
    }
  }
  return text + leftOut(run);
}

/** Labels that would be cut alike keep their ends, and between them the part in which they differ. */
function cutApart(labels, length) {
  const cut = labels.map((label) => shortened(label, length));
  const kept = Math.floor(length / 5);
  for (const places of groupBy(labels.keys(), (place) => cut[place]).values()) {
    if (places.length < 2 || kept < 3) continue;
    const alike = places.map((place) => labels[place]);
    const { start, end } = sharedEnds(alike);
    // A few shared characters stay on each side, as a digit alone says little.
    const middles = alike.map((label) => label.slice(Math.max(start - kept, 0), label.length - end + kept));
    for (const [number, middle] of cutApart(middles, length - 2 * kept - 2).entries()) {
      cut[places[number]] = `${alike[number].slice(0, kept)}…${middle}…${alike[number].slice(-kept)}`;
    }
  }
  return cut;
}
