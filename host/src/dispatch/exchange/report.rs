//! The end of an exchange: its log line, and its summary for metrics, traces and the request log.

use std::borrow::Cow;
use std::time::{Instant, SystemTime};

use http::Method;

use super::{Exchange, logged};
use crate::core::error::Kind;
use crate::core::wit::adapting::Call;
use crate::store::money;
use crate::telemetry::{Failure, Summary, shortened};

/// Clients choose the path and the method, so these limits keep a record small.
const MAX_PATH_BYTES: usize = 256;
const MAX_METHOD_BYTES: usize = 16;

impl Exchange {
    /// Makes the call's span, `span`, the parent of whatever the upstream traces.
    pub fn pass_trace_on(&self, call: &mut Call, span: u64) {
        call.headers.extend(self.trace.iter().flat_map(|trace| trace.headers(span)));
    }

    /// Hands the summary of a client's request to telemetry and the request log.
    fn report(&mut self) {
        let record = self.record.get_mut();
        let path = match (self.api.canonical_path(), &*self.path) {
            (Some(path), _) => Cow::Borrowed(path),
            // Probes would drown out the requests.
            (None, "/healthz" | "/readyz") => return,
            (None, path) => shortened(path, MAX_PATH_BYTES, '/').into(),
        };
        let summary = Summary {
            id: std::mem::take(&mut self.id),
            began: self.began,
            ended: Instant::now(),
            ended_at: SystemTime::now(),
            method: match self.method.as_str().len() {
                ..=MAX_METHOD_BYTES => self.method.clone(),
                _ => Method::from_bytes(b"_OTHER").expect("it is a token"),
            },
            api: self.api,
            path,
            status: record.status_code(),
            key: record.key.as_ref().map(|key| key.label),
            rule: record.rule.as_ref().map(|rule| rule.label),
            target: record.target,
            model: record.model.as_ref().map(|model| model.names().name),
            fallback: record.fallback,
            cache: record.cache,
            is_renewal: record.is_renewal,
            failure: record.error.as_ref().map(Failure::of),
            trace: self.trace.take(),
            spans: record.take_spans(),
        };
        self.snapshot.telemetry.record(&summary);
        logged::add(&self.snapshot, &summary, record);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let record = self.record.get_mut();
        if let Some(parent) = &self.parent {
            let mut spans = record.nest_spans(self.began);
            return parent.note(|parent| {
                parent.charges.append(&mut record.charges);
                parent.spans.append(&mut spans);
            });
        }
        if self.is_dry_run {
            return;
        }
        let input_tokens = record.total(|usage| usage.input_tokens);
        let output_tokens = record.total(|usage| usage.output_tokens);
        // Dropping the reservation corrects the token limit to what was really used.
        if let Some(mut reservation) = record.reservation.take() {
            reservation.used_tokens = input_tokens.unwrap_or(0) + output_tokens.unwrap_or(0);
        }
        let cost = record.charges.iter().map(|charge| charge.cost).fold(0, i64::saturating_add);
        let error = record.error.as_ref();
        // When a fallback has served, the log still says why the provider before it did not.
        let earlier_cause =
            || record.spans.iter().rev().find_map(|span| span.failure.as_ref()?.cause.as_deref());
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    id = self.id,
                    method = self.method.as_str(),
                    path = &*self.path,
                    status = record.status_code(),
                    ms = self.began.elapsed().as_millis() as u64,
                    key = record.key.as_ref().map(|key| &*key.name),
                    rule = record.rule.as_ref().map(|rule| rule.name.as_str()),
                    model = record.model.as_ref().map(|model| model.name()),
                    attempts = (record.attempts > 1).then_some(record.attempts),
                    fallback = record.fallback,
                    cache = record.cache,
                    keep_warm = record.is_renewal.then_some(true),
                    input_tokens,
                    output_tokens,
                    estimated = record.charges.iter().any(|c| c.is_estimate).then_some(true),
                    unpriced = record.charges.iter().any(|c| c.is_unpriced).then_some(true),
                    cost_usd = (cost > 0).then(|| money::to_usd(cost)),
                    error = error.map(|error| error.code.as_deref().unwrap_or(error.kind.as_str())),
                    cause = error.and_then(|error| error.cause.as_deref()).or_else(earlier_cause),
                    "request"
                )
            };
        }
        match error {
            Some(error) if error.kind.blames_model() || error.kind == Kind::Plugin => log!(warn),
            _ => log!(info),
        }
        self.report();
    }
}
