//! What has happened to a request so far, and what each of its calls has cost.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use smallvec::SmallVec;
use tokio_util::sync::DropGuard;

use super::allowance::Allowance;
use super::capture::Capture;
use crate::access::Key;
use crate::core::error::Error;
use crate::routing::{Route, Rule};
use crate::store::{Nanodollars, Reservation, Savings, Usage, money};
use crate::telemetry::{Failure, Name, Span, SpanDetail, Spans, new_span_id};
use crate::upstream::Model;

/// The reply's headers and the log line are written from this.
#[derive(Default)]
pub struct Record {
    pub key: Option<Arc<Key>>,
    pub reservation: Option<Reservation>,
    pub allowance: Allowance,
    /// About how many tokens the turns that the request continues add to it.
    pub earlier_tokens: u32,
    /// These three are the client's own words: its `User-Agent`, its session and its `model`.
    pub client: Option<String>,
    pub session: Option<String>,
    pub requested_model: Option<String>,
    pub capture: Option<Arc<Capture>>,
    pub rule: Option<Arc<Rule>>,
    pub target: Option<Name>,
    pub intent: Option<Arc<str>>,
    /// The entry that answered, or was tried last.
    pub model: Option<Arc<Model>>,
    pub attempts: u32,
    /// An upstream call is under way.
    pub calling: bool,
    /// Why the intended target did not serve, when a fallback did.
    pub fallback: Option<&'static str>,
    pub cache: Option<&'static str>,
    /// No client sent the request: the gateway made it to keep a prompt cache warm.
    pub is_renewal: bool,
    /// Hints that the provider had no place for.
    pub dropped: Vec<String>,
    /// The kinds of attachment that the call under way has notes for.
    pub unread: Vec<String>,
    /// How many messages were cut to fit the model.
    pub truncated: usize,
    /// None if the client left before any reply.
    pub status: Option<StatusCode>,
    pub error: Option<Error>,
    /// A charge for each upstream attempt that consumed something, added as it ends.
    pub charges: SmallVec<[Charge; 1]>,
    pub spans: Spans,
    /// The step's name, if this call is a workflow's step.
    pub step: Option<Name>,
    /// When that step's answer ended or failed. It stays None if the step is cancelled.
    pub ended: Option<Instant>,
    /// Dropped with the record, which starts the work that waits for the request to be over.
    pub end_signal: Option<DropGuard>,
}

impl Record {
    pub fn follow(&mut self, route: &Route) {
        (self.rule, self.target) = (route.rule.clone(), Some(route.targets[0].label));
    }

    /// As in nginx, 499 means that the client left first.
    pub fn status_code(&self) -> u16 {
        self.status.map_or(499, |status| status.as_u16())
    }

    /// The sum of one count over the request's charges, or None if it has none.
    pub fn total(&self, count: impl Fn(&Usage) -> u32) -> Option<u64> {
        self.charges.iter().map(|it| u64::from(count(&it.usage))).reduce(|sum, next| sum + next)
    }

    /// Takes this record's spans, and nests them under a new span for the whole call.
    pub(super) fn nest_spans(&mut self, began: Instant) -> Spans {
        let (id, mut spans) = (new_span_id(), self.take_spans());
        spans.iter_mut().for_each(|span| _ = span.parent.get_or_insert(id));
        let mut whole =
            Span::new(id, began, self.error.as_ref().map(Failure::of), SpanDetail::InternalCall);
        if let Some(name) = self.step {
            let otherwise = if self.ended.is_some() { "ok" } else { "cancelled" };
            let outcome = self.error.as_ref().map_or(otherwise, |error| error.kind.as_str());
            whole.detail = SpanDetail::Step { name, outcome };
            whole.ended = self.ended.unwrap_or(whole.ended);
        }
        spans.push(whole);
        spans
    }

    pub fn take_spans(&mut self) -> Spans {
        // The error of a broken stream is noted on the exchange, so it is copied here to the
        // attempt that it cut short.
        let is_cut = |span: &&mut Span| match &span.detail {
            SpanDetail::Attempt(it) => {
                span.failure.is_none() && !it.is_finished && it.first_token.is_some()
            }
            _ => false,
        };
        if let Some(error) = &self.error
            && let Some(span) = self.spans.iter_mut().rfind(is_cut)
        {
            span.failure = Some(Failure::of(error));
        }
        std::mem::take(&mut self.spans)
    }
}

/// What one model's work in one attempt costs.
pub struct Charge {
    pub model: Arc<Model>,
    pub usage: Usage,
    /// The counts are the gateway's, because the provider gave no final ones.
    pub is_estimate: bool,
    /// The model has no known price, so `cost` is 0 but the call was not free.
    pub is_unpriced: bool,
    pub cost: Nanodollars,
    pub savings: Savings,
}

impl Charge {
    pub fn new(model: Arc<Model>, usage: Usage, is_estimate: bool) -> Self {
        let price = model.config.tariff.as_ref().map(|it| it.price(usage.input_tokens, &[]));
        let priced = price.map(|price| money::cost(&price, &usage));
        let cost = priced.or_else(|| model.seen_billing.estimate(&usage));
        let is_estimate = is_estimate || (priced.is_none() && cost.is_some());
        Self {
            model,
            usage,
            is_estimate,
            is_unpriced: cost.is_none(),
            cost: cost.unwrap_or(0),
            savings: Savings::default(),
        }
    }
}
