// Modal dialogs. They hang on the page's body, so they outlast the view that opened them.

import { fill, html } from "./dom.js";
import { button, card, complaint, muted, warning } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {(title: string, content: HTMLElement) => HTMLDialogElement} */
function show(title, content) {
  const dialog = html("dialog", { "aria-label": title }, content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A form that closes once `action` has succeeded, and shows why it has not.
 * @param {string} title
 * @param {string} verb
 * @param {Child[]} content
 * @param {() => Promise<unknown>} action
 */
export function ask(title, verb, content, action) {
  const problem = html("div", { hidden: true });
  const confirm = html("button", { class: "primary" }, verb);
  const submit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await action();
      dialog.close();
    } catch (error) {
      fill(problem, complaint(error));
      problem.hidden = false;
      confirm.disabled = false;
    }
  };
  const cancel = button("Cancel", () => dialog.close(), { type: "button" });
  const buttons = html("div", { class: "row buttons" }, cancel, confirm);
  const dialog = show(title, html("form", { submit }, card(title, [], ...content, problem, buttons)));
}

/**
 * Shows what a change has given: a new key, which is shown only this once, and any warnings.
 * @param {string} title
 * @param {{ key?: string, warnings: string[] }} outcome
 */
export function tell(title, { key, warnings }) {
  if (!key && warnings.length === 0) return;
  const secret = html("code", { class: "secret" }, key);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(secret);
    // Only a secure origin has a clipboard. Elsewhere the key is left selected.
    const isCopied = await navigator.clipboard?.writeText(key ?? "").then(() => true, () => false);
    copy.textContent = isCopied ? "Copied" : "Selected";
  });
  const done = button("Done", () => dialog.close(), { class: "primary" });
  const content = [
    key && muted("Copy it now. It is stored nowhere, and cannot be shown again."),
    key && secret,
    ...warnings.map(warning),
    html("div", { class: "row buttons" }, key && copy, done),
  ];
  const dialog = show(title, card(title, [], ...content));
}
