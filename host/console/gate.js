// Signing in and out.

import { forgetToken, hasToken, keepToken } from "./api.js";
import { html } from "./dom.js";
import { button, card, complaint, field, muted } from "./parts.js";

const FAILURES = new Map([
  ["stale", "That sign-in took too long, or began at another address. Try again."],
  ["refused", "The sign-in was refused."],
  ["unavailable", "The sign-in could not be completed. Try again, or ask an admin to look in the gateway’s log."],
]);

/**
 * @param {string | undefined} signInUrl Where a sign-in at the issuer begins, if there is one.
 * @param {() => void} onToken
 */
export function gate(signInUrl, onToken) {
  const view = location.hash.slice(1);
  const failure = FAILURES.get(new URLSearchParams(view).get("sign-in-failed") ?? "");
  const token = html("input", { type: "password", required: true, autocomplete: "current-password" });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    keepToken(token.value);
    onToken();
  };
  const href = `${signInUrl}?${new URLSearchParams({ view: failure ? "" : view })}`;
  const content = [
    failure && complaint(failure),
    signInUrl && html("a", { class: "sign-in", href }, "Sign in with your organisation"),
    muted(signInUrl ? "Or enter the admin token." : "Open the link that “agentrouter console” prints, or enter the admin token."),
    field("Token", token),
    hasToken() && complaint("That token was refused."),
    html("button", { class: !signInUrl && "primary" }, "Open the console"),
  ];
  return html("form", { class: "gate", submit }, card("Sign in", [], ...content));
}

/**
 * @param {Person} person
 * @param {(reason: string) => void} onFailure
 */
export function account(person, onFailure) {
  const signOut = async () => {
    const reply = await fetch("auth/logout", { method: "POST" }).catch(() => null);
    if (!reply?.ok) return onFailure("You could not be signed out. Try again.");
    forgetToken();
    // A new page holds nothing of this person's.
    location.replace(location.pathname);
  };
  return [html("span", { class: "muted", title: person.name }, person.name), button("Sign out", signOut)];
}
