//! Turns a finished request into its record in the request log. Every text that a client, a
//! provider or a plugin chose is scrubbed here, before it can reach the disk.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::config::Scrubber;
use crate::dispatch::record::Record;
use crate::dispatch::snapshot::Snapshot;
use crate::store::request_log::{self as stored, Detail, Head, SpanKind};
use crate::telemetry::{Attempt, Failure, Miss, MissReason, Name, Span, SpanDetail, Summary};

/// The names of dropped hints come from the request, so only this many short ones are kept.
const MAX_DROPPED: usize = 32;
const MAX_DROPPED_BYTES: usize = 128;

fn unix_micros(time: SystemTime) -> i64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros() as i64
}

pub fn add(snapshot: &Snapshot, request: &Summary, record: &Record) {
    let (log, key) = (&snapshot.request_log, record.key.as_deref());
    let owner = key.and_then(|key| key.owner).map(Name::as_str);
    let shared = snapshot.telemetry.secrets.scrubber();
    let scrubber = &*shared;
    let captured = record.capture.as_ref().and_then(|capture| capture.finish(request, scrubber));
    let scope = owner.or(key.map(|key| &*key.name)).unwrap_or_default();
    let is_captured =
        captured.is_some_and(|it| log.capture(&request.id, scope, it, shared.clone()));
    let dropped = record.dropped.iter().filter(|name| name.len() <= MAX_DROPPED_BYTES);
    let detail = Detail {
        method: scrubber.scrub(request.method.as_str()),
        path: scrubber.scrub(&request.path),
        client: record.client.as_deref().map(|text| scrubber.scrub(text)),
        requested_model: record.requested_model.as_deref().map(|text| scrubber.scrub(text)),
        fallback: request.fallback.map(Into::into),
        cache: request.cache.map(Into::into),
        dropped: dropped.take(MAX_DROPPED).map(|name| scrubber.scrub(name)).collect(),
        is_renewal: request.is_renewal,
        is_captured,
        failure: request.failure.as_deref().map(|it| failure(it, scrubber)),
        trace_id: request.trace.as_ref().map(|trace| trace.id),
        spans: request.spans.iter().map(|it| span(request, it, scrubber)).collect(),
    };
    let provider_request_ids = detail.spans.iter().filter_map(|span| match &span.kind {
        SpanKind::Attempt(attempt) => attempt.provider_request_id.as_deref(),
        _ => None,
    });
    let tried = request.attempts().map(|(_, attempt)| attempt.model.name);
    let ended = unix_micros(request.ended_at);
    let session = record.session.as_deref().map(|text| scrubber.scrub(text));
    let head = Head {
        id: &request.id,
        began: ended - micros(request.ended - request.began),
        ended,
        status: request.status,
        is_troubled: request.is_troubled(),
        key: key.map(|key| &*key.name),
        team: key.and_then(|key| Some(&*key.team.as_ref()?.name)),
        owner,
        session: session.as_deref(),
        rule: request.rule.map(Name::as_str),
        target: request.target.map(Name::as_str),
        model: request.model.map(Name::as_str),
        tried: tried
            .filter(|name| Some(*name) != request.model)
            .map(|name| -> &str { name.as_str() })
            .collect(),
        provider_request_ids: provider_request_ids.collect(),
    };
    log.push(&head, &detail);
}

fn span<'a>(request: &Summary, span: &'a Span, scrubber: &Scrubber) -> stored::Span<'a> {
    let (name, kind) = match &span.detail {
        SpanDetail::Attempt(it) => {
            (Some(it.model.name.as_str()), SpanKind::Attempt(attempt(it, scrubber)))
        }
        SpanDetail::Intent(decision) => {
            (decision.intent.as_deref(), SpanKind::Intent(decision.grounds().to_string()))
        }
        SpanDetail::Filter(run) => {
            let counts = run.counts.iter().map(|(name, count)| (scrubber.scrub(name), *count));
            let kind = SpanKind::Filter { is_reply: run.is_reply, counts: counts.collect() };
            (Some(run.name.as_str()), kind)
        }
        SpanDetail::InternalCall => (None, SpanKind::InternalCall),
        SpanDetail::Step { name, .. } => (Some(name.as_str()), SpanKind::Step),
    };
    stored::Span {
        id: span.id,
        parent: span.parent,
        start: micros(span.began - request.began),
        duration: micros(span.ended - span.began),
        name: name.map(Into::into),
        outcome: span.outcome().into(),
        failure: span.failure.as_deref().map(|it| failure(it, scrubber)),
        kind,
    }
}

fn attempt<'a>(attempt: &'a Attempt, scrubber: &Scrubber) -> stored::Attempt<'a> {
    stored::Attempt {
        first_token: attempt.first_token.map(micros),
        finish_reason: attempt.finish_reason.as_deref().map(|text| scrubber.scrub(text)),
        provider_request_id: attempt.provider_request_id.as_deref().map(|id| scrubber.scrub(id)),
        spend: attempt.spend.map(|spend| stored::Spend {
            input_tokens: spend.usage.input_tokens,
            cache_read_tokens: spend.usage.cache_read_tokens,
            cache_write_tokens: spend.usage.cache_write_tokens,
            output_tokens: spend.usage.output_tokens,
            cost: spend.cost,
            saved: spend.savings.saved,
            missed: spend.savings.missed,
            is_estimate: spend.is_estimate,
            is_unpriced: spend.is_unpriced,
        }),
        miss: attempt.miss.as_deref().map(miss),
    }
}

fn miss(miss: &Miss) -> String {
    let mut described = json!({ "reason": miss.reason.as_str(), "tokens": miss.tokens });
    match &miss.reason {
        MissReason::Expired { after } => described["after_ms"] = json!(micros(*after) as f64 / 1e3),
        MissReason::Moved { from } => described["from"] = json!(&**from),
        MissReason::Changed { at } => described["at"] = json!(at),
        MissReason::Unmarked => {}
    }
    described.to_string()
}

fn failure<'a>(failure: &'a Failure, scrubber: &Scrubber) -> stored::Failure<'a> {
    stored::Failure {
        kind: failure.kind.as_str().into(),
        code: failure.code.as_deref().map(|text| scrubber.scrub(text)),
        cause: failure.cause.as_deref().map(|text| scrubber.scrub(text)),
    }
}
