// Numbers and names as people read them.

const METRIC_NAMES = { auc: "AUC", f1: "F1", rmse: "RMSE", mae: "MAE", r2: "R²" };

/** Only a certainty shows as 0% or 100%. */
export function percent(probability) {
  const isCertain = probability < 1e-12 || probability > 1 - 1e-12;
  if (isCertain) return `${Math.round(probability * 100)}%`;
  if (probability < 0.0005) return "<0.1%";
  return probability >= 0.9995 ? ">99.9%" : `${(probability * 100).toFixed(1)}%`;
}

/** A utility, or any number whose scale is not known. */
export function amount(number, digits = 7) {
  const notation = Math.abs(number) >= 1e12 ? "scientific" : "standard";
  return number.toLocaleString("en", {
    maximumSignificantDigits: digits,
    maximumFractionDigits: 9, // what rounding leaves of zero shows as zero
    roundingPriority: "lessPrecision",
    signDisplay: "negative",
    notation,
  });
}

/** A number in a column's own units: four digits, or all those before the point. */
export function measure(number, digits = 4) {
  const whole = Math.floor(Math.log10(Math.abs(number))) + 1;
  if (whole < -4) return number === 0 ? "0" : number.toExponential(digits - 1);
  return amount(number, whole > 12 ? digits : Math.max(digits, whole));
}

export function count(number, noun = "") {
  const plural = noun && ` ${noun}${number === 1 ? "" : "s"}`;
  return `${Math.round(number).toLocaleString("en")}${plural}`;
}

export function moment(text) {
  return text ? new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }) : "";
}

/** A field's or a metric's name, as a heading. */
export function words(name) {
  return METRIC_NAMES[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
}

// The API's messages name the fields of a request. Each of these gives the page's words for some.
const PAGE_WORDS = [
  [/leave it out with \{"kind": "ignored"\} in columns/, "set its “Read as” to “left out”"],
  [
    /([Ss])et `(\w+)` to (true|false)( for it)? in `columns`/,
    (_, s, name, to) => `${s}et “${words(name)}” to ${to === "true" ? "yes" : "no"} under its “More…”`,
  ],
  [/set its `kind` to "numeric" in `columns`/, "read it as “numbers”, and set “Predict it as” to “a number”"],
  [/ in `columns`/, " under its “More…”"],
  [/give (its|the column's) `kind`/, "choose its “Read as”"],
  [/promote it with `allow_changes`/, "allow the changes"],
  [
    /`([a-z_]+)`|\b(?:evaluation\.(\w+)|((?:max|min|positive|half|blanket)_[a-z]+))\b/,
    (_, ...names) => `“${words(names.find(Boolean))}”`,
  ],
];
const QUOTED = /((?<!\w)'.*?'(?!\w))/;

/** A message of the API's, with fields named as the forms name them. The user's own text, in quotes, stays. */
export function inPageWords(message) {
  const reworded = (text) => PAGE_WORDS.reduce((now, [from, to]) => now.replace(RegExp(from, "g"), to), text);
  return message
    .split(QUOTED)
    .map((part, at) => (at % 2 ? part : reworded(part)))
    .join("");
}

/** A model's name for a file, within the API's rule for names. */
export function nameFor(filename) {
  const plain = filename.split(".")[0].normalize("NFKD").replace(/\p{M}/gu, "");
  return (plain.match(/[A-Za-z0-9]+/g) ?? ["model"]).join("-").slice(0, 64);
}
