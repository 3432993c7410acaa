// A person's own page: what they have spent, their keys, and their client's settings.

import { call } from "../api.js";
import { clientSettings } from "../client-settings.js";
import { html, update } from "../dom.js";
import { cost, count, dollars, moment } from "../format.js";
import { card, complaint, meter, muted, table, warning } from "../parts.js";
import { ownKeys } from "./keys.js";

/** Summing a large ledger is too much work for every refresh. */
const LEDGER_REFRESH_MS = 3000;
const NEARLY_SPENT = 0.8;

/**
 * @param {Person} person
 * @param {() => Me | undefined} latest
 * @returns {View}
 */
export function ownPage(person, latest) {
  const notices = html("div", { class: "stack", hidden: true });
  const figures = html("div", { class: "figures own" });
  const [byKey, byModel] = [html("div"), html("div")];
  const keys = ownKeys({ teams: person.teams });
  /** @type {UsageRow[] | undefined} */
  let days;
  /** Why the ledger lacks some spending, if it does. @type {string | null} */
  let incomplete = null;
  let readAt = -Infinity;

  async function readSpending() {
    const from = `${today().slice(0, 8)}01`;
    try {
      const replies = await Promise.all(["day", "key", "model"].map((by) => call("GET", `usage?by=${by}&from=${from}`)));
      const reports = await Promise.all(replies.map((reply) => reply.json()));
      incomplete = replies[0].headers.get("x-agentrouter-incomplete");
      days = reports[0];
      update(byKey, spendingTable("Key", reports[1]));
      update(byModel, spendingTable("Model", reports[2]));
    } catch (error) {
      days = undefined;
      for (const place of [byKey, byModel]) update(place, complaint(error));
    }
    readAt = performance.now();
  }

  async function refresh() {
    await Promise.all([keys.refresh(), performance.now() - readAt >= LEDGER_REFRESH_MS && readSpending()]);
    const { person: now, budgets = [] } = latest() ?? {};
    const words = [...noticesFor(now ?? person), ...(incomplete ? [incomplete] : [])];
    update(notices, ...words.map(warning));
    notices.hidden = words.length === 0;
    const ofToday = days?.filter((day) => day.name === today());
    update(figures, spent("Today", ofToday), spent("This month", days), ...budgets.map(teamBudget));
  }

  const sums = html(
    "div",
    { class: "columns" },
    card("Spending by key", [muted("This month")], byKey),
    card("Spending by model", [muted("This month")], byModel),
  );
  const hasTeam = person.teams.length > 0;
  return { parts: [notices, figures, ...(hasTeam ? [keys.element, sums, clientSettings(person.teams)] : [sums])], refresh };
}

/** The ledger's days are UTC's. */
const today = () => new Date().toISOString().slice(0, 10);

/** @param {Person} person */
function noticesFor({ teams, groups, sign_in_by }) {
  const known = groups.length > 0 ? `Your groups are ${groups.join(", ")}.` : "Your sign-in names no groups.";
  if (teams.length === 0) return [`You are in none of this gateway’s teams, so you cannot make a key. ${known} An admin can help.`];
  return sign_in_by === null ? [] : [`Sign in again before ${moment(sign_in_by)}, or your keys will be revoked.`];
}

/** @type {(title: string, value: string, ...details: (Node | string)[]) => HTMLElement} */
const figure = (title, value, ...details) =>
  html("section", { class: "card", "aria-label": title }, html("h3", {}, title), html("strong", {}, value), html("span", { class: "muted" }, ...details));

/** @type {(title: string, rows: UsageRow[] | undefined) => HTMLElement} */
function spent(title, rows) {
  if (!rows) return figure(title, "unknown");
  const sum = (/** @type {(row: UsageRow) => number} */ part) => rows.reduce((total, row) => total + part(row), 0);
  const requests = sum((row) => row.requests);
  const usd = cost(sum((row) => row.cost_usd ?? 0), sum((row) => row.unpriced_requests) > 0);
  return figure(title, usd, `${count(requests)} ${requests === 1 ? "request" : "requests"}`);
}

/** @param {NonNullable<Me["budgets"]>[number]} budget */
function teamBudget({ team, period, usd, spent_usd }) {
  const tone = spent_usd >= usd ? "bad" : spent_usd >= usd * NEARLY_SPENT ? "warn" : "good";
  const whole = `of ${dollars(usd)} ${period === "day" ? "today" : "this month"}`;
  return figure(`Left for ${team}`, dollars(Math.max(usd - spent_usd, 0)), meter(1 - spent_usd / usd, `var(--${tone})`), whole);
}

/** @type {(title: string, rows: UsageRow[]) => HTMLElement} */
const spendingTable = (title, rows) =>
  table(
    rows.toSorted((a, b) => (b.cost_usd ?? 0) - (a.cost_usd ?? 0)),
    [
      [title, (row) => row.name],
      ["Cost", (row) => cost(row.cost_usd, row.unpriced_requests > 0), "number"],
      ["Requests", (row) => count(row.requests), "number"],
      ["Tokens", (row) => `${count(row.input_tokens)} → ${count(row.output_tokens)}`, "number"],
    ],
    "You have spent nothing this month.",
  );
