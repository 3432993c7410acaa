//! Limits on requests, tokens, concurrency and money. A claim is taken from all of them or none.

mod account;
mod bucket;
mod claim;
mod cluster;
mod memory;
mod spending;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use agentrouter_config::Period;
use jiff::civil::Date;
use parking_lot::Mutex;

pub use account::{Account, KeyId};
pub use bucket::Debit;
pub use claim::{Claim, Holder, Limit, Refusal};
pub use cluster::{Ask, Cluster, SharedSlot};
pub use spending::{Payer, Spending};

use self::account::{Balance, day_number};
use self::claim::Standing;
use self::memory::Memory;
use self::spending::{SpendCounter, team_names};
use super::Digest;
use super::money::Nanodollars;
use super::period::earliest_today;

/// Where the limits are counted: in memory, or in Redis.
trait Backend {
    /// Takes the whole claim and its team's, in one atomic step, unless [`Claim::refusal`] objects to the state
    /// that is returned. None if the store cannot be reached.
    async fn reserve(&self, claim: &Claim) -> Option<Standing>;

    /// Gives back a claim's concurrency slot or reserved money.
    fn release(&self, claim: &Claim);

    /// Replaces a claim's estimate of tokens with the number that it used.
    fn correct(&self, claim: &Claim, tokens: u64);
}

pub struct Limits {
    /// Names this process, as the ledger does.
    run: String,
    /// In a cluster these counts follow Redis's decisions, so that they can take over at any
    /// moment.
    memory: Memory,
    pub cluster: Option<Arc<Cluster>>,
    registry: Mutex<Registry>,
    has_read_ledger: AtomicBool,
    /// Only PostgreSQL can say what was spent before, and it has not done so yet.
    pub awaits_database: AtomicBool,
}

/// The state of keys that outlives a reload.
#[derive(Default)]
struct Registry {
    balances: HashMap<Arc<str>, Arc<Mutex<Balance>>>,
    counters: HashMap<Payer, Arc<SpendCounter>>,
    accounts: Vec<Weak<Account>>,
}

/// A claim that has been taken. On drop it is given back, less the tokens that were used.
pub struct Reservation {
    limits: Arc<Limits>,
    claim: Claim,
    pub used_tokens: u64,
    is_released: bool,
}

/// How the limits stood before a claim, and whether it was taken.
pub type Admission = (Standing, Result<Reservation, Refusal>);

impl Limits {
    pub fn new(run: &str, cluster: Option<Arc<Cluster>>) -> Self {
        let (memory, registry, has_read_ledger, awaits_database) = Default::default();
        Self { run: run.to_owned(), memory, cluster, registry, has_read_ledger, awaits_database }
    }

    /// The account of a key that keeps its spending when either its name or its secret changes.
    pub fn account(&self, name: &str, secret_hash: &Digest) -> Arc<Account> {
        self.key_account(name, secret_hash, true)
    }

    /// The account of a key that shares neither spending nor limits with others of its name.
    pub fn separate_account(&self, name: &str, identity: &Digest) -> Arc<Account> {
        self.key_account(name, identity, false)
    }

    pub fn team_account(&self, team: &str) -> Arc<Account> {
        let (name, source) = team_names(&self.run, team);
        self.open_account(name.clone(), KeyId::of(&Digest::default()), source, [Payer::Name(name)])
    }

    fn key_account(&self, name: &str, digest: &Digest, counts_by_name: bool) -> Arc<Account> {
        let (name, id) = (Arc::<str>::from(name), KeyId::of(digest));
        let by_name = counts_by_name.then(|| Payer::Name(name.clone()));
        let payers = by_name.into_iter().chain([Payer::Secret(id.to_string().into())]);
        let source = format!("{}:{id}:{name}", self.run).into();
        let name = if counts_by_name { name } else { format!("{name}#{id}").into() };
        self.open_account(name, id, source, payers)
    }

    fn open_account(
        &self,
        name: Arc<str>,
        id: KeyId,
        source: Arc<str>,
        payers: impl IntoIterator<Item = Payer>,
    ) -> Arc<Account> {
        let mut registry = self.registry.lock();
        let account = Arc::new(Account {
            source,
            counters: payers.into_iter().map(|payer| registry.counter(payer).clone()).collect(),
            unpriced_on: Default::default(),
            balance: registry.balances.entry(name.clone()).or_default().clone(),
            name,
            id,
        });
        registry.accounts.push(Arc::downgrade(&account));
        account
    }

    pub fn counters(&self) -> Vec<Arc<SpendCounter>> {
        self.registry.lock().counters.values().cloned().collect()
    }

    /// Counts a call's cost towards a key's or a team's budget. It must come before the call's reservation
    /// is dropped, or the money would for a moment be neither reserved nor spent.
    pub fn spend(&self, account: &Arc<Account>, cost: Nanodollars, day: Date) {
        if cost > 0 {
            account.spend(cost, day);
            self.cluster.iter().for_each(|cluster| cluster.report_spending(account));
        }
    }

    /// Notes that the account has made a call whose cost is unknown.
    pub fn note_unpriced(&self, account: &Account, day: Date) {
        if account.unpriced_on.load(Ordering::Relaxed) == day_number(day) {
            return;
        }
        account.unpriced_on.store(day_number(day), Ordering::Relaxed);
        let counter = self.registry.lock().counter(account.unpriced()).clone();
        for period in Period::ALL {
            let (payer, since, source) = (counter.payer.clone(), period.start(day), "any".into());
            counter.merge(&Spending { payer, period, since, source, cost: 1 }, false);
        }
    }

    /// Whether the account's spending in the current period leaves out calls of unknown cost.
    pub fn has_unpriced(&self, account: &Account, period: Period) -> bool {
        self.registry.lock().counter(account.unpriced()).spent(period, earliest_today()) > 0
    }

    /// Counts what the ledger holds of earlier runs and other gateways towards the budgets.
    pub fn load(&self, from_ledger: &[Spending]) {
        let mut registry = self.registry.lock();
        for spending in from_ledger {
            registry.counter(spending.payer.clone()).merge(spending, true);
        }
        self.has_read_ledger.store(true, Ordering::Release);
    }

    /// As [`load`](Self::load), for what PostgreSQL holds, which the ledger's file must then save.
    pub fn load_shared(&self, from_database: &[Spending]) {
        let mut registry = self.registry.lock();
        for spending in from_database {
            registry.counter(spending.payer.clone()).merge(spending, false);
        }
        self.awaits_database.store(false, Ordering::Release);
    }

    pub fn has_read_ledger(&self) -> bool {
        self.has_read_ledger.load(Ordering::Acquire)
    }

    /// False until the ledger, and the cluster's Redis, have told this process what was spent before.
    pub fn knows_spending(&self) -> bool {
        self.has_read_ledger()
            && !self.awaits_database.load(Ordering::Acquire)
            && self.cluster.as_ref().is_none_or(|cluster| cluster.has_synced())
    }

    /// The spending that the ledger must save because it is in none of its rows: what keys have
    /// inherited from an earlier name or secret, and what Redis has told of other gateways.
    pub fn take_unsaved(&self) -> Vec<Spending> {
        let accounts: Vec<_> = {
            let accounts = &mut self.registry.lock().accounts;
            accounts.retain(|account| account.strong_count() > 0);
            accounts.iter().filter_map(Weak::upgrade).collect()
        };
        // Whatever was spent today was also spent this month.
        let today = earliest_today();
        accounts.iter().for_each(|account| account.merge_counters(Period::Month, today));
        self.counters().iter().flat_map(|counter| counter.take_unsaved()).collect()
    }

    pub async fn admit(self: &Arc<Self>, claim: Claim) -> Admission {
        if let Some(((period, _), account)) = claim.budget.zip(claim.account()) {
            account.merge_counters(period, claim.today);
        }
        match self.cluster.as_ref().filter(|_| claim.is_limited()) {
            // Admission runs in a task of its own, so that a client who leaves meanwhile strands
            // nothing in Redis.
            Some(cluster) => tokio::spawn(self.clone().admit_in(cluster.clone(), claim))
                .await
                .unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic())),
            None => {
                let state = self.memory.reserve(&claim).await;
                self.decide(claim, state.unwrap_or_default())
            }
        }
    }

    async fn admit_in(self: Arc<Self>, cluster: Arc<Cluster>, claim: Claim) -> Admission {
        let mut shared = cluster.reserve(&claim).await;
        let refusal = shared.and_then(|state| claim.refusal(&state));
        if refusal.is_some_and(|refusal| refusal.limit == Limit::Concurrency) {
            cluster.catch_up().await;
            shared = cluster.reserve(&claim).await;
        }
        let state = shared.unwrap_or_else(|| self.memory.take(&claim, false));
        match (claim.refusal(&state), shared) {
            (None, Some(_)) => _ = self.memory.take(&claim, true),
            (None, None) => cluster.adopt(&claim),
            (Some(_), _) => {}
        }
        self.decide(claim, state)
    }

    fn decide(self: &Arc<Self>, claim: Claim, state: Standing) -> Admission {
        let outcome = match claim.refusal(&state) {
            Some(refusal) => Err(refusal),
            None => {
                Ok(Reservation { limits: self.clone(), claim, used_tokens: 0, is_released: false })
            }
        };
        (state, outcome)
    }
}

impl Registry {
    fn counter(&mut self, payer: Payer) -> &Arc<SpendCounter> {
        self.counters.entry(payer).or_insert_with_key(|it| Arc::new(SpendCounter::new(it.clone())))
    }
}

impl Reservation {
    /// Gives back the concurrency slot or the money now. Tokens are still corrected on drop.
    pub fn release(&mut self) {
        if !std::mem::replace(&mut self.is_released, true) {
            for claim in self.claim.parts() {
                self.limits.memory.release(claim);
                self.limits.cluster.iter().for_each(|cluster| cluster.release(claim));
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for claim in self.claim.parts() {
            self.limits.memory.correct(claim, self.used_tokens);
            self.limits.cluster.iter().for_each(|it| it.correct(claim, self.used_tokens));
        }
        self.release();
    }
}
