// Numbers, times and names as people read them.
import { bytesOf } from "./api.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => whole.format(n);
/** @param {number} n */
export const short = (n) => compact.format(n >= 10 ? Math.round(n) : n);
/** @param {number} n */
export const rate = (n) => `${short(n)}/s`;
/** @param {number} n */
export const messages = (n) => `${count(n)} message${n === 1 ? "" : "s"}`;

/** @param {number} value @param {[number, string][]} units largest first */
function scaled(value, units) {
  const [size, name] = units.find(([size]) => value >= size) ?? units[units.length - 1];
  return `${value < 10 * size && value % size ? (value / size).toFixed(1) : count(value / size)} ${name}`;
}

/** @param {number} seconds */
export const duration = (seconds) => scaled(seconds, [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]]);
/** @param {number} n */
export const size = (n) => scaled(n, [[1 << 30, "GiB"], [1 << 20, "MiB"], [1 << 10, "KiB"], [1, "B"]]);
/** @param {string} time */
export const age = (time) => duration(Math.max(0.001, (Date.now() - Date.parse(time)) / 1000));
/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** A point is named by its member only where there may be several. @param {{kind: string, consumer?: string, member?: string, partition?: string}} p */
export function pointName(p) {
  if (p.kind === "publication" && p.consumer) return p.consumer.replaceAll("~", ".");
  return (p.kind === "journal" ? "journal" : `${p.kind} point`) + (placeOf(p) && ` at ${placeOf(p)}`);
}

/** @param {{kind: string, member?: string, partition?: string}} p */
export const placeOf = (p) => (p.kind === "remote" ? p.member : p.partition) ?? "";

/** @param {string | null} base64 @param {boolean} cut whether it may end inside a character @returns {string | null} null if it is not text */
export function textOf(base64, cut = false) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytesOf(base64), { stream: cut });
  } catch {
    return null;
  }
}

/** @param {string | null} base64 */
export const hex = (base64) => Array.from(bytesOf(base64), (b) => b.toString(16).padStart(2, "0")).join(" ");
