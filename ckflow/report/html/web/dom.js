// Making elements and text. Users' text only ever becomes text nodes and attribute values.

export const byId = (id) => document.getElementById(id);

/** An element. An attribute whose name starts with "on" is a listener. Children that are false or null are left out. */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter(Boolean));
  return node;
}

export function factList(pairs) {
  const items = pairs.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("dl", {}, items);
}

export function simpleTable(headings, rows) {
  const head = element(
    "tr",
    {},
    headings.map((text) => element("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) =>
    element(
      "tr",
      {},
      cells.map((cell) => element("td", {}, cell)),
    ),
  );
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { class: "scroll" }, table);
}

/** A labelled drop-down list of [value, text] pairs. */
export function selector(label, choices, chosen, onChoose) {
  const options = choices.map(([value, text]) => element("option", { value }, text));
  const select = element("select", { "aria-label": label, onchange: () => onChoose(select.value) }, options);
  select.value = chosen;
  return element("label", { class: "selector" }, element("span", {}, label), select);
}

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const numberText = (value) => String(Number(value.toPrecision(4)));

/** Text of at most `length` characters, with a mark where its middle was cut out. */
export function shortened(text, length) {
  if (text.length <= length) return text;
  const end = Math.floor(length / 3);
  return `${text.slice(0, length - end - 1)}…${text.slice(-end)}`;
}

/** Text that may have been cut. Pointing at it then shows the whole. */
export const cutText = (cut, whole) => element("span", cut === whole ? {} : { title: whole }, cut);

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
