/** Buttons, forms and dialogs that call the gateway, and how they tell of the outcome. */

import { fill, h, uniqueId } from "../lib/dom.js";
import { problem, prose } from "./parts.js";

/** @import {Attributes} from "../lib/dom.js" */
/** @import {Child} from "../lib/types.js" */

const TOAST_MILLISECONDS = 5000;

export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * A failure stays until it is dismissed.
 * @param {string} text
 * @param {boolean} [isFailure]
 */
export function toast(text, isFailure = false) {
  /** @type {() => void} */
  const dismiss = () => element.remove();
  const element = h(
    "div",
    { class: isFailure ? "toast failure" : "toast" },
    prose(text),
    isFailure && h("button", { type: "button", onclick: dismiss }, "Dismiss"),
  );
  toasts.append(element);
  if (!isFailure) setTimeout(dismiss, TOAST_MILLISECONDS);
}

/**
 * Runs a button's work, once at a time. The button is not disabled meanwhile, as that would take the focus from it.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 * @param {(error: Error) => void} tell
 */
async function attempt(control, work, tell) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  try {
    await work();
  } catch (thrown) {
    const error = /** @type {Error} */ (thrown);
    if (error.name !== "AbortError") tell(error);
  } finally {
    control.ariaDisabled = null;
  }
}

/**
 * @param {Child} text
 * @param {() => unknown} work
 * @param {Attributes} [attributes]
 */
export function button(text, work, attributes = {}) {
  const element = h("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", () => attempt(element, work, (error) => toast(error.message, true)));
  return element;
}

/**
 * A form that shows a refusal beside what was typed.
 * @param {object} form
 * @param {Child} form.body
 * @param {string} form.action The text of its button.
 * @param {() => unknown} form.submit
 * @param {boolean} [form.isDestructive]
 * @param {Child} [form.beside] Other buttons.
 */
export function form({ body, action, submit, isDestructive, beside }) {
  const control = h("button", { class: isDestructive ? "danger" : "primary" }, action);
  const failure = h("div");
  const element = h("form", { class: "stack" }, body, failure, h("footer", { class: "row" }, control, beside));
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(failure);
    attempt(control, submit, (error) => fill(failure, problem(error)).scrollIntoView({ block: "center" }));
  });
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  });
  return element;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} body
 */
export function dialog(title, body) {
  const id = uniqueId();
  const element = h("dialog", { "aria-labelledby": id });
  element.addEventListener("close", () => element.remove());
  document.body.append(
    fill(
      element,
      h("h2", { id }, title),
      body(() => element.close()),
    ),
  );
  element.showModal();
}

/**
 * A form in a dialog, which closes once it has been accepted.
 * @param {string} title
 * @param {Parameters<typeof form>[0]} content
 */
export function ask(title, content) {
  dialog(title, (close) => {
    const submit = async () => {
      await content.submit();
      close();
    };
    return form({ ...content, submit, beside: button("Cancel", close, { autofocus: content.isDestructive }) });
  });
}
