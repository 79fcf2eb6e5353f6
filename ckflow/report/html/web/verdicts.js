// How far one figure lies from another. This is analysis/stats/ratio.py for the page, and a test holds the two equal.
//
// A measurement is { median, samples, exact, created, turn, digits }. `turn` is the id of the rounds that it was
// interleaved in, if any. `digits` is the text of an integer that is too long for a float, if it is one. A figure from a
// timeline also has `ownInterval` and `atLeast`.

export const SHIFT_ALPHA = 0.03;
export const SHIFT_WANDER = 0.02;
const TREND_SIGN = 0.3;
const TREND_ALPHA = 0.05;
const TRIM = 0.2;
const TRIMMED_FROM = 10;
const TIMELINE_FREEDOM = 8;
const UNBOUNDED = 300;

const sumOfRuns = (runs) => runs.reduce((sum, run) => sum + run, 0);
const meanOfRuns = (runs) => sumOfRuns(runs) / runs.length;
const clipped = (value, low, high) => Math.min(Math.max(value, low), high);

const inRisingOrder = (runs) => runs.toSorted((one, other) => one - other);

export function medianOfRuns(runs) {
  const ordered = inRisingOrder(runs);
  return (ordered[(runs.length - 1) >> 1] + ordered[runs.length >> 1]) / 2;
}

/** A function of a list of runs that remembers its results. A winner meets thousands of rivals, after every filter. */
function onceForRuns(work) {
  const results = new WeakMap();
  return (runs) => {
    if (!results.has(runs)) results.set(runs, work(runs));
    return results.get(runs);
  };
}

const logarithmsOf = onceForRuns((runs) => runs.map(Math.log));
const trimmedMeansOf = onceForRuns(() => new Map());

/** Stirling's series, after moving the argument up to where that is exact in a float. */
function logGamma(argument) {
  let x = argument;
  let product = 1;
  for (; x < 15; x += 1) product *= x;
  const r = 1 / (x * x);
  const series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / x;
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + series - Math.log(product);
}

const logBeta = (a, b) => logGamma(a) + logGamma(b) - logGamma(a + b);

/** The regularised incomplete beta function, by its continued fraction. `rest` is 1 - x, without rounding. */
export function incompleteBeta(x, a, b, rest = 1 - x) {
  if (x <= 0) return 0;
  if (x > (a + 1) / (a + b + 2)) return 1 - incompleteBeta(rest, b, a, x);
  let [fraction, upper, lower] = [1, 1, 0];
  for (let term = 1; term < 2000; term += 1) {
    const m = term >> 1;
    const numerator = term % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    const coefficient = (numerator * x) / ((a + term - 1) * (a + term));
    lower = 1 / (1 + coefficient * lower || 1e-300);
    upper = 1 + coefficient / upper || 1e-300;
    fraction *= upper * lower;
    if (Math.abs(upper * lower - 1) < 1e-15) break;
  }
  return Math.exp(a * Math.log(x) + b * Math.log(rest) - logBeta(a, b)) / (a * fraction);
}

/** The value that Student's t with `freedom` degrees stays below with `probability`, as SciPy's stdtrit. */
export function studentQuantile(freedom, probability) {
  if (probability === 0.5) return 0;
  if (probability > 0.5) return -studentQuantile(freedom, 1 - probability);
  const logScale = -Math.log(freedom) / 2 - logBeta(freedom / 2, 0.5);
  // Newton's method on the logarithms of t and of its tail. That curve is concave, so any start converges.
  let t = Math.sqrt(-2 * Math.log(2 * probability));
  for (let round = 0; round < 100; round += 1) {
    const whole = freedom + t * t;
    const tail = incompleteBeta(freedom / whole, freedom / 2, 0.5, (t * t) / whole) / 2;
    const density = Math.exp(logScale - ((freedom + 1) / 2) * Math.log1p((t * t) / freedom));
    const step = (Math.log(tail / probability) * tail) / (t * density);
    t *= Math.exp(step);
    if (Math.abs(step) < 1e-9) break;
  }
  return -t;
}

/** The difference of two independent estimates, with Welch's degrees of freedom. */
function estimateMinus(one, other) {
  const value = one.value - other.value;
  const variance = one.variance + other.variance;
  if (!variance) return { value, variance: 0, freedom: 1 };
  const shares = (one.variance / variance) ** 2 / one.freedom + (other.variance / variance) ** 2 / other.freedom;
  return { value, variance, freedom: 1 / shares };
}

function studentInterval({ value, variance, freedom }, alpha) {
  const margin = -studentQuantile(freedom, alpha / 2) * Math.sqrt(variance);
  return [value - margin, value + margin];
}

/** The mean without the share `trim` of the runs at each end, with Yuen's variance. */
function trimmedMean(runs, trim) {
  const known = trimmedMeansOf(runs);
  if (known.has(trim)) return known.get(trim);
  const ordered = inRisingOrder(runs);
  const cut = Math.floor(trim * runs.length);
  const kept = ordered.slice(cut, runs.length - cut);
  const pulledIn = ordered.map((run) => clipped(run, kept[0], kept.at(-1)));
  const mean = meanOfRuns(pulledIn);
  const squares = sumOfRuns(pulledIn.map((run) => (run - mean) ** 2));
  const freedom = kept.length - 1;
  known.set(trim, { value: meanOfRuns(kept), variance: squares / (kept.length * freedom), freedom });
  return known.get(trim);
}

/** The sums that a line through the runs is fitted from. One stray run at either end must not pass for a trend. */
const trendSumsOf = onceForRuns((runs) => {
  const middle = medianOfRuns(runs);
  const reach = 4 * medianOfRuns(runs.map((run) => Math.abs(run - middle)));
  const values = runs.map((run) => clipped(run - middle, -reach, reach));
  const mean = meanOfRuns(values);
  const sums = { products: 0, squares: 0, total: 0 };
  for (let place = 0; place < values.length; place += 1) {
    const time = place - (runs.length - 1) / 2;
    sums.products += time * (values[place] - mean);
    sums.squares += time ** 2;
    sums.total += (values[place] - mean) ** 2;
  }
  return sums;
});

/** How far a steady trend within two series would move the second, had it directly followed the first. */
function driftBetween(first, second) {
  const one = trendSumsOf(first);
  const other = trendSumsOf(second);
  const products = one.products + other.products;
  const squares = one.squares + other.squares;
  const total = one.total + other.total;
  const slope = products / squares;
  const freedom = first.length + second.length - 3;
  const slopeVariance = Math.max(total - slope * products, 0) / freedom / squares;
  const distance = (first.length + second.length) / 2;
  return { value: slope * distance, variance: slopeVariance * distance ** 2, freedom };
}

const halfChange = onceForRuns((runs) => {
  const middle = runs.length >> 1;
  return Math.abs(medianOfRuns(runs.slice(0, middle)) - medianOfRuns(runs.slice(middle))) / 2;
});

function intervalInTurns(after, before, alpha, trim) {
  const differences = after.slice(0, before.length).map((run, round) => run - before[round]);
  return studentInterval(trimmedMean(differences, trim), trim ? alpha / 2 : alpha);
}

/** For two series, where `after` was measured after `before`. It allows for `wander` and for a trend. */
function intervalApart(after, before, alpha, trim, wander) {
  const difference = estimateMinus(trimmedMean(after, trim), trimmedMean(before, trim));
  const allowance = Math.max(wander, halfChange(after), halfChange(before));
  let [low, high] = studentInterval(difference, alpha);
  low -= allowance;
  high += allowance;
  const drift = driftBetween(before, after);
  if (Math.abs(drift.value) > TREND_SIGN * Math.sqrt(drift.variance)) {
    const [lowest, highest] = studentInterval(estimateMinus(difference, drift), TREND_ALPHA);
    if (drift.value > 0) low = Math.min(low, lowest);
    else high = Math.max(high, highest);
  }
  return [low, high];
}

/** How far a change may lie below and above that of the medians, from the two figures' own intervals. */
function intervalOfTimelines(after, before, alpha, isRatio) {
  const widening = studentQuantile(TIMELINE_FREEDOM, alpha / 2) / studentQuantile(TIMELINE_FREEDOM, 0.025);
  const [[newBelow, newAbove], [oldBelow, oldAbove]] = [after, before].map(({ median, ownInterval: [low, high] }) => {
    if (!isRatio) return [median - low, high - median];
    return [low > 0 ? Math.log(median / low) : UNBOUNDED, Math.log(high / median)];
  });
  return [
    before.atLeast ? UNBOUNDED : widening * Math.hypot(newBelow, oldAbove),
    after.atLeast ? UNBOUNDED : widening * Math.hypot(newAbove, oldBelow),
  ];
}

function medianDifference(after, before) {
  if (after.digits && before.digits) return Number(BigInt(after.digits) - BigInt(before.digits));
  return after.median - before.median;
}

/** Whether both figures have a tolerance, and differ by no more. */
export function areWithinTolerance(one, other) {
  const tolerance = Math.min(one.tolerance ?? 0, other.tolerance ?? 0);
  return tolerance > 0 && Math.abs(one.median - other.median) <= tolerance * Math.min(one.median, other.median);
}

/**
 * The change of the median with its interval, as { value, low, high, isRatio }. The ends are null without evidence.
 * All three are logarithms of ratios if `isRatio`, which is when every run is above zero. Otherwise differences.
 * The options are those of `shift_between`: alpha, trim, paired and wander.
 */
export function shiftBetween(after, before, { alpha = SHIFT_ALPHA, trim, paired, wander = SHIFT_WANDER } = {}) {
  const isRatio = [after, before].every(({ samples }) => samples.every((run) => run > 0));
  const [newRuns, oldRuns] = [after, before].map(({ samples }) => (isRatio ? logarithmsOf(samples) : samples));
  let value = medianDifference(after, before);
  // Two long integers may have the same logarithm.
  if (isRatio) value = Math.log(after.median) - Math.log(before.median) || value / before.median;
  if (areWithinTolerance(after, before)) return { value: 0, low: 0, high: 0, isRatio };
  if (after.exact && before.exact) return { value, low: value, high: value, isRatio };
  if (after.atLeast && before.atLeast && !value) return { value: 0, low: 0, high: 0, isRatio };
  const allowance = isRatio ? wander : wander * Math.abs(before.median);
  if (after.ownInterval && before.ownInterval) {
    const [below, above] = intervalOfTimelines(after, before, alpha, isRatio);
    return { value, low: value - below - allowance, high: value + above + allowance, isRatio };
  }
  const runs = Math.min(newRuns.length, oldRuns.length);
  if (runs < 2) return { value, low: null, high: null, isRatio };

  const share = trim ?? (runs >= TRIMMED_FROM ? TRIM : 0);
  let low;
  let high;
  if (paired ?? (Boolean(after.turn) && after.turn === before.turn)) {
    [low, high] = intervalInTurns(newRuns, oldRuns, alpha, share);
  } else if (after.created >= before.created) {
    [low, high] = intervalApart(newRuns, oldRuns, alpha, share, allowance);
  } else {
    [high, low] = intervalApart(oldRuns, newRuns, alpha, share, allowance).map((end) => -end);
  }
  return { value, low: Math.min(low, value), high: Math.max(high, value), isRatio };
}
