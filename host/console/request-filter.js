// The controls of a search of the request log. The address may give their first values.

import { html } from "./dom.js";
import { field } from "./parts.js";

/**
 * @param {URLSearchParams} given
 * @param {() => unknown} search
 */
export function requestFilter(given, search) {
  /** @type {(name: string, settings?: import("./dom.js").Settings) => HTMLInputElement} */
  const input = (name, settings = {}) => html("input", { name, value: given.get(name) ?? "", input: search, ...settings });
  const hint = "Id, session, key, rule or model";
  const find = input("find", { type: "search", placeholder: hint, "aria-label": hint });
  const [key, team, model] = ["key", "team", "model"].map((name) => input(name, { placeholder: "any" }));
  const status = input("status", { placeholder: "any", inputmode: "numeric", pattern: "[1-9][0-9]{2}" });
  const [from, to] = ["from", "to"].map((name) => input(name, { type: "datetime-local" }));
  const troubled = html("input", { type: "checkbox", checked: given.get("troubled") === "true", change: search });

  /** The search as the API takes it. The times are in the reader's zone, and `to` takes in its whole minute. */
  function query() {
    const texts = [find, key, team, model, status].filter((it) => it.checkValidity()).map((it) => [it.name, it.value.trim()]);
    /** @type {(time: HTMLInputElement, plusMs: number) => string[]} */
    const moment = (time, plusMs) => [time.name, time.value && `${Math.max(new Date(time.value).getTime() + plusMs, 0)}`];
    const all = [...texts, moment(from, 0), moment(to, 59_999), ["troubled", troubled.checked ? "true" : ""]];
    return new URLSearchParams(all.filter(([, value]) => value));
  }

  const fields = Object.entries({ From: from, To: to, Key: key, Team: team, Model: model, Status: status });
  return {
    query,
    tools: [html("label", {}, troubled, " Only trouble"), find],
    fields: html("div", { class: "request-filter" }, ...fields.map(([label, control]) => field(label, control))),
  };
}
