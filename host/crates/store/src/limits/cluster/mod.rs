//! Limits, budgets and model capacity, shared between gateways through Redis.
//!
//! Admission runs one script on the request's path. Releases and spending go through the outbox, so
//! no request waits for them.

mod admission;
mod outbox;
mod slots;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use agentrouter_config::Period;
use parking_lot::Mutex;
use redis::FromRedisValue;
use serde::Serialize;
use tokio::sync::Notify;

pub use slots::{Ask, SharedSlot};

use self::outbox::Outbox;
use super::bucket::Debit;
use super::spending::Payer;
use crate::money::Nanodollars;
use crate::redis::{Redis, Script};

/// This is long enough for another gateway to report a request that has just ended.
const CATCH_UP_TIME: Duration = Duration::from_millis(5);

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("common.lua"), include_str!($file))))
    };
}

static ADMIT: LazyLock<Script> = script!("admit.lua");
static SLOT: LazyLock<Script> = script!("slot.lua");
static UPDATE: LazyLock<Script> = script!("update.lua");

pub struct Cluster {
    redis: Arc<Redis>,
    /// Names this process, here and in the ledger.
    run: String,
    outbox: Mutex<Outbox>,
    outbox_changed: Notify,
    /// Updates go one at a time, so that a renewal cannot bring back a lease that was released.
    /// The value is true while Redis has had all of this gateway's spending.
    is_current: tokio::sync::Mutex<bool>,
    /// How many updates have been sent.
    updates: AtomicU64,
    has_synced: AtomicBool,
}

/// One request in flight, for a key or at a model. It runs out unless it is renewed.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Lease {
    pool: String,
    id: String,
}

#[derive(Serialize)]
struct NamedDebit {
    bucket: String,
    #[serde(flatten)]
    debit: Debit,
}

impl Cluster {
    pub fn new(redis: Arc<Redis>, run: &str) -> Arc<Self> {
        Arc::new(Self {
            redis,
            run: run.to_owned(),
            outbox: Mutex::default(),
            outbox_changed: Notify::new(),
            is_current: tokio::sync::Mutex::new(false),
            updates: AtomicU64::new(0),
            has_synced: AtomicBool::new(false),
        })
    }

    /// Whether this process has ever fetched the cluster's spending.
    pub fn has_synced(&self) -> bool {
        self.has_synced.load(Ordering::Acquire)
    }

    /// Lets releases that are on their way arrive. A client that sends its next request the moment
    /// it has a reply must not find its last one still counted.
    pub async fn catch_up(&self) {
        tokio::time::sleep(CATCH_UP_TIME).await;
        self.flush().await;
    }

    fn lease(&self, pool: String, id: u64, cost: Nanodollars) -> Lease {
        Lease { pool, id: format!("{}:{id:x}:{cost}", self.run) }
    }

    /// `keys` are all that the job touches. A claim may join any limits and is taken whole, so on
    /// a Redis Cluster they all share one slot.
    async fn eval<T: FromRedisValue>(
        &self,
        script: &Script,
        mut keys: Vec<String>,
        job: &impl Serialize,
    ) -> Option<T> {
        keys.sort_unstable();
        keys.dedup();
        let call = script.call(keys).in_one_slot("limits").arg(serde_json::to_string(job).ok()?);
        self.redis.eval(&call).await
    }
}

impl Lease {
    fn keys(&self) -> [String; 2] {
        ["leases", "held"].map(|kind| key(kind, &self.pool))
    }
}

/// The key that a script finds as `name(kind, owner)`. The format's version is in every name.
fn key(kind: &str, owner: &str) -> String {
    ["agentrouter:", kind, ":1:", owner].concat()
}

/// Where a payer's spending in one period is kept.
fn counter_name(payer: &Payer, period: Period, since: jiff::civil::Date) -> String {
    match payer {
        Payer::Name(name) => format!("{}:{since}:{name}", period.as_str()),
        Payer::Secret(id) => format!("secret:{}:{since}:{id}", period.as_str()),
    }
}
