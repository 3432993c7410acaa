//! What a request asks of its limits, and the rule that admits or refuses it.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::Date;

use super::Account;
use crate::config::{Period, Rate};
use crate::keys::TokenHash;
use crate::money::Nanodollars;
use crate::store::period::time_until;

/// Nobody knows when a request in flight will end, so this is only a polite guess.
const IN_FLIGHT_WAIT: Duration = Duration::from_secs(1);

/// The token buckets, in the order of [`Claim::draws`].
pub const BUCKETS: [Limit; 4] = [Limit::Global, Limit::Address, Limit::Requests, Limit::Tokens];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    Global,
    Address,
    Requests,
    Tokens,
    Concurrency,
    /// What is left of the budget is reserved by requests in flight.
    Held,
    Budget(Period),
}

#[derive(Clone)]
pub struct Claim {
    /// Tells this request from the gateway's others.
    pub id: u64,
    pub address: IpAddr,
    pub holder: Option<Holder>,
    pub draws: [Option<Draw>; 4],
    pub max_concurrent: Option<u32>,
    pub budget: Option<(Period, Nanodollars)>,
    /// Reserved from the budget until the request is settled.
    pub cost: Nanodollars,
    pub today: Date,
}

/// Who the per-key limits count.
#[derive(Clone)]
pub enum Holder {
    Key(Arc<Account>),
    /// Whatever a caller presents where no keys are configured.
    Token(TokenHash),
}

/// An amount to take from a token bucket.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Draw {
    pub per_minute: f64,
    pub capacity: f64,
    pub amount: f64,
    /// The most that counts as used. Requests never overdraw a bucket, so anything past its
    /// capacity is left from before a reload made it smaller.
    pub ceiling: f64,
}

/// How the limits stood just before a claim.
#[derive(Debug, Default, Clone, Copy)]
pub struct Reading {
    pub used: [f64; 4],
    pub in_flight: u32,
    pub spent: Nanodollars,
    pub held: Nanodollars,
}

#[derive(Debug, Clone, Copy)]
pub struct Refusal {
    pub limit: Limit,
    pub wait: Duration,
}

impl Draw {
    pub fn request(rate: Rate) -> Self {
        let capacity = rate.burst.unwrap_or(rate.requests_per_minute).into();
        let per_minute = rate.requests_per_minute.into();
        Self { per_minute, capacity, amount: 1.0, ceiling: capacity }
    }

    pub fn tokens(per_minute: u32, amount: u32) -> Self {
        let per_minute = per_minute.into();
        Self { per_minute, capacity: per_minute, amount: amount.into(), ceiling: f64::MAX }
    }

    /// A draw larger than the bucket needs only a full one, and leaves it in debt.
    pub fn shortfall(&self, used: f64) -> f64 {
        used + self.amount.min(self.capacity) - self.capacity
    }

    pub fn refill_time(&self, amount: f64) -> Duration {
        Duration::try_from_secs_f64(amount * 60.0 / self.per_minute).unwrap_or_default()
    }
}

impl Claim {
    pub fn account(&self) -> Option<&Arc<Account>> {
        match &self.holder {
            Some(Holder::Key(account)) => Some(account),
            _ => None,
        }
    }

    pub fn token_draw(&self) -> Option<Draw> {
        self.draws[3]
    }

    /// Whether a limit depends on what else the key has in flight.
    pub fn needs_lease(&self) -> bool {
        self.max_concurrent.is_some() || self.budget.is_some()
    }

    pub fn is_limited(&self) -> bool {
        self.needs_lease() || self.draws.iter().any(Option::is_some)
    }

    /// The spent limit with the longest wait. `cluster/admit.lua` decides by the same rule.
    pub fn refusal(&self, reading: &Reading) -> Option<Refusal> {
        let buckets = BUCKETS.into_iter().zip(self.draws).zip(reading.used);
        let buckets = buckets.filter_map(|((limit, draw), used)| {
            let shortfall = draw?.shortfall(used);
            (shortfall > 0.0).then(|| Some((limit, draw?.refill_time(shortfall))))?
        });
        let concurrency = self.max_concurrent.filter(|most| reading.in_flight >= *most);
        let concurrency = concurrency.map(|_| (Limit::Concurrency, IN_FLIGHT_WAIT));
        let budget = self.budget.and_then(|(period, most)| match most - reading.spent {
            ..=0 => Some((Limit::Budget(period), time_until(period.next_start(self.today)))),
            left => (reading.held >= left).then_some((Limit::Held, IN_FLIGHT_WAIT)),
        });
        let longest = buckets.chain(concurrency).chain(budget).max_by_key(|(_, wait)| *wait);
        longest.map(|(limit, wait)| Refusal { limit, wait })
    }
}
