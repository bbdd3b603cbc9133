// A line chart of values, one a second, that ends now.
import { h } from "./dom.js";
import { short } from "./format.js";

const width = 520, height = 170, left = 44, right = 14, top = 8, bottom = 22, mostLines = 6;

/** @param {string} title @param {{name: string, values: number[]}[]} all */
export function chart(title, all) {
  const lines = all.slice(0, mostLines), seconds = lines.some((l) => l.values.length > 60) ? 300 : 60;
  const peak = Math.max(2, ...lines.flatMap((l) => l.values)), unit = 10 ** Math.floor(Math.log10(peak));
  const ceiling = unit * /** @type {number} */ ([1, 2, 4, 6, 8, 10].find((n) => n * unit >= peak));
  const x = (/** @type {number} */ ago) => (left + (width - left - right) * (1 - ago / seconds)).toFixed(1);
  const y = (/** @type {number} */ value) => (top + (height - top - bottom) * (1 - value / ceiling)).toFixed(1);
  const now = (/** @type {number[]} */ values) => short(values.at(-1) ?? 0);
  return [
    h("h2", {}, title),
    h("svg.chart", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title}: ${lines.map((l) => `${l.name} ${now(l.values)}`).join(", ")}` },
      [0, ceiling / 2, ceiling].map((value) => [
        h("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
        h("text", { x: left - 8, y: y(value), dy: 4, "text-anchor": "end" }, short(value)),
      ]),
      [0, 1, 2, 3, 4, 5].map((i) => h("text", { x: x((i * seconds) / 5), y: height - 4, "text-anchor": "middle" }, i === 0 ? "now" : seconds > 60 ? `−${i} min` : `−${i * 12} s`)),
      lines.map((l, i) => h(`path.series-${i}`, { d: l.values.map((value, at) => `${at ? "L" : "M"}${x(l.values.length - 1 - at)} ${y(value)}`).join("") }))),
    h("div.row", {}, lines.map((l, i) => h(`span.key.series-${i}`, {}, `${l.name} ${now(l.values)}`))),
  ];
}
