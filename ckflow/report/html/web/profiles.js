// The card of a point's profile, or of what changed from another point's. profiles.py made every figure and verdict.

import { counted, cutText, element, fill, selector, shortened, simpleTable } from "./dom.js";
import { flameGraph, shareOfTime } from "./flame.js";
import { cutLabels } from "./labels.js";
import { layersOf } from "./layers.js";
import { shortUid } from "./program.js";
import { changeState, readState } from "./state.js";

/** The names in the state that only this card depends on. `layers` is the point, as in links to earlier reports. */
export const PROFILE_STATE = ["layers", "kind", "against", "widths"];
const PROFILED_NAME_LENGTH = 90;
const FRAME_NAME_LENGTH = 100;
const MODULE_COLOURS = 5;
const VERDICT_WORDS = {
  gained: "more time",
  new: "new",
  lost: "less time",
  gone: "gone",
  "maybe-moved": "maybe moved",
  unsure: "unsure",
};
const CHANGE_LEGEND = [
  ["gained", "▲ more time of its own"],
  ["lost", "▼ less time of its own"],
  ["unsure", "changed, but the machine's speed, or untimed, unsampled or moved work, could explain it"],
  ["together", "in a group that changed"],
  ["plain", "no change beyond the noise"],
];

/** A point's profiles. Rows of layers stand in for a stored profile of them that the point or the page lacks. */
function profilesOf(point) {
  const stored = point.profiles ?? [];
  const hasLayers = stored.some(({ kind, absent }) => !absent && ["operators", "kernels"].includes(kind));
  return point.layers && !hasLayers ? [{ kind: "layers" }, ...stored] : stored;
}

function frameCell({ name, where }) {
  return [cutText(shortened(name, FRAME_NAME_LENGTH), name), where && element("small", {}, ` ${where}`)];
}

function flameLegend(entries) {
  const entry = ([colour, text]) => element("li", {}, element("i", { class: `mark box ${colour}` }), text);
  return element("ul", { class: "legend" }, entries.map(entry));
}

function profileWarnings(warnings) {
  const items = warnings.map((text) => element("li", {}, text));
  return element("ul", { class: "warnings" }, items);
}

function graphOf(program, profile, options) {
  if (!profile.boxes.length) return element("p", {}, "The profile holds no time.");
  const limit =
    `To keep the page small, this graph has only its ${profile.boxLimit.toLocaleString("en")} widest boxes, ` +
    "and the rest is in “[smaller ones]”. A report on fewer points has more.";
  return [
    flameGraph({ boxes: profile.boxes, frames: program.frames, ...options }),
    profile.boxLimit > 0 && element("p", {}, limit),
  ];
}

/** The modules or types that hold the most boxes' time, each with a colour. */
function moduleColours({ frames }, { boxes }) {
  const times = new Map();
  for (let place = 0; place < boxes.length; place += 3) {
    const { group, role } = frames[boxes[place + 1]];
    if (group && role === "named") times.set(group, (times.get(group) ?? 0) + boxes[place + 2]);
  }
  const largest = [...times].sort(([, one], [, other]) => other - one).slice(0, MODULE_COLOURS);
  return new Map(largest.map(([group], number) => [group, `group-${number}`]));
}

function timesTable({ frames }, { rows, hasCalls }) {
  const longest = rows[0][2];
  const cells = rows.map(([frame, own, share, inclusive]) => {
    const bar = element("i", { class: "bar" });
    bar.style.width = `${(100 * share) / longest}%`;
    return [frameCell(frames[frame]), shareOfTime(share), own, hasCalls && inclusive, bar].filter(Boolean);
  });
  const headings = hasCalls ? ["name", "share", "own ms", "ms with callees", "own time"] : ["name", "share", "ms", ""];
  return element("div", { class: "times" }, simpleTable(headings, cells));
}

function oneProfile(program, point, profile) {
  const colours = moduleColours(program, profile);
  const classOf = (frame) =>
    ["rest", "unnamed"].includes(frame.role) ? "unnamed" : (colours.get(frame.group) ?? "plain");
  const owns = new Map(profile.rows.map(([frame, own]) => [program.frames[frame], own]));
  const noteOf = (frame) =>
    profile.hasCalls && owns.has(frame) && `Its own time, under all callers: ${owns.get(frame)} ms.`;
  const legend = [...colours].map(([group, colour]) => [colour, shortened(group, 40)]);
  const others = profile.otherRows ? `Not listed: ${counted(profile.otherRows, "smaller one")}. ` : "";
  const command = element("code", {}, `ckflow show profile ${shortUid(point)} --kind ${profile.kind}`);
  return [
    element("strong", {}, profile.caption),
    profileWarnings(profile.warnings),
    flameLegend([...legend, ["plain", "other"], ["unnamed", "no name"]]),
    graphOf(program, profile, { title: "Flame graph", classOf, noteOf }),
    profile.rows.length > 0 && timesTable(program, profile),
    element("p", {}, `${others}Brackets hold 95% intervals. For the whole profile: `, command),
  ];
}

function changesTable({ frames }, changes) {
  const rows = changes.map(([frame, verdict, before, after, change]) => {
    const name = frameCell(frames[frame]);
    return [name, before, after, change, element("span", { class: `tag box ${verdict}` }, VERDICT_WORDS[verdict])];
  });
  const headings = ["name", "own ms before", "after", "change", "verdict"];
  return element("div", { class: "changes" }, simpleTable(headings, rows));
}

/** `before` and `after` each have a point and its profile. The graph is that of `drawn`, which is one of the two. */
function profileDifference(program, before, after, drawn) {
  const { caption, notes, changes } = after.profile.against[before.point.uid];
  const byFrame = new Map();
  for (const row of changes) {
    const [, , , , , members, isGroup] = row;
    for (const place of members) {
      if (!isGroup || !byFrame.has(program.frames[place])) byFrame.set(program.frames[place], row);
    }
  }
  const classOf = (frame) => {
    if (frame.role === "rest") return "unnamed";
    const [, verdict = "plain", , , , , isGroup] = byFrame.get(frame) ?? [];
    return isGroup ? "together" : verdict;
  };
  const noteOf = (frame) => {
    if (frame.role === "rest" || frame.role === "type") return "";
    if (!byFrame.has(frame)) return "Its own time did not change beyond the noise.";
    const [owner, verdict, was, now, change, , isGroup] = byFrame.get(frame);
    const whose = isGroup ? `It is counted in a group. The time of ${program.frames[owner].name}` : "Its own time";
    return `${whose}, under all callers, went from ${was} to ${now} ms: ${change}, ${VERDICT_WORDS[verdict]}.`;
  };
  const warnings = [before, after].flatMap(({ point, profile }) =>
    profile.warnings.map((text) => `${shortUid(point)}: ${text}`),
  );
  const isQuiet = !changes.length && !notes.length;
  return [
    element("strong", {}, caption, isQuiet && " No single part changed beyond the noise."),
    profileWarnings([...notes, ...warnings]),
    flameLegend(CHANGE_LEGEND),
    graphOf(program, drawn.profile, { title: "Flame graph of the difference", classOf, noteOf }),
    changes.length > 0 && changesTable(program, changes),
  ];
}

function pointOptions(program, points) {
  const labels = cutLabels(
    points.map((point) => program.label(point)),
    PROFILED_NAME_LENGTH,
  );
  return points.map((point, place) => [point.uid, `${shortUid(point)}  ${labels[place]}`]);
}

/** The card's menus and its body, for what the state chooses among the points that have a profile. */
function profileParts(program, profiled, state, choose) {
  const menu = (label, name, options, chosen) =>
    selector(label, options, chosen, (value) => choose(name, value, label));
  const isWhole = (point) => profilesOf(point).some(({ absent }) => !absent);
  const point = profiled.find(({ uid }) => uid === state.get("layers")) ?? profiled.find(isWhole) ?? profiled[0];
  const profiles = profilesOf(point);
  const profile = profiles.find(({ kind }) => kind === state.get("kind")) ?? profiles[0];
  const kinds = profiles.map(({ kind }) => [kind, kind]);
  const menus = [
    menu("Point", "layers", pointOptions(program, profiled), point.uid),
    kinds.length > 1 && menu("Profile", "kind", kinds, profile.kind),
  ];
  if (profile.absent) {
    const command = element("code", {}, `ckflow show profile ${shortUid(point)}`);
    return [menus, element("p", {}, `${profile.absent} See `, command)];
  }
  if (!profile.boxes) return [menus, layersOf(program, point)];

  // A filter chooses the point to look at. What it is compared with may be any other.
  const sameKind = (other) => other.profiles?.find(({ kind }) => kind === profile.kind);
  const rivals = program.points.filter((other) => other !== point && sameKind(other));
  const compared = rivals.filter(({ uid }) => Object.hasOwn(profile.against, uid));
  const old = compared.find(({ uid }) => uid === state.get("against"));
  const options = [["", "none"], ...pointOptions(program, compared)];
  if (compared.length) menus.push(menu("Change from", "against", options, old?.uid ?? ""));
  const lacking = rivals.length > compared.length && [
    `This page has no comparison with ${counted(rivals.length - compared.length, "other point")}. For any pair: `,
    element("code", {}, `ckflow compare UID ${shortUid(point)} --profile`),
  ];
  const footer = lacking && element("p", {}, lacking);
  if (!old) return [menus, [...oneProfile(program, point, profile), footer]];

  const [before, after] = [
    { point: old, profile: sameKind(old) },
    { point, profile },
  ];
  const isBefore = state.get("widths") === "before";
  const sides = [
    ["", `after (${shortUid(point)})`],
    ["before", `before (${shortUid(old)})`],
  ];
  menus.push(menu("Widths", "widths", sides, isBefore ? "before" : ""));
  return [menus, [...profileDifference(program, before, after, isBefore ? before : after), footer]];
}

export function profileCard({ program, points }) {
  const profiled = points.filter((point) => point.status === "ok" && profilesOf(point).length);
  if (!profiled.length) return null;
  const [menuRow, body] = [element("div", { class: "row" }), element("div", { class: "profile" })];
  const draw = () => {
    const [menus, content] = profileParts(program, profiled, readState(), choose);
    fill(menuRow, menus);
    fill(body, [content].flat(3));
  };
  const choose = (name, value, label) => {
    changeState({ [name]: value }, { replace: true });
    draw();
    menuRow.querySelector(`[aria-label="${label}"]`).focus();
  };
  draw();
  return element(
    "section",
    { id: "layers", class: "card wide" },
    element("h2", {}, "Where the time goes"),
    menuRow,
    body,
  );
}
