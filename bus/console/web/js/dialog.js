// Dialogs, and the note that says how something went.
import { h } from "./dom.js";
import { button } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

let fading = 0;

/** @param {string} text */
export function toast(text) {
  const el = /** @type {HTMLElement} */ (document.getElementById("toast"));
  el.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (el.textContent = ""), 8000);
}

/** @param {string} classes @param {string} title @param {...Child} content @returns {HTMLDialogElement} */
export function show(classes, title, ...content) {
  const dialog = h(`dialog${classes}`, { "aria-label": title, onclose: () => dialog.remove() }, h("div.stack", {}, h("h2", {}, title), content));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Makes a form that shows its action's progress and error, and has the page refreshed after it.
 * @param {string} classes
 * @param {(say: (progress: string) => void) => Promise<string | void>} action returns what to tell of its success
 * @param {...Child} content
 */
export function form(classes, action, ...content) {
  const progress = h("p.soft", { role: "status", hidden: true }), problem = h("p.notice.bad", { role: "alert" });
  let busy = false;
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    problem.textContent = "";
    try {
      const done = await action((text) => Object.assign(progress, { textContent: text, hidden: false }));
      if (done) toast(done);
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
    }
    busy = false;
    Object.assign(progress, { textContent: "", hidden: true });
    dispatchEvent(new Event("refresh"));
  }
  return h("form.stack", { onsubmit }, h(`div${classes}`, {}, content), progress, problem);
}

/**
 * Asks before doing something. The dialog stays open on an error.
 * @param {string} title @param {string} verb
 * @param {(say: (progress: string) => void, cancelled: () => boolean) => Promise<string>} action
 * @param {...Child} content
 */
export function confirm(title, verb, action, ...content) {
  const run = async (/** @type {(progress: string) => void} */ say) => {
    const done = await action(say, () => !dialog.open);
    dialog.close();
    return done;
  };
  const dialog = show("", title, form(".stack", run, content, h("div.row.tight", {}, button("Cancel", () => dialog.close()), h("button.primary", {}, verb))));
}

/** @param {{revision: number, differences: unknown[] | null, notes?: string[]}} changed */
export const describeChange = (changed) =>
  [changed.differences?.length ? `Revision ${changed.revision} runs.` : "Nothing changed.", ...(changed.notes ?? [])].join("\n");
