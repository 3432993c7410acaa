// Budgets, the ledger's sums, and how they compare with another period's.

import { fill, html, update } from "../dom.js";
import { dollars } from "../format.js";
import { badge, card, complaint, ledgerNotice, meter, table, warning } from "../parts.js";
import { comparison } from "../usage/comparison.js";
import { controls } from "../usage/controls.js";
import { ask, report } from "../usage/report.js";

/** Summing a large ledger is too much work for every refresh. */
const LEDGER_REFRESH_MS = 10_000;
const NEARLY_SPENT = 0.8;

/** @type {(query: URLSearchParams) => View} */
export function usage(query) {
  const [budgets, results] = [html("div", { class: "stack budgets" }), html("div", { class: "stack reports" })];
  const budgetCard = card("Budgets", [], budgets);
  const form = controls(query, () => (load = lay())());
  let load = lay();
  let readAt = -Infinity;

  /**
   * Lays out what the form asks for, and returns how to load it. Each layout has elements of its
   * own, so a late answer to an earlier one is never shown.
   */
  function lay() {
    const choice = form.choice();
    const reports = choice.reports.map((by) => report(by, choice));
    const [gap, compared] = [html("div", { hidden: true }), html("div", { class: "stack", hidden: !choice.earlier })];
    fill(results, gap, compared, ...reports.map((it) => it.element));
    return async () => {
      readAt = Infinity;
      const replies = await Promise.all([compare(choice, compared), ...reports.map((it) => it.load())]);
      const missing = replies.map((reply) => reply?.headers.get("x-agentrouter-incomplete")).find(Boolean);
      update(gap, missing && warning(missing));
      gap.hidden = !missing;
      readAt = performance.now();
    };
  }

  /** @param {Status} [status] A person who is no admin has none. */
  async function refresh(status) {
    budgetCard.hidden = !status;
    if (status) update(budgets, ledgerNotice(status.ledger), !status.ledger.budgets_refused && budgetTable(status.keys));
    // A long report must not make the page look stale, so nothing waits for it.
    if (performance.now() - readAt >= LEDGER_REFRESH_MS) load();
  }

  return { parts: [budgetCard, form.element, results], refresh };
}

/** @type {(choice: import("../usage/controls.js").Choice, place: HTMLElement) => Promise<Response | undefined>} */
async function compare({ period, earlier, filters }, place) {
  if (!earlier) return;
  try {
    const replies = await Promise.all([earlier, period].map((it) => ask(["key", "team", "model"], it, filters)));
    const [was, now] = await Promise.all(replies.map((reply) => reply.json()));
    update(place, ...comparison({ period: earlier, lines: was }, { period, lines: now }));
    return replies[0];
  } catch (error) {
    update(place, complaint(error));
  }
}

/** @param {Status["keys"]} keys */
function budgetTable(keys) {
  const budgets = keys.flatMap(({ name, budget }) => (budget ? [{ name, ...budget }] : []));
  return table(
    budgets,
    [
      ["Key", (budget) => budget.name],
      ["Period", (budget) => (budget.period === "day" ? "today" : "this month")],
      [
        "Spent",
        ({ spent_usd, usd }) => {
          const tone = spent_usd >= usd ? "bad" : spent_usd >= usd * NEARLY_SPENT ? "warn" : "good";
          return html("span", {}, meter(spent_usd / usd, `var(--${tone})`), dollars(spent_usd));
        },
      ],
      ["Budget", (budget) => dollars(budget.usd), "number"],
      ["Left", ({ spent_usd, usd }) => (spent_usd < usd ? dollars(usd - spent_usd) : badge("bad", "spent")), "number"],
    ],
    "No key has a budget.",
  );
}
