// Moves, discards, unlocks and replays messages, after asking.
import { call, Refusal } from "./api.js";
import { confirm } from "./dialog.js";
import { h } from "./dom.js";
import { messages } from "./format.js";
import { checkbox, field } from "./parts.js";

/** @type {Record<string, {verb: string, done: string, effect: string}>} */
const actions = {
  move: { verb: "Move", done: "Moved", effect: "They arrive at the address as sends would, and are mediated there." },
  discard: { verb: "Discard", done: "Discarded", effect: "They are deleted for good." },
  unlock: { verb: "Unlock", done: "Unlocked", effect: "Those that a consumer holds are delivered again now." },
  replay: { verb: "Replay", done: "Replayed", effect: "Each goes back to the point where it failed." },
};

/** @param {string} action */
export const verbOf = (action) => actions[action].verb;

/** @param {string} action @param {import("./api.js").Selection} selection @param {string} which says what that selects @param {() => void} after */
export function repair(action, selection, which, after) {
  const { verb, done, effect } = actions[action];
  const to = h("input", { required: true, list: "addresses", autocomplete: "off" }), [label, locked] = checkbox("Also those that a consumer holds, and may yet process");
  confirm(`${verb} ${which}?`, verb, async (say, cancelled) => {
    /** @type {Map<string, number>} */
    const left = new Map();
    let count = 0, problem = "";
    for (let step = { more: true, next: undefined, count: 0, left: {} }; step.more && !problem && !cancelled();) {
      step = await call("repair", { ...selection, action, all: true, to: to.value.trim(), locked: locked.checked, after: step.next }).catch((error) => {
        problem = error.message;
        return (error instanceof Refusal && error.result) || { count: 0 };
      });
      count += step.count;
      for (const [reason, n] of Object.entries(step.left ?? {})) left.set(reason, (left.get(reason) ?? 0) + n);
      say(`${done} ${messages(count)}…`);
    }
    after();
    const report = [`${done} ${messages(count)}.`, ...[...left].map(([reason, n]) => `Left ${messages(n)}: ${reason}`), problem].filter(Boolean).join("\n");
    if (problem || left.size) throw new Error(report);
    return report;
  }, h("p", {}, effect), action === "move" && [field("To the address", to), label]);
}
