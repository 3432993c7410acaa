//! A record of the request log, as the admin API shows it.

use serde_json::{Value, json};

use crate::store::request_log::{Record, Span, SpanKind, Spend};
use crate::store::to_usd;

/// None if the record is damaged.
pub fn describe(record: &Record) -> Option<Value> {
    let (head, detail) = record.read()?;
    let attempts = || {
        detail.spans.iter().filter_map(|span| match &span.kind {
            SpanKind::Attempt(attempt) => Some((span, attempt)),
            _ => None,
        })
    };
    let spends: Vec<Spend> = attempts().filter_map(|(_, attempt)| attempt.spend).collect();
    let first_token = attempts().rev().find_map(|(span, it)| Some(span.start + it.first_token?));
    // A summary or `intent.llm` is within an internal call, and says nothing of the reply.
    let is_internal =
        |id| detail.spans.iter().any(|it| it.id == id && matches!(it.kind, SpanKind::InternalCall));
    let last = attempts().rfind(|(span, _)| !span.parent.is_some_and(is_internal)).map(|it| it.1);
    let mut intents = detail.spans.iter().filter(|it| matches!(it.kind, SpanKind::Intent(_)));
    // A parent ends after its children, so reversing puts it first among those that began together.
    let mut spans: Vec<&Span> = detail.spans.iter().rev().collect();
    spans.sort_by_key(|span| span.start);
    Some(json!({
        "id": head.id,
        "time": head.began / 1000,
        "method": detail.method,
        "path": detail.path,
        "status": head.status,
        "duration_ms": milliseconds(head.ended - head.began),
        "first_token_ms": first_token.map(milliseconds),
        "key": head.key,
        "team": head.team,
        "owner": head.owner,
        "session": head.session,
        "client": detail.client,
        "requested_model": detail.requested_model,
        "rule": head.rule,
        "intent": intents.find_map(|span| span.name.as_deref()),
        "target": head.target,
        "model": head.model,
        "fallback": detail.fallback,
        "cache": detail.cache,
        "keep_warm": detail.is_renewal,
        "finish_reason": last.and_then(|attempt| attempt.finish_reason.as_deref()),
        "provider_request_id": last.and_then(|attempt| attempt.provider_request_id.as_deref()),
        "dropped": detail.dropped,
        "usage": describe_spending(&spends),
        "error": detail.failure,
        "trace_id": detail.trace_id.map(|id| format!("{id:032x}")),
        "captured": detail.is_captured,
        "timeline": spans.into_iter().map(describe_span).collect::<Value>(),
    }))
}

fn milliseconds(micros: i64) -> f64 {
    micros as f64 / 1e3
}

fn describe_span(span: &Span) -> Value {
    let parse = |json: &str| serde_json::from_str::<Value>(json).ok();
    let mut described = match &span.kind {
        SpanKind::Attempt(attempt) => json!({
            "kind": "attempt",
            "first_token_ms": attempt.first_token.map(milliseconds),
            "finish_reason": attempt.finish_reason,
            "provider_request_id": attempt.provider_request_id,
            "usage": describe_spending(attempt.spend.as_slice()),
            "cache_miss": attempt.miss.as_deref().and_then(parse),
        }),
        SpanKind::Intent(grounds) => json!({ "kind": "intent", "grounds": parse(grounds) }),
        SpanKind::Filter { is_reply, counts } => json!({
            "kind": if *is_reply { "reply_filter" } else { "filter" },
            "counts": Value::from_iter(counts.iter().cloned()),
        }),
        SpanKind::InternalCall => json!({ "kind": "internal_call" }),
        SpanKind::Step => json!({ "kind": "step" }),
    };
    let id = |span: u64| format!("{span:016x}");
    described["id"] = json!(id(span.id));
    described["within"] = json!(span.parent.map(id));
    described["name"] = json!(span.name);
    described["start_ms"] = json!(milliseconds(span.start));
    described["duration_ms"] = json!(milliseconds(span.duration));
    described["outcome"] = json!(span.outcome);
    described["error"] = json!(span.failure);
    described
}

fn describe_spending(spends: &[Spend]) -> Option<Value> {
    let sum = |count: fn(&Spend) -> i64| spends.iter().map(count).fold(0, i64::saturating_add);
    let (cost, is_unpriced) =
        (sum(|spend| spend.cost), spends.iter().any(|spend| spend.is_unpriced));
    (!spends.is_empty()).then(|| {
        json!({
            "input_tokens": sum(|spend| spend.input_tokens.into()),
            "cached_input_tokens": sum(|spend| spend.cache_read_tokens.into()),
            "cache_write_tokens": sum(|spend| spend.cache_write_tokens.into()),
            "output_tokens": sum(|spend| spend.output_tokens.into()),
            "cost_usd": (cost > 0 || !is_unpriced).then(|| to_usd(cost)),
            "saved_usd": (!is_unpriced).then(|| to_usd(sum(|spend| spend.saved))),
            "missed_usd": (!is_unpriced).then(|| to_usd(sum(|spend| spend.missed))),
            "unpriced": is_unpriced,
            "estimated": spends.iter().any(|spend| spend.is_estimate),
        })
    })
}
