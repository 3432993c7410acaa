// The form for the settings of a key or a team.

import { html } from "./dom.js";
import { field, options } from "./parts.js";

/**
 * A key or a team, as the API lists it. The spending is missing while it is not known.
 * @typedef {object} Entry
 * @property {string} name
 * @property {"config" | "database"} source
 * @property {string} state
 * @property {string[] | null} models
 * @property {number | null} requests_per_minute
 * @property {number | null} burst
 * @property {number | null} tokens_per_minute
 * @property {number | null} max_concurrent
 * @property {{ usd: number, period: string, alert_url: string | null } | null} budget
 * @property {boolean | null} capture
 * @property {string | null} [team]
 * @property {string | null} [expires]
 * @property {string | null} [owner_name]
 * @property {string} [period]
 * @property {number | null} [cost_usd]
 * @property {boolean} [unpriced]
 */
/** @typedef {HTMLInputElement | HTMLSelectElement} Control */

/** @type {["requests_per_minute" | "burst" | "tokens_per_minute" | "max_concurrent", string][]} */
const LIMITS = [
  ["requests_per_minute", "Requests per minute"],
  ["burst", "Burst"],
  ["tokens_per_minute", "Tokens per minute"],
  ["max_concurrent", "Requests at once"],
];
const DAY_MS = 86_400_000;
const PERSONS_DEFAULT_DAYS = 90;

/** @type {(value: string | number | null | undefined, settings?: import("./dom.js").Settings) => HTMLInputElement} */
const input = (value, settings = {}) => html("input", { value: value ?? "", autocomplete: "off", ...settings });

/** @type {(value: string, choices: HTMLOptionElement[]) => HTMLSelectElement} */
function select(value, choices) {
  const element = html("select", {}, ...choices);
  element.value = value;
  return element;
}

/** @type {(value: string, text: string) => HTMLOptionElement} */
const option = (value, text) => html("option", { value }, text);

/** @param {string} text */
function listOf(text) {
  const names = text.split(",").map((name) => name.trim());
  return names.filter(Boolean);
}

/**
 * `read` gives a new entry, or for an existing one a patch with only what the reader has changed.
 * @param {{ teams?: string[], isPerson?: boolean, entry?: Entry }} given `teams` makes it a key's form.
 */
export function entryForm({ teams, isPerson = false, entry }) {
  /** @type {{ path: string[], control: Control, initial: string, parse: (text: string) => unknown }[]} */
  const settings = [];
  /** @type {(label: string, path: string, control: Control, parse?: (text: string) => unknown) => HTMLElement} */
  const setting = (label, path, control, parse = String) => {
    settings.push({ path: path.split("."), control, initial: control.value, parse });
    return field(label, control);
  };
  const usd = input(entry?.budget?.usd, { type: "number", min: 0, step: "any", placeholder: "none" });
  const alertUrl = input(entry?.budget?.alert_url, { placeholder: "none" });
  const limits = LIMITS.map(([name, label]) =>
    setting(label, name, input(entry?.[name], { type: "number", min: 1, placeholder: "no limit" }), Number),
  );
  const capture = select(String(entry?.capture ?? ""), [option("", "by default"), option("true", "yes"), option("false", "no")]);
  const wide = (/** @type {HTMLElement} */ element) => html("div", { class: "wide" }, element);
  const fields = [
    !entry && wide(setting("Name", "name", input("", { required: true, maxlength: 128 }))),
    ...(teams ? keyFields(teams) : []),
    setting("Budget in US dollars", "budget.usd", usd, Number),
    setting("For each", "budget.period", select(entry?.budget?.period ?? "month", options(["month", "day"]))),
    wide(setting("Models, with commas between", "models", input(entry?.models?.join(", "), { placeholder: "all" }), listOf)),
    ...(isPerson ? [] : limits),
    !isPerson && setting("Alert URL", "budget.alert_url", alertUrl),
    !isPerson && setting("Keep prompts and replies", "capture", capture, (text) => text === "true"),
  ];

  /** @param {string[]} teams */
  function keyFields(teams) {
    const names = options([...new Set([...teams, ...(entry?.team ? [entry.team] : [])])]);
    const team = isPerson ? select(teams[0], names) : select(entry?.team ?? "", [option("", "none"), ...names]);
    const soon = new Date(Date.now() + PERSONS_DEFAULT_DAYS * DAY_MS).toISOString().slice(0, 10);
    const expires = entry?.expires ?? (isPerson ? soon : "");
    // A date field cannot hold a time.
    const lastDay = input(expires, { type: expires.includes("T") ? "text" : "date", required: isPerson });
    return [setting("Team", "team", team), setting("Last day, in UTC", "expires", lastDay)];
  }

  function read() {
    /** @type {Record<string, any>} */
    const patch = {};
    const hasBudget = usd.value !== "";
    if (!hasBudget && !entry?.budget && alertUrl.value.trim()) throw new Error("An alert URL needs a budget.");
    for (const { path, control, initial, parse } of settings) {
      if (entry && control.value === initial) continue;
      const value = control.value.trim() ? parse(control.value.trim()) : null;
      if (path.length === 1) patch[path[0]] = value;
      else patch.budget = hasBudget ? { ...patch.budget, [path[1]]: value } : null;
    }
    return patch;
  }

  return { element: html("div", { class: "settings" }, ...fields), read };
}
