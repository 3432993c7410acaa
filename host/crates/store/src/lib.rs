//! Limits and the ledger, and the SQL and Redis connections that other stored state shares.

mod ledger;
mod limits;
pub mod money;
mod period;
mod redis;
pub mod request_log;
pub mod sql;

use std::sync::atomic::{AtomicUsize, Ordering};

pub use ledger::{Entry, Ledger, Line, OpenCall, UsageBy, UsageQuery, UsageRow};
pub use limits::{
    Account, Ask, Claim, Cluster, Debit, Holder, KeyId, Limit, Limits, Refusal, Reservation,
    SharedSlot,
};
pub use money::{BilledCall, Billing, Nanodollars, Savings, Usage, cost, from_usd, to_usd};
pub use period::{ClockMonitor, earliest_today, today};
pub use redis::{Redis, Script};

/// A SHA-256, under which something is stored.
pub type Digest = [u8; 32];

/// A small number that is this thread's own, by which it picks a shard or a connection.
fn thread_index() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static INDEX: usize = THREADS.fetch_add(1, Ordering::Relaxed));
    INDEX.with(|index| *index)
}
