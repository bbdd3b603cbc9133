// The revisions, newest first, each with what it changed.
import { call } from "./api.js";
import { confirm, describeChange } from "./dialog.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { button, checkbox, heading, panel } from "./parts.js";

/** @typedef {{table: string, change: string, keys?: {key: string, old?: string, new?: string}[]}} Difference */
/** @typedef {{revision: number, time: string, user: string, summary: string, differences: Difference[] | null}} Revision */

/** @param {Difference[]} differences */
function diff(differences) {
  return h("pre.diff", { tabindex: 0 }, differences.map((d) => [
    h(`span.${d.change}`, {}, `${{ added: "+", removed: "-" }[d.change] ?? "~"} ${d.table}`),
    d.keys?.map((k) => [k.old && h("span.removed", {}, `    - ${k.key} = ${k.old}`), k.new && h("span.added", {}, `    + ${k.key} = ${k.new}`)]),
  ]));
}

/** @param {number} revision */
function rollback(revision) {
  const [label, discard] = checkbox("Discard the messages of destinations that it lacks");
  confirm(`Roll back to revision ${revision}?`, "Roll back", async () => describeChange(await call("rollback", { revision, discard: discard.checked })),
    h("p", {}, "Its whole definition and its modules run again, as a new revision."), label);
}

/** @returns {import("./api.js").Page} */
export function historyPage() {
  const list = h("div.stack");
  let shown = 0;
  return {
    nodes: [heading("History", "Every change to the definition is a revision, with its modules"), list],
    async update(status) {
      if (status.revision === shown) return;
      /** @type {Revision[]} */
      const all = await call("history");
      shown = status.revision;
      fill(list, all.toReversed().map((r, i) => panel(
        h("div.row.ends", {},
          h("div.row", {}, h("h2", {}, `Revision ${r.revision}`), h("code.wrap", {}, r.summary), h("span.soft", {}, `${moment(r.time)} · ${r.user}`)),
          i === 0 ? h("span.badge.good", {}, "running") : button("Roll back to this", () => rollback(r.revision))),
        r.differences && diff(r.differences))));
    },
  };
}
