//! What one key has used. Kept by the key's name, so that it carries over a reload.

use std::sync::Arc;

use jiff::civil::Date;
use parking_lot::Mutex;

use super::memory::Bucket;
use crate::config::Period;
use crate::money::Nanodollars;

pub struct Account {
    pub name: Arc<str>,
    pub(super) balance: Mutex<Balance>,
}

#[derive(Default)]
pub(super) struct Balance {
    pub requests: Bucket,
    pub tokens: Bucket,
    pub in_flight: u32,
    pub held: Nanodollars,
    /// Both periods are counted, because a reload may add a budget or change its period.
    spent: [Spent; 2],
}

#[derive(Default, Clone, Copy)]
pub struct Spent {
    /// The first day of the period.
    pub since: Date,
    /// Through this process.
    pub here: Nanodollars,
    /// Through earlier runs and other gateways, as far as is known.
    pub elsewhere: Nanodollars,
}

impl Account {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, balance: Mutex::default() }
    }

    pub fn spent(&self, period: Period, today: Date) -> Spent {
        *self.balance.lock().spent(period, today)
    }

    pub fn spend(&self, cost: Nanodollars, today: Date) {
        let mut balance = self.balance.lock();
        for period in Period::ALL {
            let spent = balance.spent(period, today);
            spent.here = spent.here.saturating_add(cost);
        }
    }

    /// Spending only grows within a period, so the highest figure from any source is the best.
    pub fn learn(&self, period: Period, day: Date, elsewhere: Nanodollars) {
        let mut balance = self.balance.lock();
        let spent = balance.spent(period, day);
        if spent.since == period.start(day) {
            spent.elsewhere = spent.elsewhere.max(elsewhere);
        }
    }
}

impl Balance {
    pub fn spent(&mut self, period: Period, today: Date) -> &mut Spent {
        let (spent, since) = (&mut self.spent[period as usize], period.start(today));
        if spent.since < since {
            *spent = Spent { since, ..Spent::default() };
        }
        spent
    }
}

impl Spent {
    pub fn total(self) -> Nanodollars {
        self.here.saturating_add(self.elsewhere)
    }
}
