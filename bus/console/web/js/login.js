// The form that stands in for every page until the bus knows who is there.
import { post } from "./api.js";
import { form } from "./dialog.js";
import { h } from "./dom.js";
import { field } from "./parts.js";

/** @param {() => void} done */
export function loginPage(done) {
  const user = h("input", { name: "user", required: true, autocomplete: "username", autocapitalize: "none", spellcheck: "false" });
  const password = h("input", { name: "password", type: "password", required: true, autocomplete: "current-password" });
  async function logIn() {
    try {
      await post("login", { user: user.value.trim(), password: password.value });
    } finally {
      password.value = "";
      password.focus();
    }
    done();
  }
  return h("section.panel.login", {}, h("h1", {}, "Log in"),
    form(".stack", logIn, field("User", user), field("Password", password), h("button.primary", {}, "Log in")));
}
