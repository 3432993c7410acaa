//! What one key or team has used.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;

use agentrouter_config::Period;
use jiff::civil::Date;
use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use super::bucket::Bucket;
use super::spending::{Payer, SpendCounter};
use crate::Digest;
use crate::money::Nanodollars;
use crate::period::earliest_today;

/// Stands for a key's secret in the ledger and in Redis. Neither the secret nor its configured
/// hash can be worked out from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId(u64);

pub struct Account {
    /// No two callers have the same, as the keys of two people with one name would.
    pub name: Arc<str>,
    pub id: KeyId,
    /// Names this key's spending in this run. The ledger makes the same name from its rows.
    pub(super) source: Arc<str>,
    /// A key's spending may be counted twice: by its name, and by its secret.
    pub(super) counters: Box<[Arc<SpendCounter>]>,
    /// The day on which a call of unknown cost was last noted, as [`day_number`] gives it.
    pub(super) unpriced_on: AtomicI32,
    /// The balance is kept by the key's name, so that it outlives a reload.
    pub(super) balance: Arc<Mutex<Balance>>,
}

#[derive(Default)]
pub(super) struct Balance {
    pub requests: Bucket,
    pub tokens: Bucket,
    pub in_flight: u32,
    pub reserved: Nanodollars,
}

impl KeyId {
    pub fn of(secret_hash: &Digest) -> Self {
        let digest = Sha256::new().chain_update("key id").chain_update(secret_hash).finalize();
        Self(u64::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

pub(super) fn day_number(day: Date) -> i32 {
    i32::from(day.year()) * 1000 + i32::from(day.day_of_year())
}

impl Account {
    /// What the key has spent in the current period.
    pub fn spent(&self, period: Period) -> Nanodollars {
        let today = earliest_today();
        self.merge_counters(period, today);
        self.spent_on(period, today)
    }

    pub(super) fn spent_on(&self, period: Period, day: Date) -> Nanodollars {
        self.counters.iter().map(|counter| counter.spent(period, day)).max().unwrap_or(0)
    }

    /// The payer whose counter is above 0 in each period that has a call of unknown cost. Being a
    /// counter, that mark is saved and shared as spending is.
    pub(super) fn unpriced(&self) -> Payer {
        let (Payer::Name(payer) | Payer::Secret(payer)) = &self.counters[0].payer;
        Payer::Name(format!(" unpriced:{payer}").into())
    }

    pub(super) fn spend(&self, cost: Nanodollars, day: Date) {
        // The lock keeps `merge_counters` from copying a cost that is about to be added again.
        let _balance = self.balance.lock();
        self.counters.iter().for_each(|counter| counter.add(&self.source, cost, day));
    }

    /// After a rename or a new secret, the new counter inherits what the other one holds. Spending
    /// thus follows a key through any number of such changes, made one at a time.
    pub(super) fn merge_counters(&self, period: Period, day: Date) {
        let [by_name, by_secret] = &*self.counters else { return };
        if by_name.sum(period, period.start(day)) != by_secret.sum(period, period.start(day)) {
            let _balance = self.balance.lock();
            for (from, to) in [(by_name, by_secret), (by_secret, by_name)] {
                from.entries(None).iter().for_each(|spending| to.merge(spending, false));
            }
        }
    }
}
