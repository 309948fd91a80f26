// A numeric node's bins as people know them: by the column's own values.

const MILLISECONDS_A_DAY = 86_400_000;
const FEW_DAYS = 10;
const BIN = /^\((\S+), (\S+)[\])]$/;

/** The ends of a bin that is named for them, such as (1.5, 2.5], or else null. */
export function boundsOf(node, state) {
  const ends = node?.cuts && state.match(BIN)?.slice(1);
  const bounds = ends?.map((end) => Number(end.replace("inf", "Infinity")));
  if (!bounds) return null;
  const bin = node.states.indexOf(state);
  if (bin >= 0) return [node.cuts[bin - 1] ?? -Infinity, node.cuts[bin] ?? Infinity];
  return bounds[0] < bounds[1] ? bounds : null;
}

/** The numbers above `low` and up to `high`, as 1.5 – 2.5. */
export function rangeLabel(node, low = -Infinity, high = Infinity) {
  const own = ownNumbers(node, low, high);
  if (own.length > 0) return between(own[0], own.at(-1));
  const text = (bound, step) =>
    Number.isFinite(bound) && (isWhole(node) ? String(Math.floor(bound) + step) : boundText(node, bound));
  const [from, to] = [text(low, 1), text(high, 0)];
  if (from && to) return between(from, to);
  if (isWhole(node) && node.span?.includes(Number(from || to))) return from || to;
  return from ? `${isWhole(node) ? "≥" : ">"} ${from}` : to ? `≤ ${to}` : "any";
}

/** A round value in a range, as it would be typed. Unlike a bin, it means the same to every version. */
export function valueWithin(node, low, high) {
  const own = ownNumbers(node, low, high);
  if (own.length > 0) return String(own[(own.length - 1) >> 1]);
  // An open end reaches as far as the next bin is wide, and no further than training did.
  const { cuts } = node;
  const [least, greatest] = node.span ?? [-Infinity, Infinity];
  const from = Number.isFinite(low) ? low : Math.max(high - (cuts[1] - cuts[0] || 2), least);
  const to = Number.isFinite(high) ? high : Math.min(low + (cuts.at(-1) - cuts.at(-2) || 2), greatest);
  const [start, end] = from < to ? [from, to] : Number.isFinite(low) ? [low, low + 2] : [high - 2, high];
  const middle = Number.isFinite(start + end) ? (start + end) / 2 : (node.span?.[0] ?? 0);
  const whole = [Math.round(middle), Math.floor(middle), Math.ceil(middle)].find(
    (one) => low < one && start <= one && one <= end,
  );
  if (node.dates) return whole === undefined ? instant(middle) : instant(whole).slice(0, 10);
  if (isWhole(node) && whole !== undefined) return String(whole);
  const rounded = Array.from({ length: 15 }, (_, at) => Number(middle.toPrecision(at + 1)));
  return String(rounded.find((number) => Math.abs(number - middle) < (end - start) / 4) ?? middle);
}

/** Times that lie within a few days need their hour too. */
export function dateText({ cuts }, days) {
  const needsHour = cuts.at(-1) - cuts[0] < FEW_DAYS && cuts.some((cut) => cut % 0.5 !== 0);
  return instant(days)
    .slice(0, needsHour ? 16 : 10)
    .replace("T", " ");
}

export function daysOf(date) {
  return Date.parse(date) / MILLISECONDS_A_DAY;
}

function instant(days) {
  return new Date(days * MILLISECONDS_A_DAY).toISOString().slice(0, 19);
}

function ownNumbers({ dates, few_numbers: few = [] }, low, high) {
  return dates ? [] : few.filter((number) => low < number && number <= high);
}

/** Where a model does not say, cuts that all lie halfway between whole numbers do. */
function isWhole({ dates, whole, span, cuts }) {
  return !dates && (whole || (!span && cuts.length > 1 && cuts.every((cut) => Math.abs(cut % 1) === 0.5)));
}

function between(from, to) {
  return from === to ? String(from) : `${from} ${from < 0 ? "to" : "–"} ${to}`;
}

/** As few digits as tell the bound from the cuts beside it, and no fewer than three. */
function boundText(node, bound) {
  if (node.dates) return dateText(node, bound);
  for (let digits = 3; digits < 17; digits++) {
    const round = (number) =>
      Math.abs(number) >= 10 ** digits ? Math.floor(number) : Number(number.toPrecision(digits));
    const isExactHalf = bound % 1 === 0.5 && round(bound) !== bound && Math.abs(bound) < 1e5;
    if (!isExactHalf && node.cuts.every((cut) => cut === bound || round(cut) !== round(bound)))
      return String(round(bound));
  }
  return String(bound);
}
