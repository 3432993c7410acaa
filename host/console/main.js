// Shows the view that the address names, and keeps it fresh.

import { NeedsToken, hasToken, keepToken, read } from "./api.js";
import { fill, html, update } from "./dom.js";
import { clock, duration, messageOf } from "./format.js";
import { isOut } from "./model-table.js";
import { assignColors, badge, card, complaint, field, muted } from "./parts.js";
import { health } from "./views/health.js";
import { intents } from "./views/intents.js";
import { keys } from "./views/keys.js";
import { overview } from "./views/overview.js";
import { playground } from "./views/playground.js";
import { requests } from "./views/requests.js";
import { usage } from "./views/usage.js";

const REFRESH_MS = 2000;
/** A refresh that takes longer marks the page as stale until it ends. */
const ANSWER_DUE_MS = 3000;
/** @type {Map<string, (query: URLSearchParams) => View>} */
const VIEWS = new Map(Object.entries({ overview, requests, health, usage, keys, playground, intents }));

const [main, nav, pulse, trouble] = ["main", "nav", "#pulse", "#trouble"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
/** Counts what has been shown, so that the refreshes of an earlier view can tell that they are over. */
let visits = 0;
let refreshedAt = 0;

async function open() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    keepToken(token);
    history.replaceState(null, "", "#overview");
  }
  const [asked, query] = location.hash.slice(1).split("?");
  const name = VIEWS.has(asked) ? asked : "overview";
  const links = [...VIEWS.keys()].map((view) =>
    html("a", { href: `#${view}`, "aria-current": view === name && "page" }, view[0].toUpperCase() + view.slice(1)),
  );
  fill(nav, ...links);
  const view = (VIEWS.get(name) ?? overview)(new URLSearchParams(query));
  const visit = ++visits;
  const isOpen = () => visit === visits;
  fill(main, ...view.parts);
  await refresh(view, isOpen);
  while (isOpen()) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (isOpen() && !document.hidden) await refresh(view, isOpen);
  }
}

/** @type {(view: View, isOpen: () => boolean) => Promise<void>} */
async function refresh(view, isOpen) {
  const overdue = setTimeout(() => isOpen() && markStale("The gateway does not answer."), ANSWER_DUE_MS);
  try {
    /** @type {Status} */
    const status = await read("status");
    if (!isOpen()) return;
    assignColors(status.models);
    await view.refresh(status);
    if (!isOpen()) return;
    update(pulse, muted(`v${status.version} · up ${duration(status.uptime_s * 1000)} `), summary(status));
    refreshedAt = Date.now();
    trouble.hidden = true;
  } catch (error) {
    if (!isOpen()) return;
    if (error instanceof NeedsToken) askForToken();
    else markStale(messageOf(error));
  } finally {
    clearTimeout(overdue);
  }
}

/** @param {string} reason */
function markStale(reason) {
  update(pulse, badge("bad", "stale"));
  update(trouble, reason, refreshedAt > 0 && ` This page has not been updated since ${clock(refreshedAt)}.`);
  trouble.hidden = false;
}

/** @param {Status} status */
function summary({ ready, reload, warnings, needs_restart, ledger, request_log, keys_error, models }) {
  const out = models.filter(isOut).length;
  const concerns = [
    out > 0 && badge("bad", `${out} of ${models.length} models out`),
    !ledger.ok && badge("bad", "ledger failing"),
    keys_error && badge("bad", "stored keys unreadable"),
    !request_log.ok && badge("bad", "request log failing"),
    request_log.lost_records + request_log.lost_captures > 0 && badge("warn", "request log incomplete"),
    reload?.ok === false && badge("bad", "reload failed"),
    needs_restart.length > 0 && badge("warn", "restart needed"),
    warnings && badge("warn", "config warnings"),
    !ready && badge("warn", "not ready"),
  ].filter(Boolean);
  return concerns.length > 0 ? html("a", { href: "#health" }, ...concerns) : badge("good", "healthy");
}

function askForToken() {
  visits++;
  trouble.hidden = true;
  fill(pulse);
  const token = html("input", { type: "password", required: true, autocomplete: "current-password" });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    keepToken(token.value);
    open();
  };
  const content = [
    muted("Open the link that “agentrouter console” prints, or enter the admin token."),
    field("Token", token),
    hasToken() && complaint("That token was refused."),
    html("button", { class: "primary" }, "Open the console"),
  ];
  fill(main, html("form", { class: "gate", submit }, card("Sign in", [], ...content)));
  token.focus();
}

addEventListener("hashchange", open);
open();
