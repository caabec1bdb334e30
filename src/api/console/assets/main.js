/** Starts the console: from a token to the pages, and back to signing in when the session ends. */

import { get, Problem } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import * as session from "./lib/session.js";
import { PAGES } from "./pages/index.js";
import { button, form, toasts } from "./ui/actions.js";
import { control } from "./ui/fields.js";
import { code, problem } from "./ui/parts.js";
import { brand, shell } from "./ui/shell.js";
import { applyTheme } from "./ui/theme.js";

/** @import {Child} from "./lib/types.js" */

/** A longer timer would fire at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

let signedIn = new AbortController();

/** @param {string} token */
async function enter(token) {
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  // Anything else could not be sent in a header.
  if (!/^[!-~]+$/.test(token))
    return session.end("That is not a token. Paste all that `infod token` prints, and nothing else.");
  session.begin(token);
  try {
    const me = await get("whoami", { signal });
    fill(document.body, shell(PAGES, me, signal), fill(toasts));
    endAtExpiry(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Problem && error.status === 403) return session.end(error.message);
    showAlone(
      problem(error, () => enter(token)),
      button("Use another token", () => session.end()),
    );
  }
}

/**
 * Takes the data off the screen when the token runs out. If this machine's clock is ahead, the gateway's next refusal does.
 * @param {AbortSignal} signal
 */
function endAtExpiry(signal) {
  const left = (session.expiry()?.getTime() ?? Infinity) - Date.now();
  if (left <= 0 || left > LONGEST_TIMER) return;
  const timer = setTimeout(() => session.end("Your token has expired. Sign in with a new one."), left);
  signal.addEventListener("abort", () => clearTimeout(timer));
}

/** @param {string} [reason] */
function showSignIn(reason) {
  const hint = "It is kept in this tab until you sign out or close it.";
  const token = control({ name: "token", label: "Token", kind: "password", required: true, hint });
  const submit = () => enter((token.read() ?? "").replace(/^Bearer\s+/i, ""));
  showAlone(
    h("h1", {}, "Sign in to the console"),
    reason && problem(reason),
    form({ body: token.element, action: "Sign in", submit }),
    h("p", { class: "muted" }, "Use a token from your identity provider, or make one beside the gateway:"),
    code("infod token --sub NAME --role admin"),
  );
  token.element.querySelector("input")?.focus();
}

/** @param {...Child} content */
function showAlone(...content) {
  document.title = "infod";
  fill(document.body, h("main", { class: "alone" }, h("div", { class: "card stack" }, brand(), ...content)));
}

session.events.addEventListener("end", (event) => {
  signedIn.abort();
  showSignIn(/** @type {CustomEvent<string | undefined>} */ (event).detail);
});
addEventListener("hashchange", () => {
  const token = session.takeFromAddress();
  if (token) enter(token);
});

applyTheme();
const token = session.takeFromAddress() || session.token();
if (token) enter(token);
else showSignIn();
