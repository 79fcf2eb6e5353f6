// The expressions of --where. This is schema/expressions.py for the page, and a test holds the two equal.
// What it cannot evaluate exactly as Python does, it refuses.

/** A filter that chooses nothing, and says why. */
export class FilterError extends Error {}

const EXPRESSION_TOKEN =
  /(0[xX][\da-fA-F]+|(?:\d(?:_?\d)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|([\p{L}_][\p{L}\p{N}_]*)|\*\*|\/\/|[=!<>]=|\S/gu;
export const EXPRESSION_WORDS = ["and", "or", "not", "in", "is", "if", "else"];
const EXPRESSION_CONSTANTS = new Map(Object.entries({ true: true, false: false, True: true, False: false }));
const EXPRESSION_FUNCTIONS = ["min", "max", "abs"];
const COMPARING = ["==", "!=", "<", "<=", ">", ">=", "in", "not in"];
/** The operators between two numbers, from those that bind least. */
const BINDING = [
  ["+", "-"],
  ["*", "/", "//", "%"],
];
const MOST_EXPRESSION_LENGTH = 2000;

export const isNumeric = (text) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text);

/** The number that a text spells. A float would round an integer as long as a 64-bit checksum, so that is a BigInt. */
export function spelledNumber(text) {
  const number = Number(text);
  return /^([-+]?\d+|0x.*)$/i.test(text) && !Number.isSafeInteger(number) ? BigInt(text) : number;
}

function expressionTokens(text) {
  const tokens = [];
  for (const [token, number, quoted, word] of text.matchAll(EXPRESSION_TOKEN)) {
    if (number) tokens.push({ kind: "constant", value: spelledNumber(number.replaceAll("_", "")) });
    else if (quoted) tokens.push({ kind: "quoted", text: quoted.slice(1, -1) });
    else if (EXPRESSION_CONSTANTS.has(word)) tokens.push({ kind: "constant", value: EXPRESSION_CONSTANTS.get(word) });
    else if (word && !EXPRESSION_WORDS.includes(word)) tokens.push({ kind: "name", name: word });
    else if (token === "in" && tokens.at(-1)?.sign === "not") tokens.at(-1).sign = "not in";
    else tokens.push({ sign: token });
  }
  return tokens;
}

/** Reads Python's syntax. Each method reads what binds more tightly than the one before, and gives a node. */
class ExpressionReader {
  constructor(text) {
    this.tokens = expressionTokens(text);
  }

  /** The next token's sign, if it is one of these. The token is then used up. */
  take(...signs) {
    return signs.includes(this.tokens[0]?.sign) ? this.tokens.shift().sign : "";
  }

  expect(sign) {
    if (!this.take(sign)) throw new SyntaxError(sign);
  }

  whole() {
    const node = this.joined("or");
    if (!this.take("if")) return node;
    const test = this.joined("or");
    this.expect("else");
    return { kind: "if", parts: [test, node, this.whole()] };
  }

  joined(word) {
    const parts = [];
    do parts.push(word === "or" ? this.joined("and") : this.negation());
    while (this.take(word));
    return parts.length > 1 ? { kind: word, parts } : parts[0];
  }

  negation() {
    return this.take("not") ? { kind: "not", parts: [this.negation()] } : this.comparison();
  }

  comparison() {
    const parts = [this.arithmetic(0)];
    const signs = [];
    for (let sign = this.take(...COMPARING); sign; sign = this.take(...COMPARING)) {
      signs.push(sign);
      parts.push(this.arithmetic(0));
    }
    return signs.length ? { kind: "comparison", signs, parts } : parts[0];
  }

  arithmetic(level) {
    if (level === BINDING.length) return this.signed();
    let node = this.arithmetic(level + 1);
    for (let sign = this.take(...BINDING[level]); sign; sign = this.take(...BINDING[level])) {
      node = { kind: "arithmetic", sign, parts: [node, this.arithmetic(level + 1)] };
    }
    return node;
  }

  signed() {
    const sign = this.take("-", "+");
    if (sign) return { kind: "function", sign, parts: [this.signed()] };
    const node = this.single();
    return this.take("**") ? { kind: "arithmetic", sign: "**", parts: [node, this.signed()] } : node;
  }

  single() {
    if (this.take("[")) return { kind: "list", parts: this.items("]").parts };
    if (this.take("(")) {
      const { parts, hasComma } = this.items(")");
      return parts.length === 1 && !hasComma ? parts[0] : { kind: "list", parts };
    }
    const token = this.tokens.shift();
    if (!token?.kind) throw new SyntaxError(token?.sign);
    if (token.kind === "quoted") return { kind: "constant", value: token.text, parts: [] };
    if (EXPRESSION_FUNCTIONS.includes(token.name) && this.take("(")) {
      return { kind: "function", sign: token.name, parts: this.items(")").parts };
    }
    return { ...token, parts: [] };
  }

  items(end) {
    const parts = [];
    let hasComma = false;
    while (!this.take(end)) {
      if (parts.length) this.expect(",");
      hasComma = parts.length > 0;
      if (hasComma && this.take(end)) break;
      parts.push(this.whole());
    }
    return { parts, hasComma };
  }
}

/** The tree of an expression, or null if the text is none, or has an operator that the page lacks. */
export function readExpression(text) {
  if (text.length > MOST_EXPRESSION_LENGTH) return null;
  const reader = new ExpressionReader(text);
  try {
    const tree = reader.whole();
    return reader.tokens.length ? null : tree;
  } catch {
    return null; // it is not Python, or is nested too deeply
  }
}

export const nodesOf = (node) => [node, ...node.parts.flatMap(nodesOf)];

export function namesIn(node) {
  node.names ??= [...new Set(nodesOf(node).flatMap(({ name }) => name ?? []))];
  return node.names;
}

/** Whether an expression holds. `read` gives a name's value, or undefined if that is lacking. */
export function expressionHolds(node, read) {
  if (node.kind === "and") return node.parts.every((part) => expressionHolds(part, read));
  if (node.kind === "or") return node.parts.some((part) => expressionHolds(part, read));
  if (node.kind === "not") return !expressionHolds(node.parts[0], read);
  if (namesIn(node).some((name) => read(name) === undefined)) {
    return node.kind === "comparison" && node.signs.every((sign) => sign === "!=" || sign === "not in");
  }
  return isTruthy(valueOfNode(node, read));
}

const isTruthy = (value) => Boolean(Array.isArray(value) ? value.length : value);

const isText = (value) => typeof value === "string";

export function refuseOnPage(what) {
  throw new FilterError(`The page cannot evaluate ${what}. Give the expression to ckflow report --where.`);
}

function refuseMixed(...values) {
  const shown = values.map((value) => (isText(value) ? `“${value}”` : String(value)));
  throw new FilterError(`The expression needs numbers, or text on both sides, and got ${shown.join(" and ")}.`);
}

function valueOfNode(node, read) {
  const { kind, sign, parts } = node;
  const evaluated = (part) => valueOfNode(part, read);
  if (kind === "name") return read(node.name);
  if (kind === "constant") {
    if (isText(node.value) && node.value.includes("\\")) refuseOnPage("a backslash");
    return node.value;
  }
  if (kind === "list") return parts.map(evaluated);
  if (kind === "not") return !isTruthy(evaluated(parts[0]));
  if (kind === "if") return evaluated(isTruthy(evaluated(parts[0])) ? parts[1] : parts[2]);
  if (kind === "function") return functionValue(sign, parts.map(evaluated));
  if (kind === "arithmetic") return arithmeticValue(sign, ...parts.map(evaluated));

  let value = evaluated(parts[0]);
  for (const [place, part] of parts.slice(1).entries()) {
    if (kind !== "comparison" && isTruthy(value) === (kind === "or")) return value;
    const before = value;
    value = evaluated(part);
    if (kind === "comparison" && !comparisonHolds(node.signs[place], before, value)) return false;
  }
  return kind === "comparison" || value;
}

/** As Python's ==, for which true is 1 and no text is a number. */
function areEqual(left, right) {
  if (Array.isArray(left) || Array.isArray(right)) refuseOnPage("a list here");
  return isText(left) === isText(right) && left <= right && left >= right;
}

/** Text that spells a number is that number, where the other side is one. */
export function comparisonHolds(sign, left, right) {
  if (sign.endsWith("in")) return isWithin(left, right) === (sign === "in");
  const isNumber = (value) => ["number", "bigint"].includes(typeof value);
  if (isText(left) && isNumeric(left) && isNumber(right)) return comparisonHolds(sign, spelledNumber(left), right);
  if (isText(right) && isNumeric(right) && isNumber(left)) return comparisonHolds(sign, left, spelledNumber(right));

  const isEqual = areEqual(left, right);
  if (sign === "==" || sign === "!=") return isEqual === (sign === "==");
  if (isText(left) !== isText(right)) refuseMixed(left, right);
  if (isEqual) return sign.endsWith("=");
  return sign.startsWith("<") ? left < right : left > right;
}

function isWithin(part, whole) {
  if (Array.isArray(whole)) return whole.some((item) => areEqual(part, item));
  if (!isText(part) || !isText(whole)) refuseMixed(part, whole);
  return whole.includes(part);
}

function functionValue(sign, given) {
  const choosesOne = sign === "min" || sign === "max";
  const isOfList = choosesOne && given.length === 1;
  const values = isOfList ? given[0] : given;
  if (!Array.isArray(values) || !values.length || (!choosesOne && values.length > 1)) {
    refuseOnPage(`this use of “${sign}”`);
  }
  if (sign === "-" && typeof values[0] === "bigint") return -values[0];
  if (!values.every((value) => typeof value === "number")) refuseOnPage(`“${sign}” of ${values.join(", ")}`);
  if (sign === "-" || sign === "+") return sign === "-" ? -values[0] : values[0];
  return Math[sign](...values);
}

/** Python's remainder has the sign of the divisor. */
function remainderOf(left, right) {
  const rest = left % right;
  return rest && rest < 0 !== right < 0 ? rest + right : rest;
}

function powerOf(base, exponent) {
  const isWhole = Number.isInteger(base) && Number.isInteger(exponent) && exponent >= 0 && exponent < 64;
  return isWhole ? Number(BigInt(base) ** BigInt(exponent)) : base ** exponent;
}

const ARITHMETIC = {
  "+": (left, right) => left + right,
  "-": (left, right) => left - right,
  "*": (left, right) => left * right,
  "/": (left, right) => left / right,
  "//": (left, right) => Math.round((left - remainderOf(left, right)) / right),
  "%": remainderOf,
  "**": powerOf,
};

function arithmeticValue(sign, left, right) {
  const isUnfit = (side) => Array.isArray(side) || (isText(side) && !isNumeric(side));
  if (isUnfit(left) || isUnfit(right)) refuseMixed(left, right);
  const sides = [Number(left), Number(right)];
  const result = ARITHMETIC[sign](...sides);
  if (!Number.isFinite(result)) throw new FilterError(`${left} ${sign} ${right} has no value.`);
  // Python's integers keep every digit.
  if ([...sides, result].some((number) => Math.abs(number) > Number.MAX_SAFE_INTEGER)) {
    refuseOnPage("arithmetic on numbers of 16 digits or more");
  }
  return result;
}
