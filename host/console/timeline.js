// One request opened up: how it was routed, and what took its time.

import { html } from "./dom.js";
import { cacheMiss, costOf, count, duration, exactDollars, grounds, reason, tallies, tokens } from "./format.js";
import { badge, colorOf, facts, muted } from "./parts.js";

/** @param {PastRequest} request */
export function timeline(request) {
  const { error, usage, session } = request;
  const routing = facts([
    ["Request", html("code", {}, request.id)],
    ["Path", html("code", {}, `${request.method} ${request.path}`)],
    ["Sent by", request.keep_warm ? "keep_warm, to renew the prompt cache" : null],
    ["Team", request.team],
    ["Client", request.client],
    ["Session", session && html("a", { href: `#requests?${new URLSearchParams({ find: session })}` }, session)],
    ["Asked for", request.requested_model],
    ["Rule", request.rule ?? (request.target && "none matched")],
    ["Intent", request.intent],
    ["Target", request.target],
    ["Fell back because", request.fallback?.replaceAll("_", " ")],
    ["Cache", request.cache],
    ["Dropped", request.dropped.join(", ")],
    ["Finish reason", request.finish_reason],
    ["First token", duration(request.first_token_ms)],
    ["Tokens", tokens(usage)],
    ["Cached input", usage && count(usage.cached_input_tokens)],
    ["Cache writes", usage?.cache_write_tokens ? count(usage.cache_write_tokens) : null],
    ["Cost", costOf(usage, exactDollars)],
    ["Saved by the prompt cache", usage?.saved_usd ? exactDollars(usage.saved_usd) : null],
    ["Missed", usage?.missed_usd ? exactDollars(usage.missed_usd) : null],
    ["Provider's id", request.provider_request_id && html("code", {}, request.provider_request_id)],
    ["Trace", request.trace_id && html("code", {}, request.trace_id)],
  ]);
  const spans = within(request, null, 0);
  return html(
    "div",
    { class: "stack" },
    routing,
    spans.length > 0 && html("div", { class: "timeline" }, ...spans),
    error && html("p", { class: "notice bad" }, reason(error)),
  );
}

/** @type {(request: PastRequest, parent: string | null, depth: number) => HTMLElement[]} */
function within(request, parent, depth) {
  const spans = request.timeline.filter((span) => span.within === parent);
  return spans.flatMap((span) => [...line(span, request.duration_ms, depth), ...within(request, span.id, depth + 1)]);
}

/** @type {(span: Span, totalMs: number, depth: number) => HTMLElement[]} */
function line(span, totalMs, depth) {
  const share = (/** @type {number} */ part, /** @type {number} */ whole) => `${whole && (100 * part) / whole}%`;
  const bar = html("div", {
    "--start": share(span.start_ms, totalMs),
    "--share": share(span.duration_ms, totalMs),
    "--wait": share(span.first_token_ms ?? 0, span.duration_ms),
    "--color": span.error ? "var(--bad)" : colorOf(span.kind === "attempt" ? span.name : null),
  });
  const tone = span.error ? "bad" : ["ok", "changed"].includes(span.outcome) ? "good" : "muted";
  const figures = [duration(span.duration_ms), tokens(span.usage), costOf(span.usage, exactDollars)];
  const miss = span.cache_miss && cacheMiss(span.cache_miss);
  const cause = span.error?.cause && [span.error.cause, span.provider_request_id].filter(Boolean).join(" · ");
  const remark = span.grounds ? grounds(span.grounds) : (cause ?? miss ?? tallies(span.counts ?? {}));
  return [
    html("div", { class: "label", "--depth": depth }, muted(`${span.kind.replaceAll("_", " ")} `), span.name),
    html("div", { class: "track" }, bar),
    html("div", {}, badge(tone, span.outcome), " ", muted(figures.filter(Boolean).join(" · "))),
    ...(remark ? [html("div", { class: "remark muted" }, remark)] : []),
  ];
}
