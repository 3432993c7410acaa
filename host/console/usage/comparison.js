// Two periods side by side: who and what made the bill change.

import { html } from "../dom.js";
import { cost, count, dollars, percent } from "../format.js";
import { card, empty, muted, table, warning } from "../parts.js";
import { changeOf, changesBy } from "./causes.js";
import { daysIn, describe, today } from "./periods.js";

/** @typedef {import("./causes.js").Change} Change */
/** @typedef {import("./causes.js").Sum} Sum */
/** @typedef {{ period: import("./periods.js").Period, lines: import("./causes.js").Line[] }} Side */

/** Anything smaller may be a rounding error. */
const NEGLIGIBLE_USD = 5e-7;
/** Of a long list, this many rises and this many falls are shown. */
const [RISES, FALLS] = [10, 5];
/**
 * Each cause, with its column's title, and its words for a rise and for a fall.
 * @type {[keyof Change["causes"], string, string, string][]}
 */
const CAUSES = [
  ["requests", "From requests", "More requests", "Fewer requests"],
  ["size", "From size", "Larger requests", "Smaller requests"],
  ["cache", "From the cache", "Lost cache hits", "More cache hits"],
  ["price", "From prices", "Dearer models or prices", "Cheaper models or prices"],
  ["unpriced", "Not comparable", "Models with unpriced calls", "Models with unpriced calls"],
];

const isSome = (/** @type {number} */ usd) => Math.abs(usd) >= NEGLIGIBLE_USD;
const signed = (/** @type {number} */ usd) => (isSome(usd) ? `${usd > 0 ? "+" : "−"}${dollars(Math.abs(usd))}` : "no change");
const toned = (/** @type {number} */ usd) => isSome(usd) && html("span", { class: usd > 0 ? "bad" : "good" }, signed(usd));
const spent = (/** @type {Sum} */ sum) => cost(sum.cost, sum.unpriced > 0);
const isUnknown = (/** @type {Sum} */ sum) => sum.unpriced > 0 && sum.cost === 0;

/** @type {(change: Change) => HTMLElement} */
function difference({ was, now, change }) {
  if (isUnknown(was) || isUnknown(now)) return muted("unknown");
  return html("span", {}, toned(change) || "no change", was.unpriced + now.unpriced > 0 && muted(" where priced"));
}

/** @type {(show: (sum: Sum) => string | false) => (change: Change) => string} */
const both = (show) => (change) => [change.was, change.now].map((sum) => show(sum) || "–").join(" → ");
const requests = both((sum) => count(sum.requests));
const size = both((sum) => sum.requests > 0 && count(Math.round((sum.input + sum.output) / (sum.requests + sum.renewals))));
const cached = both((sum) => sum.input > 0 && percent(sum.cached / sum.input));

/** @type {(earlier: Side, later: Side) => HTMLElement[]} */
export function comparison(earlier, later) {
  const periods = [muted(`${describe(later.period)}, against ${describe(earlier.period)}`)];
  if (earlier.lines.length + later.lines.length === 0) {
    return [card("What changed", periods, empty("No usage is recorded in either period."))];
  }
  const total = changeOf("", earlier.lines, later.lines);
  const [keys, teams, models] = /** @type {const} */ (["key", "team", "model"]).map((by) => changesBy(by, earlier.lines, later.lines));
  const tables = Object.entries({ key: keys, team: teams, model: models }).map(([by, changes]) =>
    card(`Change by ${by}`, [], ...changeTable(by, changes)),
  );
  return [card("What changed", periods, ...caveats(earlier, later, total), headline(total), causeBars(total, keys)), ...tables];
}

/** @type {(earlier: Side, later: Side, total: Change) => HTMLElement[]} */
function caveats(earlier, later, { was, now }) {
  const [one, other] = [later, earlier].map(({ period }) => daysIn(period));
  const notes = [
    one !== other && `The periods differ in length: ${count(other)} → ${count(one)} days.`,
    was.unpriced + now.unpriced > 0 && `Calls with no known price are left out: ${count(was.unpriced)} → ${count(now.unpriced)}.`,
  ];
  const shown = notes.flatMap((note) => (note ? [warning(note)] : []));
  return later.period.to >= today() ? [...shown, muted("Today is not over yet.")] : shown;
}

/** @param {Change} total */
function headline(total) {
  const { was, now, change } = total;
  const share = was.cost > 0 && isSome(change) && !isUnknown(now) && ` ${percent(Math.abs(change) / was.cost)} ${change > 0 ? "more" : "less"}`;
  return html("p", { class: "headline" }, html("strong", {}, `${spent(was)} → ${spent(now)}`), difference(total), share && muted(share));
}

/** @type {(total: Change, keys: Change[]) => HTMLElement} */
function causeBars(total, keys) {
  const present = CAUSES.filter(([cause]) => isSome(total.causes[cause]));
  const largest = Math.max(...present.map(([cause]) => Math.abs(total.causes[cause])));
  const lines = present.map(([cause, , rise, fall]) => {
    const usd = total.causes[cause];
    const bar = html("span", { class: `bar ${usd > 0 ? "bad" : "good"}`, "--share": `${(100 * Math.abs(usd)) / largest}%` });
    const top = keys.reduce((most, it) => ((it.causes[cause] - most.causes[cause]) * usd > 0 ? it : most));
    const detail = keys.length > 1 ? `Top key: ${top.name} (${signed(top.causes[cause])})` : "";
    return html("li", {}, html("span", {}, usd > 0 ? rise : fall), toned(usd), bar, muted(detail));
  });
  return html("ul", { class: "causes" }, ...lines);
}

/** @type {(by: string, changes: Change[]) => HTMLElement[]} */
function changeTable(by, changes) {
  const isShown = (/** @type {Change} */ _, /** @type {number} */ at) => at < RISES || at >= changes.length - FALLS;
  const [shown, others] = [changes.filter(isShown), changes.filter((it, at) => !isShown(it, at))];
  const causes = CAUSES.filter(([cause]) => cause !== "unpriced" || shown.some((it) => isSome(it.causes.unpriced)));
  /** @typedef {import("../parts.js").Column<Change>} Column */
  /** @type {Column[]} */
  const columns = [
    [by[0].toUpperCase() + by.slice(1), (it) => html("span", { title: it.name }, it.name)],
    ["Change", difference, "number"],
    ["Cost", both(spent), "number"],
    ...causes.map(([cause, title]) => /** @type {Column} */ ([title, (it) => toned(it.causes[cause]), "number"])),
    ["Requests", requests, "number"],
    ["Tokens each", size, "number"],
    ["Cached", cached, "number"],
  ];
  const rest = signed(others.reduce((all, it) => all + it.change, 0));
  const isPartial = others.some(({ was, now }) => was.unpriced + now.unpriced > 0);
  const note = `${count(others.length)} more, ranked between these: ${rest}${isPartial ? " where priced" : ""}.`;
  return [table(shown, columns, ""), ...(others.length > 0 ? [muted(note)] : [])];
}
