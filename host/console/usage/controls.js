// The form that says what the Usage page shows. The address keeps it, so a report can be linked to.

import { html } from "../dom.js";
import { card, field, options } from "../parts.js";
import { PRESETS, before, isDay, today } from "./periods.js";

/** @typedef {import("./periods.js").Period} Period */
/**
 * Each of `reports` is the groupings of one table. `earlier` is set if periods are compared.
 * @typedef {{ period: Period, earlier?: Period, filters: Record<string, string>, reports: string[][] }} Choice
 */

const GROUPINGS = ["key", "team", "model", "day", "month"];
const CUSTOM = "Custom";
const [NOTHING, PREVIOUS] = ["Nothing", "The period before"];

/** @type {(label: string, checked: boolean) => [HTMLInputElement, HTMLElement]} */
function checkbox(label, checked) {
  const box = html("input", { type: "checkbox", checked });
  return [box, html("label", { class: "tick" }, box, label)];
}

/** @type {(query: URLSearchParams, changed: () => void) => { element: HTMLElement, choice: () => Choice }} */
export function controls(query, changed) {
  const given = (/** @type {string} */ name) => query.get(name) ?? "";
  const [from, to, earlierFrom, earlierTo] = ["from", "to", "earlier_from", "earlier_to"].map((name) =>
    html("input", { type: "date", value: given(name), max: "9999-12-31" }),
  );
  const [key, team] = ["key", "team"].map((name) => html("input", { value: given(name), placeholder: "All" }));
  const preset = html("select", {}, ...options([...PRESETS.keys(), CUSTOM]));
  const compare = html("select", {}, ...options([NOTHING, PREVIOUS, CUSTOM]));
  const grouped = (query.get("by") ?? "key,model,day").split(",");
  const boxes = GROUPINGS.map((by) => checkbox(by, grouped.includes(by)));
  const [combined, combinedLabel] = checkbox("in one table", query.has("combined"));
  const earlierFields = [field("Compared from", earlierFrom), field("Compared to", earlierTo)];
  const problem = html("p", { class: "notice warn", role: "alert", hidden: true });
  preset.value = from.value || to.value ? CUSTOM : "All time";
  compare.value = earlierFrom.value && earlierTo.value ? CUSTOM : NOTHING;
  /** @type {Choice} */
  let choice = { period: { from: "", to: "" }, filters: {}, reports: [] };

  /** Fills in the dates that follow from the menus. */
  function complete() {
    if (compare.value !== NOTHING && preset.value === "All time") preset.value = "This month";
    const period = PRESETS.get(preset.value)?.();
    if (period) [from.value, to.value] = [period.from, period.to];
    const end = to.value || today();
    const isDue = compare.value === PREVIOUS || (compare.value === CUSTOM && !earlierFrom.value && !earlierTo.value);
    if (isDue && isDay(from.value) && isDay(end) && from.value <= end) {
      const earlier = before({ from: from.value, to: end });
      [earlierFrom.value, earlierTo.value] = [earlier.from, earlier.to];
    }
    for (const it of earlierFields) it.hidden = compare.value === NOTHING;
  }

  /** Takes the form as the choice, unless it is incomplete. */
  function adopt() {
    complete();
    const isCompared = compare.value !== NOTHING;
    const period = { from: from.value, to: to.value || (isCompared ? today() : "") };
    const earlier = isCompared ? { from: earlierFrom.value, to: earlierTo.value } : undefined;
    const periods = earlier ? [period, earlier] : [period];
    const isOpen = isCompared && !periods.every((it) => isDay(it.from) && isDay(it.to));
    const isReversed = periods.some((it) => it.to && it.from > it.to);
    problem.textContent = isOpen ? "Give both periods a first and a last day." : isReversed ? "A period ends before it begins." : "";
    problem.hidden = !problem.textContent;
    if (!problem.hidden) return;
    const by = GROUPINGS.filter((_, at) => boxes[at][0].checked);
    const filters = { key: key.value, team: team.value };
    choice = { period, earlier, filters, reports: combined.checked && by.length > 0 ? [by] : by.map((one) => [one]) };
  }

  /** @param {Event} event */
  function change({ target }) {
    if (target === from || target === to) preset.value = CUSTOM;
    if (target === earlierFrom || target === earlierTo) compare.value = CUSTOM;
    if (target === preset && preset.value === "All time") compare.value = NOTHING;
    adopt();
    if (!problem.hidden) return;
    const { period, earlier, filters, reports } = choice;
    const kept = { ...period, earlier_from: earlier?.from, earlier_to: earlier?.to, ...filters, combined: combined.checked && "1" };
    const pairs = Object.entries(kept).flatMap(([name, value]) => (value ? [[name, value]] : []));
    history.replaceState(null, "", `#usage?${new URLSearchParams([...pairs, ["by", reports.flat().join(",")]])}`);
    changed();
  }

  adopt();
  const element = card(
    "Report",
    [html("span", { class: "muted" }, "Days are in UTC")],
    html("div", { class: "controls" }, field("Period", preset), field("From", from), field("To", to), field("Key", key), field("Team", team)),
    html("div", { class: "controls" }, field("Compare with", compare), ...earlierFields),
    html("div", { class: "row", role: "group", "aria-label": "Group by" }, html("h3", {}, "Group by"), ...boxes.map((it) => it[1]), combinedLabel),
    problem,
  );
  element.addEventListener("change", change);
  return { element, choice: () => choice };
}
