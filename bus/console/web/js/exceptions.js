// Exceptions, grouped by why and where they failed.
import { call, depthOf, exceptionQueues } from "./api.js";
import { fill, h } from "./dom.js";
import { age, count, messages } from "./format.js";
import { button, destinationLink, destinationURL, empty, heading, panel, table } from "./parts.js";
import { repair } from "./repair.js";

/** @typedef {{reason: string, destination: string, handler: string, count: number, detail: string, time: string, selector: string}} Reason */

/** Counting reads every message, so it stops here, and is not repeated for this many times as long as it took. */
const mostCounted = 200_000, rest = 30;

/** @param {string} destination */
async function reasonsAt(destination) {
  /** @type {Map<string, Reason>} */
  const groups = new Map();
  let others = 0, step = { more: true, next: undefined, seen: 0, unseen: 0, others: 0, reasons: /** @type {Reason[]} */ ([]) };
  for (let seen = 0; step.more && seen < mostCounted; seen += step.seen) {
    step = await call("reasons", { destination, after: step.next });
    others += step.others;
    for (const r of step.reasons ?? []) groups.set(r.selector, { ...r, count: r.count + (groups.get(r.selector)?.count ?? 0) });
  }
  return { destination, reasons: [...groups.values()].toSorted((a, b) => b.count - a.count), others, unseen: step.unseen };
}

/** @returns {import("./api.js").Page} */
export function exceptionsPage() {
  const list = h("div.stack");
  let counted = "", due = 0;
  const changed = () => (due = 0);

  /** @param {Awaited<ReturnType<typeof reasonsAt>>} queue */
  function section({ destination, reasons, others, unseen }) {
    const act = (/** @type {string} */ action, /** @type {Reason} */ r) =>
      repair(action, { destination, selector: r.selector }, `the exceptions “${r.reason}” from ${r.destination}`, changed);
    return panel(
      h("div.row.ends", {}, h("h2", {}, destinationLink(destination)), button("Replay all", () => repair("replay", { destination }, `every exception in ${destination}`, changed))),
      table(["Reason", "Failed at", "Handler", "#Messages", "#Last", "#Actions"], reasons.slice(0, 200).map((r) => [
        h("td.clip", {}, h("a", { href: destinationURL(destination, { selector: r.selector }) }, r.reason), h("br"), h("span.soft", { title: r.detail }, r.detail)),
        h("td.nowrap", {}, destinationLink(r.destination)), h("td.nowrap", {}, r.handler || "–"), count(r.count), `${age(r.time)} ago`,
        h("div.row.tight", {}, button("Replay", () => act("replay", r)), button("Discard", () => act("discard", r), ".danger")),
      ])),
      others > 0 && h("p.soft", {}, `And ${messages(others)} with other reasons, or none.`),
      unseen > 0 && h("p.soft", {}, `${messages(unseen)} after these are not counted. Replay and Discard take them too, if they match.`));
  }

  return {
    nodes: [heading("Exceptions", "Messages that failed, kept as they were, with the reason"), list],
    async update(status) {
      const queues = exceptionQueues(status).filter((d) => depthOf([d]) > 0), started = performance.now();
      const state = JSON.stringify(queues.map((d) => d.points.map((p) => [p.depth, p.entered])));
      if (started < due || state === counted && started < due + 15_000) return;
      const sections = (await Promise.all(queues.map((d) => reasonsAt(d.name)))).map(section);
      counted = state;
      due = started + rest * (performance.now() - started);
      fill(list, sections.length ? sections : panel(false, empty("Nothing has failed", "A message comes here when a handler rejects it or fails, or when no consumer can take it.")));
    },
  };
}
