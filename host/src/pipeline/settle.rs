//! What each upstream attempt consumed, and charging it to the limits and the ledger.

use std::sync::Arc;

use parking_lot::Mutex;

use super::exchange::{Job, Record};
use crate::api::Api;
use crate::error::{Error, Kind};
use crate::money::{self, Nanodollars};
use crate::request::estimate;
use crate::store::{Ledger, Line, today};
use crate::upstream::Model;
use crate::wit::types::Usage;

/// One attempt's bill. A request has as many as it had attempts that consumed something.
pub struct Charge {
    pub model: Arc<Model>,
    pub usage: Usage,
    /// The counts are the gateway's, because the provider gave no final ones.
    pub is_estimate: bool,
    pub cost: Nanodollars,
}

/// Follows one attempt and, on drop, adds its charge to the exchange, however the attempt ended.
pub struct Meter {
    job: Arc<Job>,
    model: Arc<Model>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The provider has, or may have, begun work that it bills.
    is_billable: bool,
    consumed: Consumed,
}

/// What a reply has shown so far.
#[derive(Default, Clone, Copy)]
pub struct Consumed {
    pub reported: Option<Usage>,
    pub estimated_output: u32,
    /// The model has stopped, so `reported` is not a running total.
    pub is_finished: bool,
}

impl Charge {
    pub fn new(model: Arc<Model>, usage: Usage, is_estimate: bool) -> Self {
        let cost = model.config.price.as_ref().map_or(0, |price| money::cost(price, &usage));
        Self { model, usage, is_estimate, cost }
    }
}

impl Meter {
    pub fn new(job: &Arc<Job>, model: &Arc<Model>) -> Self {
        Self { job: job.clone(), model: model.clone(), state: Mutex::default() }
    }

    /// The call is going out. A client that leaves from now on still pays for its input.
    pub fn start(&self) {
        self.state.lock().is_billable = true;
    }

    pub fn update(&self, consumed: Consumed) {
        *self.state.lock() = State { is_billable: true, consumed };
    }

    /// Providers don't bill what they refuse, but a call that timed out may have run on.
    pub fn failed(&self, error: &Error) {
        let mut state = self.state.lock();
        let has_shown_work = state.consumed.reported.is_some_and(|usage| usage.input_tokens > 0)
            || state.consumed.estimated_output > 0;
        state.is_billable &= has_shown_work || error.kind == Kind::Timeout;
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let (state, request) = (self.state.get_mut(), &self.job.request);
        if !state.is_billable || request.api == Api::CountTokens {
            return;
        }
        let Consumed { reported, estimated_output, is_finished } = state.consumed;
        let reported = reported.unwrap_or(Usage::NONE);
        let mut usage = reported;
        // Some servers send zeros in place of counts. A plain HTTP service has no tokens.
        if usage.input_tokens == 0 && !self.model.target.speaks(Api::Http.name()) {
            usage.input_tokens =
                request.json.as_ref().map_or(0, |json| estimate::input_tokens(json.root().raw()));
        }
        if !is_finished || usage.output_tokens == 0 {
            usage.output_tokens = usage.output_tokens.max(estimated_output);
        }
        let is_estimate = !is_finished
            || usage.input_tokens != reported.input_tokens
            || usage.output_tokens != reported.output_tokens;
        let charge = Charge::new(self.model.clone(), usage, is_estimate);
        self.job.exchange.note(|record| record.charges.push(charge));
    }
}

/// The end of every request, once its last attempt is over. Returns what it cost.
pub fn settle(ledger: &Ledger, record: &mut Record) -> Nanodollars {
    let (mut reservation, mut total) = (record.reservation.take(), 0);
    for &Charge { ref model, usage, is_estimate, cost } in &record.charges {
        let (day, key, model) = (today(), record.key.clone(), model.name().to_owned());
        ledger.record(Line { day, key, model, is_estimate }, &usage, cost);
        if let Some(reservation) = &mut reservation {
            let tokens = u64::from(usage.input_tokens) + u64::from(usage.output_tokens);
            reservation.charge(tokens, cost, day);
        }
        total = cost.saturating_add(total);
    }
    total
}

/// The sum of one count over a request's charges; none if it has none.
pub fn total(charges: &[Charge], count: impl Fn(&Usage) -> u32) -> Option<u64> {
    charges.iter().map(|charge| u64::from(count(&charge.usage))).reduce(|sum, next| sum + next)
}
