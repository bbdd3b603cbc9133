// Who changed the bus, how and when.
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { moment } from "./format.js";
import { heading, table } from "./parts.js";

const most = 200;

/** @returns {import("./api.js").Page} */
export function auditPage() {
  const list = h("section.panel");
  return {
    nodes: [heading("Audit log", "Each change to the bus, newest first"), list],
    async update() {
      /** @type {{entries: {time: string, user: string, action: string, outcome: string}[], earlier: number}} */
      const { entries, earlier } = await call("audit", { count: most });
      fill(list,
        table(["Time", "User", "Action", "Outcome"], entries.toReversed().map((a) =>
          [h("td.soft.nowrap", {}, moment(a.time)), a.user, h("td.wrap", {}, a.action), h("td.wrap", {}, a.outcome)])),
        earlier > 0 && entries.length >= most && h("p.soft", {}, "For earlier changes, run ", h("code", {}, "waypost audit"), "."));
    },
  };
}
