// The marks on a plot's axis.

/** Up to six round numbers from `low` to `high`. */
export function roundTicks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = unit * [1, 2, 5, 10].find((times) => 6 * times * unit > high - low);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

export function tickText(tick) {
  const isShort = Math.abs(tick) < 1e5 && (tick === 0 || Math.abs(tick) >= 1e-4);
  const notation = isShort
    ? "standard"
    : Math.abs(tick) < 1 || Math.abs(tick) >= 1e15
      ? "scientific"
      : "compact";
  return tick.toLocaleString("en", { notation, maximumSignificantDigits: 6 });
}
