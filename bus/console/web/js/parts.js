// The pieces that pages are made of.
import { h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} title @param {Child} about @param {...Child} actions */
export const heading = (title, about, ...actions) =>
  h("div.row.ends", {}, h("div", {}, h("h1", {}, title), h("p.soft", {}, about)), h("div.row", {}, actions));

/** @param {Child} title @param {...Child} content */
export const panel = (title, ...content) => h("section.panel", {}, typeof title === "string" ? h("h2", {}, title) : title, content);

/** @param {string} title @param {...Child} help */
export const empty = (title, ...help) => h("div.empty", {}, h("strong", {}, title), help.map((c) => (typeof c === "string" ? h("p", {}, c) : c)));

/** @param {string} name @param {Element} input @param {string} classes */
export const field = (name, input, classes = "") => h(`label${classes}`, {}, name, input);

/** @param {string} text @param {() => unknown} onclick @param {string} classes */
export const button = (text, onclick, classes = "") => h(`button${classes}`, { type: "button", onclick }, text);

/** @param {string} text @returns {[HTMLElement, HTMLInputElement]} */
export function checkbox(text) {
  const box = h("input", { type: "checkbox" });
  return [h("label.check", {}, box, text), box];
}

/** @param {string[]} titles one that starts with # is a column of numbers @param {Child[][]} rows a td stands as it is */
export function table(titles, rows) {
  const kind = (/** @type {number} */ i) => (titles[i].startsWith("#") ? ".number" : "");
  return h("div.scroll", {}, h("table", {},
    h("thead", {}, h("tr", {}, titles.map((title, i) => h(`th${kind(i)}`, { scope: "col" }, title.replace("#", ""))))),
    h("tbody", {}, rows.map((row) => h("tr", {}, row.map((cell, i) => (cell instanceof HTMLTableCellElement ? cell : h(`td${kind(i)}`, {}, cell))))))));
}

/** @type {Record<string, string>} */
const tones = {
  ok: "good", pass: "good", full: "bad", failed: "bad", fail: "bad", reject: "bad", error: "bad",
  up: "good", down: "bad", "cut off": "bad", unavailable: "bad", joining: "warn", leaving: "warn", unlisted: "warn",
  paused: "warn", blocked: "warn", releasing: "warn", locked: "warn", retrying: "warn", retry: "warn", warn: "warn",
};

/** @param {string} state */
export const badge = (state) => h(`span.badge.${tones[state] ?? ""}`, {}, state);

/** A point that is "waiting" is held up, unlike a message that is. @param {{state: string}} point */
export const stateOf = (point) => (point.state === "waiting" ? "blocked" : point.state);

/** @param {{state: string}} point */
export const toneOf = (point) => (point.state === "ok" ? "" : tones[stateOf(point)]);

/** @param {string[]} handlers */
export const steps = (handlers) => h("div.steps", {}, handlers.map((name, i) => [i > 0 && "›", h("span.step", {}, name)]));

/** @param {string} name @param {Record<string, string>} query */
export const destinationURL = (name, query = {}) => `#/destination?${new URLSearchParams({ name, ...query })}`;

/** @param {string} name */
export const destinationLink = (name) => h("a", { href: destinationURL(name) }, name);

/** @param {[string, string][]} choices values and their names */
export const options = (choices) => choices.map(([value, name]) => h("option", { value }, name));
