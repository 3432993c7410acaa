// One request opened up: how it was routed, and what took its time.

import { html } from "./dom.js";
import { dollars, duration, grounds, tokens } from "./format.js";
import { badge, colorOf, facts, muted } from "./parts.js";

/** @param {PastRequest} request */
export function timeline(request) {
  const routing = facts([
    ["Request", html("code", {}, request.id)],
    ["Path", html("code", {}, `${request.method} ${request.path}`)],
    ["Rule", request.rule ?? (request.target && "none matched")],
    ["Intent", request.intent],
    ["Target", request.target],
    ["Fell back because", request.fallback?.replaceAll("_", " ")],
    ["Cache", request.cache],
    ["First token", duration(request.first_token_ms)],
    ["Trace", request.trace_id && html("code", {}, request.trace_id)],
  ]);
  const { error } = request;
  const failure = error && [error.code ?? error.kind, error.cause].filter(Boolean).join(": ");
  const legs = within(request, null, 0);
  return html(
    "div",
    { class: "stack" },
    routing,
    legs.length > 0 && html("div", { class: "timeline" }, ...legs),
    failure && html("p", { class: "notice bad" }, failure),
  );
}

/** @type {(request: PastRequest, parent: string | null, depth: number) => HTMLElement[]} */
function within(request, parent, depth) {
  const legs = request.timeline.filter((leg) => leg.within === parent);
  return legs.flatMap((leg) => [...line(leg, request.duration_ms, depth), ...within(request, leg.id, depth + 1)]);
}

/** @type {(leg: Leg, totalMs: number, depth: number) => HTMLElement[]} */
function line(leg, totalMs, depth) {
  const share = (/** @type {number} */ part, /** @type {number} */ whole) => `${whole && (100 * part) / whole}%`;
  const bar = html("div", {
    "--start": share(leg.start_ms, totalMs),
    "--share": share(leg.duration_ms, totalMs),
    "--wait": share(leg.first_token_ms ?? 0, leg.duration_ms),
    "--color": leg.error ? "var(--bad)" : colorOf(leg.kind === "attempt" ? leg.name : null),
  });
  const tone = leg.error ? "bad" : leg.outcome === "ok" ? "good" : "muted";
  const figures = [duration(leg.duration_ms), tokens(leg.usage), leg.usage?.cost_usd && dollars(leg.usage.cost_usd)];
  const remark = leg.grounds ? grounds(leg.grounds) : leg.error?.cause;
  return [
    html("div", { class: "label", "--depth": depth }, muted(`${leg.kind.replaceAll("_", " ")} `), leg.name),
    html("div", { class: "track" }, bar),
    html("div", {}, badge(tone, leg.outcome), " ", muted(figures.filter(Boolean).join(" · "))),
    ...(remark ? [html("div", { class: "remark muted" }, remark)] : []),
  ];
}
