// Cutting labels to a length, so that those that differ still do.

import { groupBy, shortened } from "./dom.js";

/** A shared start or end that is shorter than this is not worth its mark. */
const LEAST_LEFT_OUT = 8;
const WORD_END = /[ /_,=:-]/;

/** The labels, each of at most `length` characters. Two come out alike only if they went in alike. */
export function cutLabels(labels, length) {
  const distinct = [...new Set(labels)];
  if (distinct.every((label) => label.length <= length)) return labels;
  const cut = cutApart(withoutSharedWords(distinct, length), length);
  const taken = new Set();
  const byLabel = new Map();
  for (const [place, label] of distinct.entries()) {
    let text = cut[place];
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

/** What all the labels share tells nothing, so it goes first: their folder, and if need be their first and last words. */
function withoutSharedWords(labels, length) {
  if (labels.length < 2) return labels;
  const [first] = labels;
  let { start, end } = sharedEnds(labels);
  while (start > 0 && !WORD_END.test(first[start - 1])) start -= 1;
  while (end > 0 && !WORD_END.test(first.at(-end))) end -= 1;
  const without = (atStart, atEnd) =>
    labels.map((label) => {
      const rest = atEnd < LEAST_LEFT_OUT ? label : `${label.slice(0, -atEnd)}…`;
      return atStart < LEAST_LEFT_OUT ? rest : `…${rest.slice(atStart)}`;
    });
  const withoutFolder = without(first.slice(0, start).lastIndexOf("/"), 0);
  return withoutFolder.every((label) => label.length <= length) ? withoutFolder : without(start, end);
}

/** Labels that would be cut alike keep their start, and then the part in which they differ. */
function cutApart(labels, length) {
  const cut = labels.map((label) => shortened(label, length));
  const kept = Math.floor(length / 3);
  for (const places of groupBy(labels.keys(), (place) => cut[place]).values()) {
    if (places.length < 2 || kept < 3) continue;
    const alike = places.map((place) => labels[place]);
    const { start, end } = sharedEnds(alike);
    // A few shared characters stay on each side, as a digit alone says little.
    const middles = alike.map((label) => label.slice(Math.max(start - kept / 2, 0), label.length - end + kept / 2));
    for (const [number, middle] of cutApart(middles, length - kept - 2).entries()) {
      cut[places[number]] = `${alike[number].slice(0, kept)}…${middle}…`;
    }
  }
  return cut;
}
