// Lists the messages at a point, shows one, and finds one by its id.
import { call, headersOf } from "./api.js";
import { form, show, toast } from "./dialog.js";
import { fill, h } from "./dom.js";
import { age, count, hex, placeOf, pointName, size, textOf } from "./format.js";
import { badge, button, destinationLink, empty, field, heading, options, panel, table } from "./parts.js";
import { repair, verbOf } from "./repair.js";
import { tryLater } from "./try.js";

/** @typedef {import("./api.js").Message} Message */
/** @typedef {import("./api.js").Selection} Selection */

const pageSize = 25, shownBytes = 256 << 10;

/** @param {Message} m @param {string} name */
const header = (m, name) => headersOf(m).find(([n]) => n === name)?.[1] ?? "";

/** @param {Message} m */
function bodyOf(m) {
  const cut = atob(m.body ?? "").length < m.size;
  return (textOf(m.body, cut) ?? hex(m.body)) + (cut ? "…" : "");
}

/** @param {Message[]} list @param {(m: Message) => void} open @param {boolean} withPlace */
function messageTable(list, open, withPlace) {
  return table(["Id", "State", "#Age", "#Size", withPlace ? "Where" : "Body"], list.map((m) => [
    button(header(m, "Bus-Id"), () => open(m), ".link.mono"), badge(m.state), age(m.since), size(m.size),
    withPlace ? h("td.wrap", {}, `${pointName({ kind: m.point })} of `, destinationLink(m.destination), m.member && ` at ${m.member}`, m.subscriptions && ` for ${m.subscriptions.join(", ")}`)
      : h("td.clip.mono", {}, header(m, "Bus-Exception-Reason") && [h("span.badge.bad", {}, header(m, "Bus-Exception-Reason")), " "], bodyOf(m)),
  ]));
}

/** @param {string} point @param {boolean} replayable */
const actionsAt = (point, replayable) => [...(replayable && point === "queue" ? ["replay"] : []), "move", ...(["queue", "publication"].includes(point) ? ["unlock"] : []), "discard"];

/** @param {Message} listed @param {string} subscription @param {() => void} changed */
async function showMessage(listed, subscription, changed) {
  const selection = { destination: listed.destination, point: listed.point, member: listed.member, subscription, id: header(listed, "Bus-Id") };
  const [m] = (await search(selection, undefined, 1, shownBytes).catch(() => ({ list: [] }))).list;
  if (!m) return toast("That message no longer waits there."), changed();
  const failedAt = header(m, "Bus-Exception-Destination"), whole = m.size <= shownBytes;
  const act = (/** @type {string} */ action) => (dialog.close(), repair(action, selection, "this message", changed));
  const dialog = show(".wide", `Message ${selection.id}`,
    h("div.row", {}, badge(m.state), h("span.soft", {}, `at the ${pointName({ kind: m.point })} of ${m.destination} for ${age(m.since)}`, m.bound_for && `, bound for ${m.bound_for}`)),
    table(["Header", "Value"], headersOf(m).map(([name, value]) => [h("td.mono.nowrap", {}, name), h("td.mono.wrap", {}, value)])),
    h("p.soft", {}, `Body, ${size(m.size)}`, textOf(m.body, !whole) === null && ", in hexadecimal", !whole && `; waypost browse --json shows more than the first ${size(shownBytes)}`),
    h("pre", { tabindex: 0 }, bodyOf(m)),
    h("div.row.ends", {},
      h("div.row", {}, whole && button("Try it", () => tryLater(failedAt || m.destination, m)),
        actionsAt(m.point, Boolean(failedAt)).map((action) => button(verbOf(action), () => act(action), action === "discard" ? ".danger" : ""))),
      h("button.primary", { onclick: () => dialog.close(), autofocus: true }, "Close")));
}

/** Fills a page, which a selective search may take many steps to do. @param {Selection} selection @param {unknown} after @param {number} n @param {number} maxBody @param {(seen: number) => void} progress */
async function search(selection, after, n, maxBody, progress = () => {}) {
  /** @type {Message[]} */
  const list = [];
  let more = true;
  for (let seen = 0; more && list.length < n;) {
    const page = await call("browse", { ...selection, after, count: n - list.length, max_body: maxBody });
    list.push(...page.messages);
    ({ more, next: after } = page);
    progress((seen += page.seen));
  }
  return { list, next: more && after };
}

/** @param {string} destination @param {URLSearchParams} query */
export function messageBrowser(destination, query) {
  const where = h("select", { onchange: () => reload() }), results = h("div.stack"), addresses = h("datalist", { id: "addresses" });
  const selector = h("input.mono", { value: query.get("selector"), placeholder: "region = 'eu' AND amount > 100", spellcheck: "false", autocomplete: "off", oninput: () => fill(results) });
  /** @type {unknown[]} the start of each page so far */
  let starts = [undefined];
  let offered = "", replayable = false, paging = false, listed = 0;
  const reload = () => filter.requestSubmit();
  const turn = (/** @type {unknown[]} */ to) => ((starts = to), (paging = true), reload());

  const filter = form(".row.fields", async (say) => {
    const [point, subscription = "", member = ""] = where.value.split(" "), selection = { destination, point, member, subscription, selector: selector.value };
    if (!paging) starts = [undefined];
    paging = false;
    listed = -1;
    const { list, next } = await search(selection, starts.at(-1), pageSize, 200, (seen) => seen > 5000 && say(`Searched ${count(seen)} messages…`)).catch((error) => {
      fill(results);
      throw error;
    });
    const which = `every message at the ${where.selectedOptions[0].text} of ${destination}${selection.selector.trim() && ` that matches ${selection.selector}`}`;
    listed = list.length;
    fill(results, list.length === 0
      ? empty(selection.selector.trim() ? "No waiting message matches" : "No message waits here", "Browsing takes nothing from consumers, so it shows only what they have yet to ack.")
      : [messageTable(list, (m) => showMessage(m, subscription, reload), false), h("div.row.ends", {},
        h("div.row", {}, actionsAt(point, replayable).map((action) =>
          button(`${verbOf(action)} all`, () => repair(action, selection, which, reload), action === "discard" ? ".danger" : ""))),
        h("div.row", {}, h("span.soft", {}, `Page ${starts.length}`),
          h("button", { disabled: starts.length === 1, onclick: () => turn(starts.slice(0, -1)) }, "Previous"),
          h("button", { disabled: !next, onclick: () => turn([...starts, next]) }, "Next")))]);
  }, field("Point", where), field("Selector", selector, ".grow"), h("button", {}, "Browse"));

  const element = panel("Messages", filter, results, addresses);
  return {
    element,
    /** @param {import("./api.js").Status} status @param {import("./api.js").Destination} d @param {boolean} isException */
    update(status, d, isException) {
      /** @type {[string, string][]} */
      const choices = d.points.map((p) => [p.kind === "publication" && p.consumer ? `${p.kind} ${pointName(p)}` : `${p.kind}  ${placeOf(p)}`.trim(), pointName(p)]);
      replayable = isException;
      element.hidden = choices.length === 0;
      fill(addresses, options(status.destinations.map((to) => [to.name, ""])));
      if (offered !== (offered = choices.join()) && choices.length) {
        fill(where, options(choices));
        where.selectedIndex = d.points.reduce((best, p, i) => (p.depth >= d.points[best].depth ? i : best), 0);
        reload();
      } else if (listed === 0 && !selector.value && d.points[where.selectedIndex]?.oldest_seconds > 1) {
        reload(); // the list says that nothing waits, and now something does
      }
    },
  };
}

/** @param {URLSearchParams} query @returns {import("./api.js").Page} */
export function locatePage(query) {
  const id = query.get("id") ?? "", results = h("section.panel");
  const load = () => call("locate", id).then(
    (found) => fill(results, found ? messageTable(found, (m) => showMessage(m, "", load), true)
      : empty("No point holds that message", "It was acked, dropped, discarded or has expired, or was never stored on this bus.")),
    (error) => fill(results, h("p.notice.bad", { role: "alert" }, error.message)));
  load();
  return { nodes: [heading("Find a message", h("span.mono.wrap", {}, id)), results], update() {} };
}
