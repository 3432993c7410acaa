//! What a request or an upstream call asks of its limits, and the rule that admits or refuses it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use agentrouter_config::Period;
use jiff::civil::Date;

use super::account::Account;
use super::bucket::Debit;
use crate::Digest;
use crate::money::Nanodollars;
use crate::period::time_until;

/// The `Retry-After` for a limit that frees up when a request ends, which cannot be predicted.
const IN_FLIGHT_WAIT: Duration = Duration::from_secs(1);

/// The token buckets, in the order of [`Claim::debits`].
pub const BUCKETS: [Limit; 4] = [Limit::Global, Limit::Address, Limit::Requests, Limit::Tokens];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    Global,
    Address,
    Requests,
    Tokens,
    Concurrency,
    /// What is left of the budget is reserved by calls in flight.
    Reserved,
    Budget(Period),
}

#[derive(Clone)]
pub struct Claim {
    /// Distinguishes this claim's lease in Redis from the gateway's other leases.
    pub id: u64,
    pub address: IpAddr,
    pub holder: Option<Holder>,
    pub debits: [Option<Debit>; 4],
    pub max_concurrent: Option<u32>,
    pub budget: Option<(Period, Nanodollars)>,
    /// What a call reserves from the budget until it ends. A request has none: it takes a
    /// concurrency slot instead, and is refused only by a budget that is spent.
    pub cost: Option<Nanodollars>,
    pub today: Date,
    /// What is asked of the key's team. Both claims are taken, or neither.
    pub team: Option<Box<Claim>>,
}

/// Who the per-key limits count.
#[derive(Clone)]
pub enum Holder {
    Key(Arc<Account>),
    /// The hash of the token that a caller presents, where no keys are configured.
    Token(Digest),
}

/// How the limits stood just before a claim.
#[derive(Debug, Default, Clone, Copy)]
pub struct LimitState {
    pub used: [f64; 4],
    pub in_flight: u32,
    pub spent: Nanodollars,
    pub reserved: Nanodollars,
}

/// The state of each of [`Claim::parts`].
pub type Standing = [LimitState; 2];

#[derive(Debug, Clone, Copy)]
pub struct Refusal {
    pub limit: Limit,
    /// The limit is the team's, and not the key's own.
    pub is_teams: bool,
    pub wait: Duration,
}

impl Claim {
    /// The claim itself, and then its team's.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.team.as_deref())
    }

    pub fn account(&self) -> Option<&Arc<Account>> {
        match &self.holder {
            Some(Holder::Key(account)) => Some(account),
            _ => None,
        }
    }

    pub fn token_debit(&self) -> Option<Debit> {
        self.debits[3]
    }

    pub fn is_limited(&self) -> bool {
        self.max_concurrent.is_some()
            || self.budget.is_some()
            || self.debits.iter().any(Option::is_some)
            || self.team.as_ref().is_some_and(|team| team.is_limited())
    }

    /// Returns the limit with the longest wait among those that refuse the claim, if any does.
    /// `cluster/admit.lua` decides by the same rule.
    pub fn refusal(&self, standing: &Standing) -> Option<Refusal> {
        let parts = self.parts().zip(standing).zip([false, true]);
        let refusals = parts.filter_map(|((claim, state), is_teams)| {
            claim.own_refusal(state).map(|(limit, wait)| Refusal { limit, is_teams, wait })
        });
        refusals.max_by_key(|refusal| refusal.wait)
    }

    fn own_refusal(&self, state: &LimitState) -> Option<(Limit, Duration)> {
        let buckets = BUCKETS.into_iter().zip(self.debits).zip(state.used);
        let buckets = buckets.filter_map(|((limit, debit), used)| {
            let shortfall = debit?.shortfall(used);
            (shortfall > 0.0).then(|| Some((limit, debit?.refill_time(shortfall))))?
        });
        let concurrency = self.max_concurrent.filter(|most| state.in_flight >= *most);
        let concurrency = concurrency.map(|_| (Limit::Concurrency, IN_FLIGHT_WAIT));
        let budget = self.budget.and_then(|(period, most)| match most - state.spent {
            ..=0 => Some((Limit::Budget(period), time_until(period.next_start(self.today)))),
            left => (state.reserved >= left).then_some((Limit::Reserved, IN_FLIGHT_WAIT)),
        });
        buckets.chain(concurrency).chain(budget).max_by_key(|(_, wait)| *wait)
    }
}
