//! The background work that keeps the ledger, the budgets and the cluster in step.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::config::Config;
use crate::store::{ClockMonitor, Cluster, Ledger, Limits, Redis, earliest_today};

/// Reports and other gateways see usage within a second, and this leaves half of that for the write.
pub const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// After reading other gateways' spending, the next read waits this many times as long as that
/// took.
pub const READING_SHARE: u32 = 50;
/// How long a stopping gateway goes on trying a ledger that cannot be written.
pub const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Reads the ledger only if a budget needs it before the first request.
pub fn open(config: &Config, redis: Option<&Arc<Redis>>) -> Result<(Arc<Ledger>, Arc<Limits>)> {
    let ledger = Ledger::of(config)?;
    ledger.check_version()?;
    let cluster = redis.map(|redis| Cluster::new(redis.clone(), &ledger.run));
    let limits = Limits::new(&ledger.run, cluster);
    // In a cluster, Redis knows the spending too.
    let awaits_database = ledger.is_shared() && redis.is_none() && !ledger.has_shared_spending();
    limits.awaits_database.store(awaits_database, Ordering::Release);
    if config.terms().any(|terms| terms.budget.is_some()) {
        load_spending(&ledger, &limits);
    }
    Ok((Arc::new(ledger), Arc::new(limits)))
}

/// The first load also needs a ledger that can be written. With a read-only one, each restart
/// would give every budget back what the last run had spent.
pub fn load_spending(ledger: &Ledger, limits: &Limits) -> bool {
    let spending = ledger.read_spending(!limits.has_read_ledger());
    spending.map(|spending| limits.load(&spending)).is_some()
}

pub fn save(ledger: &Ledger, limits: &Limits) -> bool {
    ledger.carry(limits.take_unsaved());
    ledger.flush()
}

pub fn keep_ledger(ledger: &Ledger, limits: &Limits) {
    let (mut loaded, mut next_load, mut clock) = (None, Instant::now(), ClockMonitor::default());
    loop {
        let began = Instant::now();
        clock.check();
        if began >= next_load {
            let current = ledger.revision().ok().map(|revision| (revision, earliest_today()));
            if current.is_none() || current != loaded {
                loaded = None;
                if load_spending(ledger, limits) {
                    (loaded, next_load) = (current, began + began.elapsed() * READING_SHARE);
                }
            }
        }
        std::thread::sleep(FLUSH_INTERVAL.saturating_sub(began.elapsed()));
        if !save(ledger, limits) {
            // Revisions of different connections cannot be compared.
            loaded = None;
        }
    }
}
