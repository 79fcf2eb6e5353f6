// A ratio in words that stay true at any size. Nothing is "109% better".

const TIME_UNIT = /^(s|ms|us|µs|ns)$/;
/** A larger factor stands for the open end of an interval. */
const OPEN_END = 1e100;

/** Whether a metric says how fast something is. `sign` is 1 where lower is better. */
export function isSpeed({ unit, sign }) {
  return sign > 0 ? TIME_UNIT.test(unit) : sign < 0 && unit.endsWith("/s");
}

/** Three digits, or more where fewer would make it 1. */
function factorText(factor) {
  if (factor <= 1 / OPEN_END || factor >= OPEN_END) return factor < 1 ? "0" : "inf";
  for (let digits = 3; digits <= 12; digits += 1) {
    const rounded = Number(factor.toPrecision(digits));
    if (rounded !== 1) return String(rounded);
  }
  return "1";
}

/** A ratio with its interval, such as 1.5x (1.4 to 1.6). */
export function ratioText({ value, low, high }) {
  const text = `${factorText(value)}x`;
  return low === high ? text : `${text} (${factorText(low)} to ${factorText(high)})`;
}

/** Such as "2.2 times as fast", for the ratio of a figure to another. With its `ends`, such as "2.1 to 2.3". */
export function factorWords(metric, ratio, ends = []) {
  if (!isSpeed(metric)) return { words: `${factorText(ratio)} times as high`, ends: ends.map(factorText).join(" to ") };
  const factor = (value) => (ratio < 1 ? 1 / value : value);
  const isFaster = metric.sign > 0 ? ratio <= 1 : ratio >= 1;
  const ordered = ends.map(factor).sort((one, other) => one - other);
  return {
    words: `${factorText(factor(ratio))} times as ${isFaster ? "fast" : "slow"}`,
    ends: ordered.map(factorText).join(" to "),
  };
}
