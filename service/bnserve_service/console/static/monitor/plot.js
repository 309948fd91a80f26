// Figures over time, as lines or as bars.

import { h, svg } from "../dom.js";
import { roundTicks } from "../ticks.js";

const [WIDTH, HEIGHT] = [520, 190];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, 10, 10, 24];
const TICKS = 4;

/**
 * `axis` is `{ first, last, step, name(time) }`, in milliseconds. Each line is `{ name, points, isDashed }`,
 * and each point `{ time, value }`.
 */
export function linePlot(title, axis, allLines, format, ceiling = 1) {
  const lines = allLines.filter(({ points }) => points.length > 0);
  const values = lines.flatMap((line) => line.points.map((point) => point.value));
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = Math.max(most - least, most / 2 || 1) / 10;
  const [low, high] = [Math.max(least - margin, 0), Math.min(most + margin, ceiling)];
  const scale = scaleOf(axis, low, high);
  const dot = (line, { time, value }) =>
    svg(
      "circle",
      { cx: scale.x(time), cy: scale.y(value), r: 3 },
      svg("title", {}, `${axis.name(time)}, ${line.name}: ${format(value)}`),
    );
  const drawn = lines.map((line, place) =>
    svg(
      "g",
      { class: line.isDashed ? "level" : `series-${place}` },
      svg("polyline", {
        points: line.points.map((one) => `${scale.x(one.time)},${scale.y(one.value)}`).join(" "),
      }),
      !line.isDashed && line.points.map((point) => dot(line, point)),
    ),
  );
  const keys = lines.map((line, place) => [line.isDashed ? "level" : `series-${place}`, line.name]);
  return figure(title, keys, frame(axis, scale, low, high, format), drawn);
}

/** Each bar is `{ time, value, kind, label, href }`. `keys` are pairs of a kind and its meaning. */
export function barPlot(title, axis, bars, keys, format) {
  const high = Math.max(...bars.map((bar) => bar.value), TICKS);
  const scale = scaleOf(axis, 0, high);
  const width = scale.x(axis.first + axis.step) - scale.x(axis.first);
  const drawn = bars.map(({ time, value, kind, label, href }) => {
    const top = Math.min(scale.y(value), scale.y(0) - 2);
    return svg(
      "a",
      { href, class: kind, "aria-label": label },
      svg("title", {}, label),
      svg("rect", { x: scale.x(time) - width * 0.4, width: width * 0.8, y: top, height: scale.y(0) - top }),
    );
  });
  return figure(title, keys, frame(axis, scale, 0, high, format), drawn);
}

function figure(title, keys, ...content) {
  return h(
    "figure",
    { class: "plot", "aria-label": title },
    h(
      "figcaption",
      { class: "row" },
      h("strong", {}, title),
      keys.map(([kind, name]) => h("small", { class: `key clipped ${kind}` }, name)),
    ),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}` }, content),
  );
}

function scaleOf({ first, last, step }, low, high) {
  return {
    x: (time) => LEFT + ((time - first + step / 2) / (last - first + step)) * (WIDTH - LEFT - RIGHT),
    y: (value) => TOP + ((high - value) / (high - low)) * (HEIGHT - TOP - BOTTOM),
  };
}

function frame(axis, scale, low, high, format) {
  const stride = Math.ceil((axis.last - axis.first + axis.step) / axis.step / TICKS) * axis.step;
  const times = [];
  for (let time = axis.first; time <= axis.last; time += stride) times.push(time);
  return [
    roundTicks(low, high).map((level) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: scale.y(level), y2: scale.y(level) }),
      svg("text", { x: LEFT - 6, y: scale.y(level) + 4, "text-anchor": "end" }, format(level)),
    ]),
    times.map((time) =>
      svg("text", { x: scale.x(time), y: HEIGHT - 6, "text-anchor": "middle" }, axis.name(time)),
    ),
  ];
}
