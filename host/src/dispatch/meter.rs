//! Metering one upstream call, and charging it to the budget and the ledger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::admission::budget;
use super::caching::Caching;
use super::filters::Filtered;
use super::job::Job;
use super::pricing::token_cost;
use super::record::Charge;
use super::snapshot::Snapshot;
use crate::access::not_allowed;
use crate::config::{Tariff, undated};
use crate::core::api::Consumed;
use crate::core::error::{Error, Kind, Result};
use crate::core::request::{estimate, expected_usage};
use crate::store::{
    BilledCall, Billing, Entry, Line, OpenCall, Reservation, Savings, Usage, today,
};
use crate::telemetry::{self, Failure, Span, SpanDetail, Spend, excerpt, new_span_id};
use crate::upstream::{Admission, CallerId, Connection, Model};

/// Follows one attempt. On drop, however the attempt ended, it charges the key's budget and the
/// ledger, and adds the charge and a span of the timeline to the exchange.
pub struct Meter {
    job: Arc<Job>,
    model: Arc<Model>,
    /// The money reserved for the call. It is given back after the call has been charged.
    _reservation: Option<Reservation>,
    /// The call's share of the provider's limits per minute.
    paced: Vec<Reservation>,
    /// The call is a batch's. Its members' meters charge their shares of it, so this one does not.
    is_shared: bool,
    pub span: u64,
    pub caching: Caching,
    began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The provider has, or may have, begun work that it bills.
    is_billable: bool,
    consumed: Consumed,
    connection: Option<Connection>,
    open_call: Option<OpenCall>,
    billing: Billing,
    /// The request's part of a batch's usage, and whether that is an estimate.
    share: Option<(Usage, bool)>,
    first_token: Option<Duration>,
    finish_reason: Option<String>,
    provider_request_id: Option<String>,
    failure: Option<Box<Failure>>,
}

impl Meter {
    /// Admits a call that the key and the rules allow, and reserves the most that it could cost.
    pub async fn admit(filtered: &Filtered, model: &Arc<Model>) -> Result<Self> {
        let job = filtered.job();
        // Routing offers only such models. This check covers the calls that features make as well.
        if !job.may_call(model) {
            return Err(not_allowed(model.name()));
        }
        let (reservation, mut paced) = (budget::reserve(job, model).await?, Vec::new());
        for pace in if job.request.api.counts_tokens() { &[] } else { &model.paces[..] } {
            let Usage { input_tokens, output_tokens, .. } = expected_usage(&job.request);
            let tokens = input_tokens.saturating_add(output_tokens);
            paced.push(Box::pin(pace.reserve(&job.exchange.snapshot.limits, tokens)).await?);
        }
        let mut meter = Self::new(job, model, reservation);
        meter.paced = paced;
        Ok(meter)
    }

    /// The meter of a batch's call. Each of its `members` has been admitted already.
    pub fn shared(job: &Arc<Job>, model: &Arc<Model>, members: &[Arc<Self>]) -> Self {
        members.iter().for_each(|member| member.open_in_ledger());
        let mut meter = Self::new(job, model, None);
        meter.is_shared = true;
        meter
    }

    fn new(job: &Arc<Job>, model: &Arc<Model>, _reservation: Option<Reservation>) -> Self {
        let (job, model, span, began) = (job.clone(), model.clone(), new_span_id(), Instant::now());
        Self {
            job,
            model,
            _reservation,
            paced: Vec::new(),
            is_shared: false,
            caching: Caching::default(),
            span,
            began,
            state: Mutex::default(),
        }
    }

    /// The call is going out. A client that leaves from now on still pays for its input.
    pub fn start(&self) {
        self.state.lock().is_billable = true;
        if !self.is_shared && !self.job.request.api.counts_tokens() {
            self.open_in_ledger();
        }
    }

    /// Has the ledger charge the call's input if the process is killed before the call ends.
    fn open_in_ledger(&self) {
        let usage = Usage { output_tokens: 0, ..expected_usage(&self.job.request) };
        let estimate = self.entry(&Charge::new(self.model.clone(), usage, true));
        let ledger = &self.job.exchange.snapshot.ledger;
        self.state.lock().open_call.get_or_insert_with(|| ledger.open_call(estimate));
    }

    fn entry(&self, charge: &Charge) -> Entry {
        let &Charge { ref model, usage, is_estimate, is_unpriced, cost, savings } = charge;
        let key = self.job.caller.key.as_ref();
        let (team, owner) = (key.and_then(|key| key.team.as_ref()), key.and_then(|key| key.owner));
        let key = key.map(|key| (key.label.as_str(), key.account.id));
        let line = Line {
            day: today(),
            key,
            team: team.map_or("", |team| team.label.as_str()),
            owner: owner.map_or("", |owner| owner.as_str()),
            model: model.labels.get().ledger.as_str(),
            is_estimate,
            is_unpriced,
        };
        Entry { line, usage, cost, savings }
    }

    /// Whether the model has stopped, so that only its usage can be still to come.
    pub fn is_finished(&self) -> bool {
        self.state.lock().consumed.is_finished
    }

    /// Frees the key's concurrency slot when the client leaves, so that its next request does not
    /// wait for this call's usage.
    pub fn release_client(&self) {
        self.job.exchange.note(|record| record.reservation.as_mut().map(Reservation::release));
    }

    pub fn update(&self, consumed: Consumed) {
        let mut state = self.state.lock();
        (state.is_billable, state.consumed) = (true, consumed);
    }

    /// Notes why the model stopped. An API may name that by an event, as in `response.completed`.
    pub fn stopped(&self, reason: &str) {
        let reason = reason.rsplit('.').next().unwrap_or(reason);
        self.state.lock().finish_reason = Some(excerpt(reason.as_bytes()));
    }

    /// Notes the provider's id for the call. Each has its own header for that, such as `request-id`
    /// or `x-amzn-requestid`, and those with longer names are a proxy's.
    pub fn identify(&self, reply: &HeaderMap) {
        let is_id = |name: &str| name.ends_with("request-id") || name.ends_with("requestid");
        let ids = reply.iter().filter(|(name, _)| is_id(name.as_str()));
        let id = ids.min_by_key(|(name, _)| name.as_str().len());
        self.state.lock().provider_request_id = id.map(|(_, id)| excerpt(id.as_bytes()));
    }

    /// Takes what the last read said about the bill, if it said anything.
    pub fn itemize(&self, billing: Option<Billing>) {
        if let Some(billing) = billing {
            self.state.lock().billing.update(billing);
        }
    }

    /// Sets this request's share of the usage of its batch.
    pub fn assign(&self, share: Usage, is_estimate: bool, is_finished: bool) {
        let mut state = self.state.lock();
        (state.share, state.consumed.is_finished) = (Some((share, is_estimate)), is_finished);
    }

    /// Notes that the first output has arrived, and returns how long that took.
    pub fn answered(&self) -> Duration {
        self.caching.watch.iter().for_each(|watch| watch.answered());
        let took = self.began.elapsed();
        self.model.labels.prove(&self.model.config);
        self.state.lock().first_token = self.job.request.streamed().then_some(took);
        took
    }

    /// Providers don't bill what they refuse, but a call that timed out may have run on, and a
    /// reply that the gateway had no memory for was generated all the same.
    pub fn failed(&self, error: &Error) {
        let mut state = self.state.lock();
        let has_shown_work = state.consumed.reported.is_some_and(|usage| usage.input_tokens > 0)
            || state.consumed.estimated_output > 0;
        let lacked_memory = error.code.as_deref() == Some("gateway_busy");
        state.is_billable &= has_shown_work || lacked_memory || error.kind == Kind::Timeout;
        state.failure = Some(Failure::of(error));
        // Only an answer shows that the server has read the request, whatever the status was.
        state.connection.take().inspect(Connection::retire);
    }

    fn charges(&self, state: &State) -> SmallVec<[Charge; 1]> {
        let request = &self.job.request;
        if let Some((share, is_estimate)) = state.share {
            return smallvec![Charge::new(self.model.clone(), share, is_estimate)];
        }
        if !state.is_billable || request.api.counts_tokens() {
            return SmallVec::new();
        }
        let Consumed { reported, estimated_output, is_finished, is_count_stale } = state.consumed;
        let billing = &state.billing;
        let mut reported = reported.filter(|_| billing.calls.is_empty()).unwrap_or(Usage::NONE);
        let mut own_calls = SmallVec::<[Usage; 1]>::new();
        let mut charges = SmallVec::<[Charge; 1]>::new();
        for BilledCall { model, usage } in &billing.calls {
            match model.as_deref().filter(|id| !is_same_model(id, &self.model)) {
                None => {
                    reported = reported.combine(*usage, u32::saturating_add);
                    own_calls.push(*usage);
                }
                Some(id) => charges.push(self.charge_for_other_model(id, *usage)),
            }
        }
        if reported == Usage::NONE && !charges.is_empty() {
            return charges;
        }
        let mut usage = reported;
        // Some servers send zeros in place of counts. A plain HTTP service has no tokens.
        if usage.input_tokens == 0 && !self.model.is_opaque() {
            usage.input_tokens =
                request.json.as_ref().map_or(0, |json| estimate::input_tokens(json.root().raw()));
        }
        if !is_finished || is_count_stale || usage.output_tokens == 0 {
            usage.output_tokens = usage.output_tokens.max(estimated_output);
        }
        let is_estimate = !is_finished
            || usage.input_tokens != reported.input_tokens
            || usage.output_tokens != reported.output_tokens;
        if is_estimate || own_calls.is_empty() {
            own_calls = smallvec![usage];
        }
        // Each round of a hosted tool has the output limit to itself.
        if billing.web_searches == 0 && !billing.has_other_fee && own_calls.len() == 1 {
            budget::check_output(request, &self.model, reported.output_tokens);
        }
        let mut charge = Charge::new(self.model.clone(), usage, is_estimate);
        charge.settle(billing, &own_calls, !is_estimate);
        charges.push(charge);
        charges
    }

    /// Prices a call that the provider made to another of its models, such as an advisor, by that
    /// model's entry or else by the catalogue. With neither it is an estimate, at the price of the
    /// model asked.
    fn charge_for_other_model(&self, id: &str, usage: Usage) -> Charge {
        let models = self.job.exchange.snapshot.models.values();
        let priced = models.filter(|it| is_same_model(id, it) && it.config.price.is_some());
        let own = &self.model.config;
        if let Some(model) = priced.min_by_key(|it| it.config.endpoint != own.endpoint) {
            return Charge::new(model.clone(), usage, false);
        }
        let catalog = &self.job.exchange.snapshot.config.catalog;
        let facts = catalog.facts(own.preset.as_deref(), &own.model_type, id);
        let mut charge = Charge::new(self.model.clone(), usage, true);
        if let Some(tariff) = Tariff::new(None, &facts, &own.regions()) {
            charge.cost = token_cost(&tariff, &usage, &[]);
            (charge.is_estimate, charge.is_unpriced) = (false, false);
        }
        charge
    }
}

/// A provider may report the dated id, such as `name-20270101`, of a model asked for without one.
fn is_same_model(id: &str, model: &Model) -> bool {
    undated(id) == undated(model.config.upstream_id())
}

impl Admission for Meter {
    fn caller(&self) -> Option<CallerId> {
        Some(self.job.caller.id())
    }

    fn replied_on(&self, connection: Option<Connection>) {
        self.state.lock().connection = connection;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let mut state = std::mem::take(self.state.get_mut());
        let mut charges = self.charges(&state);
        let is_counted = state.failure.is_none()
            && state.consumed.reported.is_some_and(|it| it.input_tokens > 0);
        let miss = self.caching.settle(&self.job, &mut charges, &state.billing.tiers, is_counted);
        if !self.is_shared {
            if let Some((prefix, charge)) = self.job.continuity.prefix.as_ref().zip(charges.last())
            {
                prefix.note_input(charge.usage.input_tokens);
            }
            let Snapshot { ledger, limits, .. } = &*self.job.exchange.snapshot;
            let entries: SmallVec<[Entry; 1]> = charges.iter().map(|it| self.entry(it)).collect();
            for terms in self.job.caller.key.iter().flat_map(|key| key.all_terms()) {
                for Entry { line, cost, .. } in &entries {
                    limits.spend(&terms.account, *cost, line.day);
                    if line.is_unpriced {
                        limits.note_unpriced(&terms.account, line.day);
                    }
                }
            }
            ledger.record(state.open_call.take(), entries);
        }
        for reservation in &mut self.paced {
            let tokens =
                |it: &Charge| u64::from(it.usage.input_tokens) + u64::from(it.usage.output_tokens);
            reservation.used_tokens = charges.iter().map(tokens).sum();
        }
        let add = |sum: Usage, usage| sum.combine(usage, u32::saturating_add);
        let attempt = telemetry::Attempt {
            model: self.model.names(),
            api: self.job.request.api,
            first_token: state.first_token,
            is_finished: state.consumed.is_finished,
            finish_reason: state.finish_reason.take(),
            provider_request_id: state.provider_request_id.take(),
            miss: miss.map(Box::new),
            spend: (!charges.is_empty()).then(|| Spend {
                usage: charges.iter().map(|it| it.usage).fold(Usage::NONE, add),
                is_estimate: charges.iter().any(|it| it.is_estimate),
                is_unpriced: charges.iter().any(|it| it.is_unpriced),
                savings: charges.iter().map(|it| it.savings).fold(Savings::default(), Savings::and),
                cost: charges.iter().map(|it| it.cost).fold(0, i64::saturating_add),
            }),
        };
        let span =
            Span::new(self.span, self.began, state.failure.take(), SpanDetail::Attempt(attempt));
        self.job.exchange.note(|record| {
            record.charges.extend(charges);
            record.spans.push(span);
        });
    }
}
