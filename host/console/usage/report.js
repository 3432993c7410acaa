// One table of the ledger's sums, which can be downloaded.

import { call } from "../api.js";
import { fill, html, update } from "../dom.js";
import { cost, count } from "../format.js";
import { button, card, colorOf, complaint, meter, muted, table } from "../parts.js";
import { describe } from "./periods.js";

/** @typedef {import("./controls.js").Choice} Choice */
/** @typedef {UsageRow & Partial<Record<"key" | "team" | "model" | "day" | "month", string>>} Row */

const PAGE_ROWS = 50;
const TIMEOUT_MS = 60_000;

/** @type {(by: string[], period: Choice["period"], filters: Choice["filters"], format?: string) => Promise<Response>} */
export function ask(by, period, filters, format = "json") {
  const given = Object.entries({ by: by.join(","), ...period, ...filters, format }).filter(([, value]) => value);
  return call("GET", `usage?${new URLSearchParams(given)}`, undefined, AbortSignal.timeout(TIMEOUT_MS));
}

/** @type {(by: string[], choice: Choice) => { element: HTMLElement, load: () => Promise<Response | undefined> }} */
export function report(by, { period, filters }) {
  const [content, problem] = [html("div", {}, muted("Loading…")), html("div", { hidden: true })];
  /** @type {Row[]} */
  let rows = [];
  let limit = PAGE_ROWS;
  const more = button("Show more", () => show(limit + 10 * PAGE_ROWS), { class: "more", hidden: true });

  /** @param {number} most */
  function show(most) {
    limit = most;
    const isNarrowed = Object.values({ ...period, ...filters }).some(Boolean);
    update(content, usageTable(by, rows, limit, isNarrowed ? "No usage matches." : "No usage is recorded yet."));
    more.hidden = rows.length <= limit;
    more.textContent = `Show more of the ${count(rows.length)} rows`;
  }

  async function load() {
    try {
      const reply = await ask(by, period, filters);
      rows = await reply.json();
      show(limit);
      return reply;
    } catch (error) {
      update(content, complaint(error));
      more.hidden = true;
    }
  }

  async function download() {
    problem.hidden = true;
    try {
      // The gateway writes the file, and keeps names from being run as formulas. Without the byte
      // order mark, Excel would not read them as UTF-8.
      const file = new Blob(["\ufeff", await (await ask(by, period, filters, "csv")).blob()], { type: "text/csv" });
      const name = ["usage", "by", ...by, period.from, period.to].filter(Boolean).join("-");
      const link = html("a", { href: URL.createObjectURL(file), download: `${name}.csv` });
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), TIMEOUT_MS);
    } catch (error) {
      fill(problem, complaint(error));
      problem.hidden = false;
    }
  }

  const tools = [muted(describe(period)), button("Download CSV", download)];
  return { element: card(`Usage by ${by.join(", ")}`, tools, problem, content, more), load };
}

/** @type {(by: string[], rows: Row[], limit: number, whenEmpty: string) => HTMLElement} */
function usageTable(by, rows, limit, whenEmpty) {
  /** @type {(row: Row, field: string) => string} */
  const nameIn = (row, field) => (!by.includes(field) ? "" : by.length === 1 ? row.name : String(row[/** @type {keyof Row} */ (field)]));
  const priced = (/** @type {Row} */ row) => row.cost_usd ?? 0;
  const when = (/** @type {Row} */ row) => nameIn(row, "day") || nameIn(row, "month");
  const highest = rows.reduce((most, row) => Math.max(most, priced(row)), 0);
  const color = (/** @type {Row} */ row) => (by.includes("model") ? colorOf(nameIn(row, "model")) : "var(--accent)");
  /** @type {import("../parts.js").Column<Row>[]} */
  const names = by.map((field) => [
    field[0].toUpperCase() + field.slice(1),
    (row) => html("span", { title: nameIn(row, field) }, nameIn(row, field)),
  ]);
  /** @type {(usd: number | null, row: Row) => string} */
  const part = (usd, row) => cost(usd, row.cost_usd === 0 && row.unpriced_requests > 0);
  return table(
    rows.toSorted((a, b) => when(b).localeCompare(when(a)) || priced(b) - priced(a)).slice(0, limit),
    [
      ...names,
      ["Cost", (row) => html("span", {}, meter(priced(row) / highest, color(row)), cost(row.cost_usd, row.unpriced_requests > 0))],
      ["Saved", (row) => part(row.saved_usd, row), "number"],
      ["Missed", (row) => part(row.missed_usd, row), "number"],
      ["Keeping warm", (row) => part(row.keep_warm_usd, row), "number"],
      ["Requests", (row) => count(row.requests), "number"],
      ["Estimated", (row) => count(row.estimated_requests), "number"],
      ["Input tokens", (row) => count(row.input_tokens), "number"],
      ["Cached", (row) => count(row.cached_input_tokens), "number"],
      ["Cache writes", (row) => count(row.cache_write_tokens), "number"],
      ["Output tokens", (row) => count(row.output_tokens), "number"],
    ],
    whenEmpty,
  );
}
