//! Limits on requests, tokens, concurrency and money. A request is charged to all or to none.

mod account;
mod claim;
mod memory;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::civil::Date;
use parking_lot::Mutex;

pub use account::Account;
pub use claim::{BUCKETS, Claim, Draw, Holder, Limit, Reading, Refusal};

use self::memory::Memory;
use super::{Cluster, Spending};
use crate::config::Period;
use crate::money::Nanodollars;

/// Where the limits are counted: in memory, or in Redis.
pub(super) trait Counters {
    /// Takes the whole claim unless [`Claim::refusal`] objects to the reading, in one atomic step.
    /// None if the store cannot be reached.
    async fn reserve(&self, claim: &Claim) -> Option<Reading>;

    /// Ends a claim that was taken. What it cost is in its account by now.
    fn settle(&self, claim: &Claim, tokens: u64);
}

pub struct Limits {
    /// In a cluster it follows Redis's decisions, so that it can take over at any moment.
    memory: Memory,
    pub cluster: Option<Arc<Cluster>>,
    accounts: Mutex<HashMap<Arc<str>, Arc<Account>>>,
}

/// An admitted request's share of its limits. On drop, what it used replaces the estimates.
pub struct Reservation {
    limits: Arc<Limits>,
    claim: Claim,
    tokens: u64,
}

pub type Verdict = (Reading, Result<Reservation, Refusal>);

impl Limits {
    pub fn new(cluster: Option<Arc<Cluster>>) -> Self {
        Self { memory: Memory::default(), cluster, accounts: Mutex::default() }
    }

    pub fn account(&self, key: &str) -> Arc<Account> {
        let mut accounts = self.accounts.lock();
        let entry = accounts.entry(key.into());
        entry.or_insert_with_key(|name| Arc::new(Account::new(name.clone()))).clone()
    }

    pub fn accounts(&self) -> Vec<Arc<Account>> {
        self.accounts.lock().values().cloned().collect()
    }

    /// Counts what the ledger holds of other runs towards the budgets.
    pub fn learn(&self, others: &[Spending]) {
        let mut sums: HashMap<(&str, Period, Date), Nanodollars> = HashMap::new();
        for spending in others {
            let sum = sums.entry((&spending.key, spending.period, spending.since)).or_default();
            *sum = sum.saturating_add(spending.cost);
        }
        for ((key, period, since), sum) in sums {
            self.account(key).learn(period, since, sum);
        }
    }

    pub async fn admit(self: &Arc<Self>, claim: Claim) -> Verdict {
        match self.cluster.as_ref().filter(|_| claim.is_limited()) {
            // In a task of its own, so that a client who leaves meanwhile strands nothing in Redis.
            Some(cluster) => tokio::spawn(self.clone().admit_in(cluster.clone(), claim))
                .await
                .unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())),
            None => {
                let reading = self.memory.reserve(&claim).await;
                self.judge(claim, reading.unwrap_or_default())
            }
        }
    }

    async fn admit_in(self: Arc<Self>, cluster: Arc<Cluster>, claim: Claim) -> Verdict {
        let mut shared = cluster.reserve(&claim).await;
        let refusal = shared.and_then(|reading| claim.refusal(&reading));
        if refusal.is_some_and(|refusal| matches!(refusal.limit, Limit::Concurrency | Limit::Held))
        {
            cluster.catch_up().await;
            shared = cluster.reserve(&claim).await;
        }
        let reading = shared.unwrap_or_else(|| self.memory.take(&claim, false));
        match (claim.refusal(&reading), shared) {
            (None, Some(_)) => _ = self.memory.take(&claim, true),
            (None, None) => cluster.adopt(&claim),
            (Some(_), _) => {}
        }
        self.judge(claim, reading)
    }

    fn judge(self: &Arc<Self>, claim: Claim, reading: Reading) -> Verdict {
        match claim.refusal(&reading) {
            Some(refusal) => (reading, Err(refusal)),
            None => (reading, Ok(Reservation { limits: self.clone(), claim, tokens: 0 })),
        }
    }
}

impl Reservation {
    pub fn charge(&mut self, tokens: u64, cost: Nanodollars, today: Date) {
        self.tokens += tokens;
        if let Some(account) = self.claim.account().filter(|_| cost > 0) {
            account.spend(cost, today);
            self.limits.cluster.iter().for_each(|cluster| cluster.note_spending(account));
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.limits.memory.settle(&self.claim, self.tokens);
        if let Some(cluster) = &self.limits.cluster {
            cluster.settle(&self.claim, self.tokens);
        }
    }
}
