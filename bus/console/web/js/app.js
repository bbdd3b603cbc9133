// Chooses the page, and keeps it fed with the bus's status.
import { call, depthOf, exceptionQueues, post, Stranger } from "./api.js";
import { auditPage } from "./audit.js";
import { destinationPage } from "./destination.js";
import { fill, h } from "./dom.js";
import { exceptionsPage } from "./exceptions.js";
import { short } from "./format.js";
import { handlersPage } from "./handlers.js";
import { historyPage } from "./history.js";
import { loginPage } from "./login.js";
import { logsPage } from "./logs.js";
import { locatePage } from "./messages.js";
import { overviewPage } from "./overview.js";
import { tryPage } from "./try.js";

/** @type {Record<string, {title: string, open: (query: URLSearchParams) => import("./api.js").Page, unlisted?: boolean, forAll?: boolean}>} */
const pages = {
  "/": { title: "Overview", open: overviewPage, forAll: true },
  "/exceptions": { title: "Exceptions", open: exceptionsPage },
  "/handlers": { title: "Handlers", open: handlersPage },
  "/try": { title: "Try a message", open: tryPage },
  "/logs": { title: "Logs", open: logsPage },
  "/history": { title: "History", open: historyPage },
  "/audit": { title: "Audit log", open: auditPage },
  "/destination": { title: "Destination", open: destinationPage, unlisted: true, forAll: true },
  "/locate": { title: "Find a message", open: locatePage, unlisted: true },
};

const byID = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

let path = "/", timer = 0, turn = 0, loggingIn = false;
/** @type {import("./api.js").Page} */
let page;

function navigate() {
  document.body.classList.toggle("stranger", (loggingIn = false));
  const [wanted, query] = location.hash.slice(1).split("?");
  const parameters = new URLSearchParams(query);
  path = Object.hasOwn(pages, wanted) ? wanted : "/";
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  page = pages[path].open(parameters);
  document.title = `${parameters.get("name") ?? pages[path].title} · Waypost`;
  byID("main").replaceChildren(...page.nodes);
  refresh();
}

function askToLogIn() {
  document.body.classList.toggle("stranger", (loggingIn = true));
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  document.title = "Log in · Waypost";
  byID("offline").hidden = true;
  byID("main").replaceChildren(loginPage(navigate));
  byID("main").querySelector("input")?.focus();
}

async function refresh() {
  clearTimeout(timer);
  if (loggingIn) return;
  const started = performance.now(), mine = ++turn;
  let took = 0;
  try {
    /** @type {import("./api.js").Status} */
    const status = await call("status", "");
    if (mine !== turn) return;
    took = performance.now() - started;
    showFrame(status);
    if (!status.admin && !pages[path].forAll) return void (location.hash = "#/");
    await page.update(status);
    byID("offline").hidden = true;
  } catch (error) {
    if (error instanceof Stranger) return mine === turn ? askToLogIn() : undefined;
    const text = error instanceof TypeError ? "The bus does not answer, so this page is out of date. Trying again…" : /** @type {Error} */ (error).message;
    Object.assign(byID("offline"), { hidden: false, textContent: text });
  }
  // A large or busy bus is asked less often, and a hidden page does not ask.
  if (mine === turn && !document.hidden) timer = setTimeout(refresh, Math.min(5000, Math.max(1000, 20 * took)));
}

/** @param {import("./api.js").Status} status */
function showFrame(status) {
  const failed = depthOf(exceptionQueues(status));
  fill(byID("about"), `${status.bus} · revision ${status.revision}`);
  Object.assign(byID("logout"), { hidden: !status.user, textContent: `Log out ${status.user}` });
  byID("locate").hidden = !status.admin;
  fill(byID("nav"), Object.entries(pages).filter(([, p]) => !p.unlisted && (status.admin || p.forAll)).map(([to, p]) =>
    h("a", { href: `#${to}`, "aria-current": to === path && "page" }, p.title, to === "/exceptions" && failed > 0 && h("span.badge.bad", {}, short(failed)))));
}

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("theme", theme);
  byID("theme").textContent = `Theme: ${theme}`;
  byID("theme").onclick = () => setTheme({ system: "light", light: "dark" }[theme] ?? "system");
}

setTheme(localStorage.getItem("theme") ?? "system");
byID("logout").onclick = () => post("logout").then(askToLogIn, refresh);
byID("skip").onclick = () => byID("main").focus();
byID("locate").onsubmit = (event) => {
  event.preventDefault();
  location.hash = `#/locate?${new URLSearchParams({ id: byID("locate-id").value.trim() })}`;
};
addEventListener("keydown", (event) => {
  if (event.key === "/" && !(/** @type {Element} */ (event.target).closest("input, textarea, select, dialog"))) {
    event.preventDefault();
    byID("locate-id").focus();
  }
});
addEventListener("hashchange", () => {
  navigate();
  byID("main").focus({ preventScroll: true });
  scrollTo(0, 0);
});
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
navigate();
