// Marks the words in which two texts differ.
import { h } from "./dom.js";

const mostCells = 1_000_000;

/** @param {string} text */
const words = (text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];

/** @param {string} before @param {string} after @returns {import("./dom.js").Child[]} */
export function textDiff(before, after) {
  let a = /** @type {string[]} */ (words(before)), b = /** @type {string[]} */ (words(after)), head = 0, tail = 0;
  while (head < a.length && a[head] === b[head]) head++;
  while (tail < Math.min(a.length, b.length) - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const start = a.slice(0, head).join(""), end = a.slice(a.length - tail).join("");
  [a, b] = [a.slice(head, a.length - tail), b.slice(head, b.length - tail)];
  if (a.length * b.length > mostCells) [a, b] = [[a.join("")], [b.join("")]];

  // common[i][j] is the longest run of words that a from i and b from j share.
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  /** @type {[string, string][]} */
  const runs = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const [tag, word] = a[i] === b[j] ? ["span", a[(j++, i++)]] : j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1]) ? ["del", a[i++]] : ["ins", b[j++]];
    if (runs.at(-1)?.[0] === tag) runs[runs.length - 1][1] += word;
    else runs.push([tag, word]);
  }
  return [start, runs.map(([tag, text]) => h(tag, {}, text)), end];
}
