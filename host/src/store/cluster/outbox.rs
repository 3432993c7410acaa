//! What Redis is told off the request path: releases, corrections, spending, and that this
//! gateway's leases are still in use.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Cluster, Lease, NamedDraw, UPDATE, account_name};
use crate::config::Period;
use crate::money::Nanodollars;
use crate::store::{Account, Spending, today};

/// A fifth of a lease's life.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const OUTAGE_INTERVAL: Duration = Duration::from_millis(50);
/// A script holds up every other client of Redis, so long lists go in parts.
const MAX_BATCH: usize = 500;

#[derive(Default)]
pub struct Outbox {
    kept: HashSet<Lease>,
    released: Vec<Lease>,
    corrections: Vec<NamedDraw>,
    spenders: HashMap<Arc<str>, Arc<Account>>,
}

#[derive(Serialize, Default)]
struct Job<'a> {
    run: &'a str,
    spending: &'a [Report],
    corrections: &'a [NamedDraw],
    renewed: &'a [Lease],
    released: &'a [Lease],
}

#[derive(Serialize)]
struct Report {
    account: String,
    run: String,
    cost: Nanodollars,
}

impl Cluster {
    pub(super) fn keep(&self, lease: Lease) {
        self.outbox.lock().kept.insert(lease);
    }

    pub(super) fn release(&self, lease: Lease) {
        self.post(|outbox| {
            outbox.kept.remove(&lease);
            outbox.released.push(lease);
        });
    }

    pub(super) fn correct(&self, difference: NamedDraw) {
        self.post(|outbox| outbox.corrections.push(difference));
    }

    pub fn note_spending(&self, account: &Arc<Account>) {
        self.post(|outbox| _ = outbox.spenders.insert(account.name.clone(), account.clone()));
    }

    fn post(&self, change: impl FnOnce(&mut Outbox)) {
        change(&mut self.outbox.lock());
        self.has_news.notify_one();
    }

    /// Sends news as it comes.
    pub async fn deliver(self: Arc<Self>) {
        loop {
            self.has_news.notified().await;
            self.flush().await;
        }
    }

    /// Renews the leases. Whenever Redis may have missed some spending, it gets all that
    /// `history` knows: this run's accounts, and other runs from the ledger.
    pub async fn keep_alive<F>(self: Arc<Self>, history: impl Fn() -> F)
    where
        F: Future<Output = (Vec<Arc<Account>>, Vec<Spending>)>,
    {
        loop {
            let is_current = self.renew().await;
            if self.redis.is_down() {
                tokio::time::sleep(OUTAGE_INTERVAL).await;
                continue;
            }
            if !is_current {
                *self.sending.lock().await = true;
                self.flush().await;
                let (accounts, others) = history().await;
                let others =
                    others.into_iter().map(|Spending { key, run, period, since, cost }| Report {
                        account: account_name(&key, period, since),
                        run,
                        cost,
                    });
                let reports: Vec<_> = self.reports(accounts).chain(others).collect();
                for spending in reports.chunks(MAX_BATCH) {
                    self.send(&mut *self.sending.lock().await, Job { spending, ..Job::default() })
                        .await;
                }
            }
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    /// Returns once Redis has had all the news so far, or has failed.
    pub async fn flush(&self) {
        let mut is_current = self.sending.lock().await;
        let (mut released, corrections, spenders) = {
            let outbox = &mut *self.outbox.lock();
            (take(&mut outbox.released), take(&mut outbox.corrections), take(&mut outbox.spenders))
        };
        let spending: Vec<_> = self.reports(spenders.into_values()).collect();
        if released.is_empty() && corrections.is_empty() && spending.is_empty() {
            return;
        }
        let job = Job {
            spending: &spending,
            corrections: &corrections,
            released: &released,
            ..Job::default()
        };
        if !self.send(&mut is_current, job).await {
            // Only the first of an outage can be in Redis, and any that are lost run out.
            let outbox = &mut *self.outbox.lock();
            released.append(&mut outbox.released);
            released.truncate(MAX_BATCH);
            outbox.released = released;
        }
    }

    async fn renew(&self) -> bool {
        let mut is_current = self.sending.lock().await;
        if self.redis.is_down() {
            *is_current = false;
            return false;
        }
        let kept: Vec<Lease> = self.outbox.lock().kept.iter().cloned().collect();
        for renewed in kept.chunks(MAX_BATCH).chain(kept.is_empty().then_some(&[][..])) {
            self.send(&mut is_current, Job { renewed, ..Job::default() }).await;
        }
        *is_current
    }

    async fn send(&self, is_current: &mut bool, job: Job<'_>) -> bool {
        let was_known = match self.redis.is_down() {
            true => None,
            false => self.eval(&UPDATE, &Job { run: &self.run, ..job }).await,
        };
        *is_current &= was_known == Some(true);
        was_known.is_some()
    }

    fn reports(
        &self,
        accounts: impl IntoIterator<Item = Arc<Account>>,
    ) -> impl Iterator<Item = Report> {
        let today = today();
        let both = move |account: Arc<Account>| {
            Period::ALL.map(|period| {
                let spent = account.spent(period, today);
                let account = account_name(&account.name, period, spent.since);
                Report { account, run: self.run.clone(), cost: spent.here }
            })
        };
        accounts.into_iter().flat_map(both).filter(|report| report.cost > 0)
    }
}
