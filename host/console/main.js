// Shows the view that the address names, and keeps it fresh.

import { NeedsToken, actAsPerson, keepToken, read } from "./api.js";
import { fill, html, update } from "./dom.js";
import { clock, duration, messageOf } from "./format.js";
import { account, gate } from "./gate.js";
import { isOut } from "./model-table.js";
import { assignColors, badge, muted } from "./parts.js";
import { health } from "./views/health.js";
import { intents } from "./views/intents.js";
import { keys } from "./views/keys.js";
import { ownPage } from "./views/me.js";
import { overview } from "./views/overview.js";
import { people } from "./views/people.js";
import { playground } from "./views/playground.js";
import { requests } from "./views/requests.js";
import { usage } from "./views/usage.js";

const REFRESH_MS = 2000;
/** A refresh that takes longer marks the page as stale until it ends. */
const ANSWER_DUE_MS = 3000;
/** @type {Map<string, (query: URLSearchParams) => View>} */
const VIEWS = new Map(Object.entries({ overview, requests, health, usage, keys, playground, intents }));

const [main, nav, pulse, signedIn, trouble] = ["main", "nav", "#pulse", "#account", "#trouble"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
/** Counts what has been shown, so that the refreshes of an earlier view can tell that they are over. */
let visits = 0;
let refreshedAt = 0;
/** Who is signed in, once the gateway has said. @type {Me | undefined} */
let me;

/** What the views depend on. @param {Me | undefined} one */
const roleOf = (one) => JSON.stringify([one?.admin, one?.oidc, one?.person?.id, one?.person?.teams]);

/** The views that this role has. The first is its home. */
function ownViews() {
  if (!me) return new Map();
  const { admin, oidc, person } = me;
  const views = new Map(admin ? VIEWS : []);
  if (admin && oidc) views.set("people", people);
  if (person) views.set("me", () => ownPage(person, () => me));
  return views.set("requests", requests).set("usage", usage);
}

async function open() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    keepToken(token);
    me = undefined;
    history.replaceState(null, "", "#overview");
  }
  const [asked, query] = location.hash.slice(1).split("?");
  const views = ownViews();
  const name = views.has(asked) ? asked : [...views.keys()][0];
  const links = [...views.keys()].map((view) =>
    html("a", { href: `#${view}`, "aria-current": view === name && "page" }, view[0].toUpperCase() + view.slice(1)),
  );
  fill(nav, ...links);
  fill(signedIn, ...(me?.person ? account(me.person, markStale) : []));
  actAsPerson(name === "me");
  /** @type {View} */
  const view = views.get(name)?.(new URLSearchParams(query)) ?? { parts: [], refresh() {} };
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
    // A person's teams and role can change at any time.
    if (!me || me.person) {
      const [before, latest] = [roleOf(me), await read("me")];
      if (!isOpen()) return;
      me = latest;
      if (roleOf(me) !== before) return void open();
    }
    /** Only an admin has one, and the views of other people use none. @type {Status} */
    const status = me?.admin ? await read("status") : undefined;
    if (!isOpen()) return;
    if (status) assignColors(status.models);
    await view.refresh(status);
    if (!isOpen()) return;
    update(pulse, status && muted(`v${status.version} · up ${duration(status.uptime_s * 1000)} `), status && summary(status));
    refreshedAt = Date.now();
    trouble.hidden = true;
  } catch (error) {
    if (!isOpen()) return;
    if (error instanceof NeedsToken) askToSignIn(error.signInUrl);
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

/** @param {string | undefined} signInUrl */
function askToSignIn(signInUrl) {
  visits++;
  me = undefined;
  trouble.hidden = true;
  for (const part of [nav, pulse, signedIn]) fill(part);
  fill(main, gate(signInUrl, open));
  main.querySelector(signInUrl ? "a" : "input")?.focus();
}

addEventListener("hashchange", open);
open();
