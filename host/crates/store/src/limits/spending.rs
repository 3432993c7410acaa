//! What has been spent under one key name, or with one secret.
//!
//! Spending is a grow-only counter: each source, which is one key in one run of a gateway, has a
//! running total of its own. Copies in memory, in ledgers and in Redis merge by keeping each source's
//! highest total, so they can be merged in any order, any number of times, and count nothing twice.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use agentrouter_config::Period;
use jiff::civil::Date;
use parking_lot::Mutex;

use crate::money::Nanodollars;

/// Whom spending is counted for. A key is both: it keeps its spending when either one changes.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Payer {
    Name(Arc<str>),
    /// A [`KeyId`](super::account::KeyId), as text.
    Secret(Arc<str>),
}

/// One source's running total for a payer, in one period.
#[derive(Debug, Clone)]
pub struct Spending {
    pub payer: Payer,
    pub period: Period,
    /// The first day of the period.
    pub since: Date,
    pub source: Arc<str>,
    pub cost: Nanodollars,
}

impl Spending {
    /// What one run has spent for a team.
    pub fn of_team(run: &str, team: &str, period: Period, since: Date, cost: Nanodollars) -> Self {
        let (name, source) = team_names(run, team);
        Self { payer: Payer::Name(name), period, since, source, cost }
    }
}

/// The name of a team's account, and of its spending in one run. No key's name begins with a space.
pub(super) fn team_names(run: &str, team: &str) -> (Arc<str>, Arc<str>) {
    (format!(" team:{team}").into(), format!("{run}:team:{team}").into())
}

pub struct SpendCounter {
    pub payer: Payer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The totals of each kind of period, by its first day. Days and months are both counted,
    /// because a reload may add a budget or change its period.
    periods: [BTreeMap<Date, Totals>; 2],
    /// The counter holds totals that the ledger could not work out from its own rows.
    is_unsaved: bool,
}

#[derive(Default)]
struct Totals {
    by_source: HashMap<Arc<str>, Nanodollars>,
    sum: Nanodollars,
    /// The last sum that Redis gave without its sources, plus what this gateway has spent since.
    at_least: Nanodollars,
}

impl SpendCounter {
    pub fn new(payer: Payer) -> Self {
        Self { payer, state: Mutex::default() }
    }

    /// The spending of the period that holds `day`. If a later period has more, `day` comes from a
    /// clock that is behind, and the later period counts.
    pub fn spent(&self, period: Period, day: Date) -> Nanodollars {
        let state = self.state.lock();
        let periods = state.periods[period as usize].range(period.start(day)..);
        periods.map(|(_, totals)| totals.sum.max(totals.at_least)).max().unwrap_or(0)
    }

    /// The sum of the sources' totals in the period that begins on `since`.
    pub fn sum(&self, period: Period, since: Date) -> Nanodollars {
        self.state.lock().periods[period as usize].get(&since).map_or(0, |totals| totals.sum)
    }

    pub fn add(&self, source: &Arc<str>, cost: Nanodollars, day: Date) {
        let mut state = self.state.lock();
        for period in Period::ALL {
            let totals = state.totals(period, period.start(day));
            let earlier = totals.by_source.get(source).copied().unwrap_or(0);
            totals.at_least = totals.at_least.saturating_add(cost);
            totals.raise(source, earlier.saturating_add(cost));
        }
    }

    /// Takes in a source's total from another copy. `is_in_ledger` says that it needs no saving.
    pub fn merge(&self, spending: &Spending, is_in_ledger: bool) {
        let mut state = self.state.lock();
        let totals = state.totals(spending.period, spending.since);
        let is_new = totals.raise(&spending.source, spending.cost);
        state.is_unsaved |= is_new && !is_in_ledger;
    }

    pub fn raise_to(&self, period: Period, day: Date, sum: Nanodollars) {
        let mut state = self.state.lock();
        let totals = state.totals(period, period.start(day));
        totals.at_least = totals.at_least.max(sum);
    }

    /// The totals of every source, or only of `source`.
    pub fn entries(&self, source: Option<&str>) -> Vec<Spending> {
        let (state, mut entries) = (self.state.lock(), Vec::new());
        for (period, by_start) in Period::ALL.into_iter().zip(&state.periods) {
            for (&since, totals) in by_start {
                let wanted =
                    totals.by_source.iter().filter(|it| source.is_none_or(|own| **it.0 == *own));
                entries.extend(wanted.map(|(source, &cost)| Spending {
                    payer: self.payer.clone(),
                    period,
                    since,
                    source: source.clone(),
                    cost,
                }));
            }
        }
        entries
    }

    /// The entries for the ledger to save, if any has been merged in since the last call.
    pub fn take_unsaved(&self) -> Vec<Spending> {
        let is_unsaved = std::mem::take(&mut self.state.lock().is_unsaved);
        if is_unsaved { self.entries(None) } else { Vec::new() }
    }
}

impl State {
    /// A new period keeps the one before it, in case the clock goes back, and drops older ones.
    fn totals(&mut self, period: Period, since: Date) -> &mut Totals {
        let by_start = &mut self.periods[period as usize];
        if !by_start.contains_key(&since)
            && let Some((&previous, _)) = by_start.range(..since).next_back()
        {
            *by_start = by_start.split_off(&previous);
        }
        by_start.entry(since).or_default()
    }
}

impl Totals {
    /// Returns whether `total` is more than was known of the source.
    fn raise(&mut self, source: &Arc<str>, total: Nanodollars) -> bool {
        let known = self.by_source.entry(source.clone()).or_default();
        let more = total.saturating_sub(*known).max(0);
        *known += more;
        self.sum = self.sum.saturating_add(more);
        more > 0
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn copies_that_merge_in_any_order_count_each_cost_once() {
        let (mut random, day) = (fastrand::Rng::with_seed(3), date(2031, 5, 6));
        let copies = [(); 4].map(|()| SpendCounter::new(Payer::Name("ann".into())));
        let merge = |from: usize, to: usize| {
            copies[from].entries(None).iter().for_each(|entry| copies[to].merge(entry, false));
        };
        let mut total = 0;
        for _ in 0..500 {
            let (spender, cost) = (random.usize(..4), random.i64(1..1000));
            copies[spender].add(&spender.to_string().into(), cost, day);
            total += cost;
            merge(random.usize(..4), random.usize(..4));
            assert!(copies.iter().all(|copy| copy.spent(Period::Month, day) <= total));
        }
        (0..4).for_each(|from| merge(from, 0));
        assert_eq!(Period::ALL.map(|period| copies[0].spent(period, day)), [total; 2]);
    }
}
