// The pieces that views are made of.

import { html } from "./dom.js";
import { count, messageOf } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * A title, what a row shows under it, and the cells' class.
 * @template Row
 * @typedef {[string, (row: Row) => Child, ("number" | "prose")?]} Column
 */

const SERIES_COLORS = 8;
/** @type {string[]} */
let modelNames = [];

/**
 * Gives each model the same colour in every view.
 * @param {Model[]} models
 */
export function assignColors(models) {
  modelNames = models.map((model) => model.name);
}

/** @param {string | null} model */
export function colorOf(model) {
  const position = modelNames.indexOf(model ?? "");
  return position < 0 ? "var(--muted)" : `var(--series-${position % SERIES_COLORS})`;
}

/** @type {(name: string, color?: string) => HTMLElement} */
export const named = (name, color = colorOf(name)) => html("span", { class: "named", "--color": color }, name || "no model");

/** @type {(tone: string, text: string) => HTMLElement} */
export const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text.replaceAll("_", " "));

/** @param {string} text */
export const muted = (text) => html("span", { class: "muted" }, text);

/** @param {string} text */
export const empty = (text) => html("p", { class: "empty" }, text);

/** @param {unknown} error */
export const complaint = (error) => html("p", { class: "notice bad", role: "alert" }, messageOf(error));

/** @param {string} text */
export const warning = (text) => html("p", { class: "notice warn" }, text);

/**
 * A button that acts once. It is disabled while it acts, and it ignores the second click of a
 * double click, which may land on a button that has taken the first one's place.
 * @param {string} label
 * @param {() => unknown} action
 * @param {import("./dom.js").Settings} [settings]
 */
export function button(label, action, settings = {}) {
  const click = async (/** @type {MouseEvent} */ event) => {
    if (event.detail > 1) return;
    element.disabled = true;
    try {
      await action();
    } finally {
      element.disabled = false;
    }
  };
  const element = html("button", { ...settings, click }, label);
  return element;
}

/** @param {Status["ledger"]} ledger */
export function ledgerNotice({ ok, error, budgets_refused }) {
  const effect = budgets_refused ? "Spending is unknown, so keys with a budget are refused." : "The ledger is failing.";
  return !ok && complaint(`${effect} ${error ?? ""}`);
}

/** @param {Status["request_log"]} log */
export function requestLogNotice({ ok, error, lost_records, lost_captures }) {
  const lost = lost_records + lost_captures > 0 ? `${count(lost_records)} records and ${count(lost_captures)} captures` : "";
  const losses = lost && `Since the gateway started, the request log has lost ${lost}.`;
  return ok ? losses && warning(losses) : complaint(`The request log is failing: ${error}. ${losses}`);
}

/** @type {(share: number, color: string) => HTMLElement} */
export const meter = (share, color) =>
  html("span", { class: "meter", "--share": `${Math.min(share || 0, 1) * 100}%`, "--color": color });

/** @type {(title: string, tools: Child[], ...content: Child[]) => HTMLElement} */
export const card = (title, tools, ...content) =>
  html("section", { class: "card", "aria-label": title }, html("div", { class: "row" }, html("h2", {}, title), ...tools), ...content);

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export function field(label, control) {
  control.ariaLabel = label;
  return html("label", { class: "field" }, label, control);
}

/** @param {string[]} values */
export const options = (values) => values.map((value) => html("option", { value }, value));

/**
 * Leaves out those with no value.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return html("dl", {}, ...given.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {string} whenEmpty
 * @param {(line: HTMLElement, row: Row) => void} [decorate]
 */
export function table(rows, columns, whenEmpty, decorate) {
  if (rows.length === 0) return empty(whenEmpty);
  const titles = columns.map(([title, , kind]) => html("th", { class: kind ?? false }, title));
  const lines = rows.map((row) => {
    const cells = columns.map(([, show, kind]) => html("td", { class: kind ?? false }, show(row) || muted("–")));
    const line = html("tr", {}, ...cells);
    decorate?.(line, row);
    return line;
  });
  const head = html("thead", {}, html("tr", {}, ...titles));
  return html("div", { class: "scroll" }, html("table", {}, head, html("tbody", {}, ...lines)));
}
