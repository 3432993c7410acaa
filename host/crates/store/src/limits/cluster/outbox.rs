//! What Redis is told off the request path: releases, corrections, spending, and that this
//! gateway's leases are still in use. The same messages keep a copy of the cluster's spending here.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use agentrouter_config::Period;
use serde::Serialize;

use super::{Cluster, Lease, NamedDebit, UPDATE, counter_name, key};
use crate::limits::Limits;
use crate::limits::account::Account;
use crate::limits::spending::{SpendCounter, Spending};
use crate::money::Nanodollars;
use crate::period::today;

/// A lease lasts five times this long, so it survives a few missed renewals.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const OUTAGE_INTERVAL: Duration = Duration::from_millis(50);
/// A script holds up every other client of Redis, so long lists go in parts.
const MAX_BATCH: usize = 500;

#[derive(Default)]
pub struct Outbox {
    kept: HashSet<Lease>,
    released: Vec<Lease>,
    corrections: Vec<NamedDebit>,
    /// The accounts with new spending to report, by their `source`.
    spenders: HashMap<Arc<str>, Arc<Account>>,
}

#[derive(Serialize, Default)]
struct Job<'a> {
    run: &'a str,
    /// Updates are numbered, so that a replica which missed some shows it once it is promoted.
    number: u64,
    spending: &'a [Report],
    corrections: &'a [NamedDebit],
    renewed: &'a [Lease],
    released: &'a [Lease],
    /// Counters, each with the sum that this gateway has for it, or with none to fetch it anyway.
    compared: &'a [(String, Option<Nanodollars>)],
}

#[derive(Serialize)]
struct Report {
    counter: String,
    source: String,
    cost: Nanodollars,
}

/// The position in [`Job::compared`] of each counter that differs, with its sources in Redis.
type Differences = HashMap<usize, HashMap<String, f64>>;

impl Job<'_> {
    fn keys(&self) -> Vec<String> {
        let reported = self.spending.iter().map(|report| &report.counter);
        let counters = reported.chain(self.compared.iter().map(|(counter, _)| counter));
        let mut keys = vec![key("run", self.run)];
        keys.extend(counters.map(|counter| key("spent", counter)));
        keys.extend(self.corrections.iter().map(|debit| key("bucket", &debit.bucket)));
        keys.extend(self.renewed.iter().chain(self.released).flat_map(Lease::keys));
        keys
    }
}

impl Cluster {
    pub(super) fn keep(&self, lease: Lease) {
        self.outbox.lock().kept.insert(lease);
    }

    pub(super) fn end_lease(&self, lease: Lease) {
        self.post(|outbox| {
            outbox.kept.remove(&lease);
            outbox.released.push(lease);
        });
    }

    pub(super) fn correct_bucket(&self, difference: NamedDebit) {
        self.post(|outbox| outbox.corrections.push(difference));
    }

    pub fn report_spending(&self, account: &Arc<Account>) {
        self.post(|outbox| _ = outbox.spenders.insert(account.source.clone(), account.clone()));
    }

    fn post(&self, change: impl FnOnce(&mut Outbox)) {
        change(&mut self.outbox.lock());
        self.outbox_changed.notify_one();
    }

    /// Sends the outbox to Redis whenever something is posted to it.
    pub async fn deliver(self: Arc<Self>) {
        loop {
            self.outbox_changed.notified().await;
            self.flush().await;
        }
    }

    /// Renews the leases, and compares a part of the spending with Redis's each time. Whenever
    /// Redis may have missed or lost something, it compares all of it.
    pub async fn keep_alive(self: Arc<Self>, limits: Arc<Limits>) {
        let mut unchecked = Vec::new();
        loop {
            if unchecked.is_empty() {
                unchecked = limits.counters();
            }
            self.renew().await;
            let part = unchecked.split_off(unchecked.len().saturating_sub(MAX_BATCH));
            self.compare(&part, true).await;
            if self.redis.is_down() {
                tokio::time::sleep(OUTAGE_INTERVAL).await;
                continue;
            }
            if !*self.is_current.lock().await {
                self.sync(&limits).await;
            }
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    /// Leaves this gateway and Redis each with all the spending that either knows of.
    pub async fn sync(&self, limits: &Limits) {
        // The first message registers this run, so that later ones can tell if Redis lost its data.
        self.compare(&[], false).await;
        *self.is_current.lock().await = !self.redis.is_down();
        self.flush().await;
        for counters in limits.counters().chunks(MAX_BATCH) {
            self.compare(counters, false).await;
        }
        self.has_synced.fetch_or(*self.is_current.lock().await, Ordering::Release);
    }

    /// Returns once Redis has had all that was posted so far, or has failed.
    pub async fn flush(&self) {
        let mut is_current = self.is_current.lock().await;
        let (mut released, corrections, spenders) = {
            let outbox = &mut *self.outbox.lock();
            (take(&mut outbox.released), take(&mut outbox.corrections), take(&mut outbox.spenders))
        };
        let own = spenders.iter().flat_map(|(source, account)| {
            account.counters.iter().flat_map(move |counter| counter.entries(Some(source)))
        });
        let spending: Vec<_> = own.map(Report::from).collect();
        if released.is_empty() && corrections.is_empty() && spending.is_empty() {
            return;
        }
        let job = Job {
            spending: &spending,
            corrections: &corrections,
            released: &released,
            ..Job::default()
        };
        if self.send(&mut is_current, job).await.is_none() {
            // Only the first leases of an outage can be in Redis, and any that are lost expire.
            let outbox = &mut *self.outbox.lock();
            released.append(&mut outbox.released);
            released.truncate(MAX_BATCH);
            outbox.released = released;
        }
    }

    async fn renew(&self) {
        let mut is_current = self.is_current.lock().await;
        let kept: Vec<Lease> = self.outbox.lock().kept.iter().cloned().collect();
        for renewed in kept.chunks(MAX_BATCH) {
            self.send(&mut is_current, Job { renewed, ..Job::default() }).await;
        }
    }

    /// Merges these counters with Redis's copies, in both directions. Equal sums mean equal
    /// sources only if Redis `has_all_ours`; otherwise every counter in use is fetched.
    async fn compare(&self, counters: &[Arc<SpendCounter>], has_all_ours: bool) {
        let today = today();
        let both = counters
            .iter()
            .flat_map(|it| Period::ALL.map(|period| (it, period, period.start(today))));
        let both: Vec<_> = both.collect();
        let compared = both.iter().map(|&(counter, period, since)| {
            let sum = Some(counter.sum(period, since)).filter(|sum| has_all_ours || *sum == 0);
            (counter_name(&counter.payer, period, since), sum)
        });
        let compared: Vec<_> = compared.collect();
        let mut is_current = self.is_current.lock().await;
        let job = Job { compared: &compared, ..Job::default() };
        let mut missing = Vec::new();
        for (position, theirs) in self.send(&mut is_current, job).await.unwrap_or_default() {
            let Some(&(counter, period, since)) = both.get(position) else { continue };
            let is_missing = |ours: &Spending| {
                (ours.period, ours.since) == (period, since)
                    && theirs.get(&*ours.source).is_none_or(|cost| *cost < ours.cost as f64)
            };
            missing.extend(counter.entries(None).into_iter().filter(is_missing).map(Report::from));
            for (source, cost) in theirs.into_iter().filter(|(source, _)| source != "total") {
                let (payer, source, cost) = (counter.payer.clone(), source.into(), cost as i64);
                counter.merge(&Spending { payer, period, since, source, cost }, false);
            }
        }
        for spending in missing.chunks(MAX_BATCH) {
            self.send(&mut is_current, Job { spending, ..Job::default() }).await;
        }
    }

    /// Sends one update, or returns `None` if Redis fails. `is_current` is cleared if Redis may
    /// have missed or lost anything.
    async fn send(&self, is_current: &mut bool, job: Job<'_>) -> Option<Differences> {
        let number = self.updates.fetch_add(1, Ordering::Relaxed);
        let job = Job { run: &self.run, number, ..job };
        let answer: Option<(bool, Differences)> = match self.redis.is_down() {
            true => None,
            false => self.eval(&UPDATE, job.keys(), &job).await,
        };
        *is_current &= answer.as_ref().is_some_and(|(had_the_last, _)| *had_the_last);
        answer.map(|(_, differences)| differences)
    }
}

impl From<Spending> for Report {
    fn from(Spending { payer, period, since, source, cost }: Spending) -> Self {
        Self { counter: counter_name(&payer, period, since), source: source.to_string(), cost }
    }
}
