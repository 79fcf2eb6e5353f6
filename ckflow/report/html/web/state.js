// What the reader has chosen. It lives in the URL's fragment and nowhere else, so Back and a sent link restore it.

export const readState = () => new URLSearchParams(location.hash.slice(1));

/** Set some names, each to a value or a list. An empty one is removed. `replace` adds no step to the history. */
export function changeState(changes, { replace = false } = {}) {
  const state = readState();
  for (const [name, value] of Object.entries(changes)) {
    state.delete(name);
    for (const one of [value].flat()) {
      if (one) state.append(name, one);
    }
  }
  const address = `#${state}`;
  if (address === (location.hash || "#")) return;
  if (replace) {
    history.replaceState(null, "", address);
  } else {
    // Back must not open again a point that this change closes.
    const left = readState();
    left.delete("point");
    if (readState().has("point")) history.replaceState(null, "", `#${left}`);
    history.pushState(null, "", address);
  }
  dispatchEvent(new Event("statechange"));
}

export function resetState(kept) {
  const cleared = Object.fromEntries([...readState().keys()].map((name) => [name, ""]));
  changeState({ ...cleared, ...kept });
}

/** A look at a point is no step in the history, so Back always undoes a choice. */
export function openPoint(point) {
  changeState({ point: point.uid }, { replace: true });
}

/** The name under which the chosen values of a field are kept. */
export const facetName = (field) => `is.${field.key}`;
