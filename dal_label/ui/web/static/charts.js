// The pictures of progress.

import { html, number, svg } from "./dom.js";
import { hue } from "./status.js";

const [WIDTH, HEIGHT] = [440, 220];
const [LEFT, RIGHT, TOP, BOTTOM] = [44, WIDTH - 18, 10, HEIGHT - 40];

/** A bar for each [name, count], the longest first. */
export function bars(counts) {
  const most = Math.max(1, ...counts.map(([, count]) => count));
  const sorted = counts.map(([name, count], at) => ({ name, count, at })).sort((a, b) => b.count - a.count);
  const parts = (name, n) => [html("bdi", { title: name }, name), html("i"), html("span", {}, number(n))];
  const bar = ({ name, count, at }) =>
    html("li", { "--hue": hue(at), "--share": count / most }, parts(name, count));
  return html("ol", { class: "bars" }, sorted.map(bar));
}

/** Whole, round values from 0 to `most` or just past it. */
function ticks(most) {
  const rough = Math.max(most / 4, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, at) => at * step);
}

/** A line through the [x, y] of `points`, over axes that start at 0. */
export function curve(points, { title, across, unit = "", dots = false }) {
  const [xs, ys] = [0, 1].map((axis) =>
    ticks(points.reduce((most, point) => Math.max(most, point[axis]), 0)),
  );
  const x = (value) => LEFT + ((RIGHT - LEFT) * value) / xs.at(-1);
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / ys.at(-1);
  const line = points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
  const floor = `${x(points.at(-1)[0])},${BOTTOM} ${x(points[0][0])},${BOTTOM}`;
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, class: "curve", role: "img", "aria-label": title },
    ys.map((value) => [
      svg("line", { x1: LEFT, x2: RIGHT, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, number(value) + unit),
    ]),
    xs.map((value) => svg("text", { x: x(value), y: BOTTOM + 18, "text-anchor": "middle" }, number(value))),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, across),
    svg("polygon", { points: `${line} ${floor}` }),
    svg("polyline", { points: line }),
    dots && points.map(([a, b]) => svg("circle", { cx: x(a), cy: y(b), r: 3 })),
  );
}
