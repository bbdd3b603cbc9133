// What handlers have printed, and the bus's own log.
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { badge, checkbox, empty, field, heading, options } from "./parts.js";

/** @typedef {{number: number, time: string, level: string, handler?: string, text: string, fields?: Record<string, string>}} Line */

/** @param {Line[]} lines */
export function logTable(lines) {
  return h("div.scroll", {}, h("table.log", {}, h("tbody", {}, lines.map((l) => h("tr", {},
    h("td.soft.mono.nowrap", {}, new Date(l.time).toLocaleTimeString(undefined, { hour12: false })), h("td", {}, badge(l.level)), h("td.nowrap", {}, l.handler ?? "bus"),
    h("td.mono.text", {}, l.text, Object.entries(l.fields ?? {}).map(([name, value]) => h("span.soft", {}, `  ${name}=${value}`))))))));
}

/** @param {URLSearchParams} query @returns {import("./api.js").Page} */
export function logsPage(query) {
  const list = h("section.panel"), [label, follow] = checkbox("Follow");
  let handler = query.get("handler") ?? "", shown = "-";
  const choice = h("select", { onchange: () => ((handler = choice.value), dispatchEvent(new Event("refresh"))) });
  follow.checked = true;
  return {
    nodes: [heading("Logs", "The latest lines, newest first"), h("div.row.fields", {}, field("From", choice), label), list],
    async update({ handlers = [] }) {
      fill(choice, options([["", "the whole bus"], ...handlers.map((x) => /** @type {[string, string]} */ ([x.name, x.name]))]));
      choice.value = handler;
      if (shown === handler && !follow.checked) return;
      /** @type {Line[] | null} */
      const lines = await call("logs", { handler: (shown = handler), count: 200 });
      fill(list, lines ? logTable(lines.toReversed()) : empty("Nothing has been printed", "What a handler writes to standard output or standard error comes here."));
    },
  };
}
