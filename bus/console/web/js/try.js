// Runs a pasted message through a mediation, and shows each handler's changes.
import { call, headersOf, parseHeaders } from "./api.js";
import { form } from "./dialog.js";
import { textDiff } from "./diff.js";
import { fill, h } from "./dom.js";
import { hex, textOf } from "./format.js";
import { logTable } from "./logs.js";
import { badge, empty, field, heading, options, panel } from "./parts.js";

/** @typedef {{headers?: Record<string, string[]>, body?: string, body_base64?: string}} JSONMessage */
/** @typedef {JSONMessage & {outcome: string, handler?: string, detail?: string, address?: string, sends?: Step[], steps?: Step[],
 *   kv?: {bucket: string, key?: string, key_base64?: string, value?: string, value_base64?: string}[]}} Step */

const draft = { headers: "", body: "" };

/** @param {[string, string][]} pairs @returns {Record<string, string[]>} */
function grouped(pairs) {
  const headers = Object.create(null);
  for (const [name, value] of pairs) (headers[name] ??= []).push(value);
  return headers;
}

/** Opens this page with a stored message. @param {string} destination @param {import("./api.js").Message} m */
export function tryLater(destination, m) {
  const pairs = headersOf(m), text = textOf(m.body);
  // A text area cannot hold every byte, nor a carriage return.
  if (text === null || text.includes("\r")) Object.assign(draft, { headers: "", body: JSON.stringify({ headers: grouped(pairs), body_base64: m.body }) });
  else Object.assign(draft, { headers: pairs.map((pair) => pair.join(": ")).join("\n"), body: text });
  location.hash = `#/try?${new URLSearchParams({ destination })}`;
}

/** The body may be a whole line from `waypost browse --json`. @returns {JSONMessage} */
function drafted() {
  const headers = grouped(parseHeaders(draft.headers));
  if (!/^\s*\{\s*"headers"\s*:/.test(draft.body)) return { headers, body: draft.body };
  const { body, body_base64, headers: own } = JSON.parse(draft.body);
  return { headers: { ...own, ...headers }, body, body_base64 };
}

/** @param {JSONMessage} m */
const bodyOf = (m) => m.body ?? hex(m.body_base64 ?? "");
/** @param {JSONMessage} m */
const linesOf = (m) => Object.entries(m.headers ?? {}).flatMap(([name, values]) => values.map((value) => `${name}: ${value}`));

/** @param {Step} step @param {JSONMessage} before */
function stepPanel(step, before) {
  const old = linesOf(before), now = linesOf(step), sameBody = bodyOf(before) === bodyOf(step);
  const changes = [
    ...old.filter((line) => !now.includes(line)).map((line) => h("span.removed", {}, `- ${line}`)),
    ...now.filter((line) => !old.includes(line)).map((line) => h("span.added", {}, `+ ${line}`)),
  ];
  return panel(h("div.row", {}, h("h2", {}, step.handler), badge(step.outcome), step.outcome === "pass" && sameBody && !changes.length && !step.sends && h("span.soft", {}, "changed nothing")),
    step.detail && step.outcome !== "drop" && h("pre", { tabindex: 0 }, step.detail),
    changes.length > 0 && h("pre.diff", { tabindex: 0 }, changes),
    !sameBody && h("pre", { tabindex: 0 }, textDiff(bodyOf(before), bodyOf(step))),
    step.sends?.slice(0, 20).map((send) => [h("p.soft", {}, `Sends to ${send.address}`), h("pre", { tabindex: 0 }, bodyOf(send))]),
    (step.sends?.length ?? 0) > 20 && h("p.soft", {}, `${step.sends?.length} sends in all`));
}

/** @param {URLSearchParams} query @returns {import("./api.js").Page} */
export function tryPage(query) {
  const target = h("select", { required: true }), results = h("div.stack", { "aria-live": "polite" }, panel(false, empty("Each handler’s changes will show here", "No message is sent and no key is written. Hooks, URLs and queries are really called.")));
  const area = (/** @type {"headers" | "body"} */ part, /** @type {number} */ rows, /** @type {string} */ placeholder) =>
    h("textarea", { rows, placeholder, spellcheck: "false", oninput: (/** @type {any} */ event) => (draft[part] = event.target.value) }, draft[part]);
  const input = form(".stack", async (say) => {
    const [kind, name] = target.value.split(" ");
    say("Running…");
    /** @type {{input: JSONMessage, outcome: Step, fate: string, logs: import("./logs.js").Line[] | null}} */
    const { input, outcome, fate, logs } = await call("try", { [kind]: name, message: drafted() });
    const steps = outcome.steps ?? [];
    fill(results, steps.map((step, i) => stepPanel(step, steps[i - 1] ?? input)),
      panel("Result", h("p.wrap", {}, steps.length ? "" : "It does not match the mediation’s selector or topic, so it is ", steps.length ? fate[0].toUpperCase() + fate.slice(1) : fate, "."),
        outcome.outcome === "pass" && h("pre", { tabindex: 0 }, bodyOf(outcome))),
      outcome.kv && panel("Would write", h("pre", { tabindex: 0 }, outcome.kv.map((w) => `${w.bucket} ${w.key ?? w.key_base64}: ${w.value ?? w.value_base64 ?? "(deleted)"}`).join("\n"))),
      logs && panel("Printed", logTable(logs)));
  }, field("Through", target), field("Headers", area("headers", 4, "Name: value")),
  field("Body, or a line from waypost browse --json", area("body", 12, '{"id": 1}')), h("div", {}, h("button.primary", {}, "Run")));
  const work = h("div.pair", { hidden: true }, panel(false, input), results);
  const none = h("section.panel", { hidden: true }, empty("There is no handler to try yet", h("a", { href: "#/handlers" }, "Deploy one")));
  let offered = "";
  return {
    nodes: [heading("Try a message", "It runs through copies of the handlers that are deployed now"), work, none],
    update({ destinations, mediations = [] }) {
      /** @type {[string, string][]} */
      const choices = destinations.filter((d) => d.mediation).map((d) => [`destination ${d.name}`, `${d.name}, with its properties`]);
      mediations.forEach((m) => choices.push([`mediation ${m}`, `mediation ${m}`]));
      none.hidden = !(work.hidden = choices.length === 0);
      if (offered === (offered = choices.join())) return;
      const wanted = target.value || `destination ${query.get("destination")}`;
      fill(target, options(choices));
      target.selectedIndex = Math.max(0, choices.findIndex(([value]) => value === wanted));
    },
  };
}
