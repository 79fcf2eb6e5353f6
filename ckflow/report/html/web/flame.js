// A flame graph, with its root at the top: its boxes, zoom, search and keys. The caller says what the colours mean.

import { element, fill, numberText } from "./dom.js";

const FLAME_ROW_HEIGHT = 20;
/** A box with less of the width is drawn only after a zoom. */
const NARROWEST_BOX = 0.001;
const FLAME_HELP = "Choose a box to zoom in. Arrow keys move, Enter zooms in and Escape zooms out.";

export const shareOfTime = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`);

/** The tree of a list that has a depth, a frame and a time for each box, with callers first. */
function flameTree(flat, frames) {
  const root = { frame: { name: "all" }, depth: 0, start: 0, ms: 0, callees: [] };
  const boxes = [root];
  const path = [root];
  for (let place = 0; place < flat.length; place += 3) {
    const [depth, frame, ms] = flat.slice(place, place + 3);
    const caller = path[depth];
    const before = caller.callees.at(-1);
    const start = before ? before.start + before.ms : caller.start;
    const box = { frame: frames[frame], depth: depth + 1, start, ms, caller, callees: [] };
    if (caller === root) root.ms += ms;
    caller.callees.push(box);
    path[depth + 1] = box;
    boxes.push(box);
  }
  return boxes;
}

class FlameGraph {
  constructor({ boxes, frames, title, classOf, noteOf }) {
    Object.assign(this, { classOf, noteOf, boxes: flameTree(boxes, frames), sought: "" });
    this.root = this.boxes[0];
    this.zoomed = this.root;
    this.current = this.root;
    this.rows = element("div", {});
    this.area = element(
      "div",
      {
        class: "flame",
        tabindex: 0,
        role: "application",
        "aria-label": `${title}. ${FLAME_HELP}`,
        onkeydown: (event) => this.press(event),
        onfocus: () => this.describe(this.current),
        onpointerleave: () =>
          this.current === this.root ? fill(this.status, FLAME_HELP) : this.describe(this.current),
      },
      this.rows,
    );
    this.status = element("p", { class: "flame-status", role: "status" }, FLAME_HELP);
    this.found = element("output", {});
    this.zoomOut = element("button", { type: "button", onclick: () => this.zoom(this.root) }, "Zoom out");
    this.draw();
  }

  get parts() {
    const oninput = ({ target }) => this.search(target.value);
    const label = "Find in the graph";
    const input = element("input", { type: "search", "aria-label": label, placeholder: label, oninput });
    return [element("div", { class: "row" }, input, this.zoomOut, this.found), this.area, this.status];
  }

  /** The zoomed box fills the width. Its callers stay above it, as the way back. */
  draw() {
    const { zoomed } = this;
    this.nodes = new Map();
    for (let box = zoomed.caller; box; box = box.caller) this.addNode(box, 0, 1).classList.add("above");
    const inside = new Set([zoomed]);
    let deepest = 0;
    for (const box of this.boxes) {
      if (box !== zoomed && !(inside.has(box.caller) && box.ms >= NARROWEST_BOX * zoomed.ms)) continue;
      inside.add(box);
      deepest = Math.max(deepest, box.depth);
      this.addNode(box, (box.start - zoomed.start) / zoomed.ms, box.ms / zoomed.ms);
    }
    this.rows.style.height = `${(deepest + 1) * FLAME_ROW_HEIGHT}px`;
    fill(this.rows, [...this.nodes.values()]);
    this.nodes.get(this.current).classList.add("current");
    this.zoomOut.disabled = zoomed === this.root;
  }

  addNode(box, left, width) {
    const listeners = { onclick: () => this.zoom(box), onpointermove: () => this.describe(box) };
    const colour = box === this.root ? "plain" : this.classOf(box.frame);
    const node = element("div", { class: `box ${colour}`, ...listeners }, element("span", {}, box.frame.name));
    if (this.sought) node.classList.add(this.matches(box) ? "found" : "faint");
    node.style.left = `${100 * left}%`;
    node.style.width = `${100 * width}%`;
    node.style.top = `${box.depth * FLAME_ROW_HEIGHT}px`;
    this.nodes.set(box, node);
    return node;
  }

  zoom(box) {
    this.zoomed = box;
    this.current = box;
    this.draw();
    this.area.focus({ preventScroll: true }); // the button that had the focus may now be disabled
    this.describe(box);
  }

  describe(box) {
    const { name, where } = box.frame;
    const time = `${numberText(box.ms)} ms, ${shareOfTime(box.ms / this.root.ms)} of all.`;
    const note = box !== this.root && this.noteOf(box.frame);
    fill(this.status, element("b", {}, name), where && ` (${where})`, `: ${time}`, note && ` ${note}`);
  }

  matches(box) {
    const { name, where } = box.frame;
    return box !== this.root && `${name}\n${where}`.toLowerCase().includes(this.sought);
  }

  search(text) {
    this.sought = text.trim().toLowerCase();
    // A match under another match, as in a recursion, must not count twice.
    const counted = new Set();
    let ms = 0;
    for (const box of this.sought ? this.boxes : []) {
      if (!counted.has(box.caller) && !this.matches(box)) continue;
      if (!counted.has(box.caller)) ms += box.ms;
      counted.add(box);
    }
    const isCut = this.boxes.some((box) => box.frame.role === "rest");
    const result = ms ? `Matches hold ${isCut ? "at least " : ""}${shareOfTime(ms / this.root.ms)}` : "No box matches";
    this.found.textContent = this.sought && result;
    this.draw();
  }

  /** The box that an arrow key leads to, if there is one. */
  neighbour(key) {
    const { current } = this;
    if (key === "ArrowUp") return current.caller;
    if (key === "ArrowDown") {
      return current.callees.filter((box) => this.nodes.has(box)).sort((one, other) => other.ms - one.ms)[0];
    }
    const row = [...this.nodes.keys()].filter((box) => box.depth === current.depth);
    return row[row.indexOf(current) + (key === "ArrowLeft" ? -1 : 1)];
  }

  press(event) {
    const { key } = event;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (key === "Enter" || key === " ") this.zoom(this.current);
    else if (key === "Escape") this.zoom(this.root);
    else if (key.startsWith("Arrow")) this.moveTo(this.neighbour(key) ?? this.current);
    else return;
    event.preventDefault();
  }

  moveTo(box) {
    this.nodes.get(this.current).classList.remove("current");
    this.current = box;
    this.nodes.get(box).classList.add("current");
    this.nodes.get(box).scrollIntoView({ block: "nearest" });
    this.describe(box);
  }
}

/** The graph's elements. `classOf` gives a frame's colour, and `noteOf` what is said of it beside its time. */
export const flameGraph = (options) => new FlameGraph(options).parts;
