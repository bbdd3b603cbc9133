// The handlers, and the form that deploys a module.
import { call, upload } from "./api.js";
import { describeChange, form } from "./dialog.js";
import { fill, h } from "./dom.js";
import { count, duration, size } from "./format.js";
import { destinationLink, empty, field, heading, options, panel, table } from "./parts.js";

/** @returns {import("./api.js").Page} */
export function handlersPage() {
  const list = h("section.panel"), names = h("datalist", { id: "handlers" });
  const name = h("input", { required: true, list: "handlers", autocomplete: "off", spellcheck: "false" });
  const file = h("input", { type: "file", accept: ".wasm", required: true, onchange: () => (name.value ||= file.files[0]?.name.replace(/\.wasm$/, "") ?? "") });
  const deploy = form(".row.fields", async (say) => {
    say("Uploading…");
    const id = await upload(file.files[0]);
    say("Compiling and starting…");
    const changed = await call("deploy", { handler: name.value.trim(), path: file.files[0].name, module: { upload: id } });
    deploy.reset();
    return describeChange(changed);
  }, field("Module", file), field("Handler", name), names, h("button.primary", {}, "Deploy"));
  return {
    nodes: [
      heading("Handlers", "Counts run from the bus’s start, over all versions"), list,
      panel("Deploy a module", h("p.soft", {}, "Build one with ", h("code", {}, "waypost build"), ". It is compiled and started first; if that fails, the old one keeps running."), deploy),
    ],
    update({ handlers = [], destinations }) {
      fill(names, options(handlers.map((x) => [x.name, ""])));
      fill(list, handlers.length === 0 ? empty("No handlers yet", "Write one, build it, and deploy it below.", h("pre", {}, "waypost new redact\nwaypost build redact"))
        : table(["Handler", "Used at", "#Passed", "#Dropped", "#Rejected", "#Failed", "#Retried", "#Mean time", "#Memory", "#Output"], handlers.map((x) => {
          const users = destinations.filter((d) => d.handlers?.includes(x.name));
          return [
            h("td.wrap", {}, h("b", {}, x.name), h("br"), h("span.soft.mono", {}, x.module, x.stock && `stock ${x.stock}`, x.hook && "hook", x.digest && ` ${x.digest.slice(0, 12)}`)),
            users.length ? [users.slice(0, 3).map((d, i) => [i > 0 && ", ", destinationLink(d.name)]), users.length > 3 && ` and ${count(users.length - 3)} more`] : "–",
            ...["pass", "drop", "reject", "fail", "retry"].map((outcome) => count(x.outcomes[outcome])),
            x.mean_seconds ? duration(x.mean_seconds) : "–", size(x.memory_bytes),
            h("a", { href: `#/logs?${new URLSearchParams({ handler: x.name })}`, "aria-label": `Logs of ${x.name}` }, "Logs"),
          ];
        })));
    },
  };
}
