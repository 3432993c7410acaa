//! A plugin's state: texts and counters that expire, in memory or in the cluster's Redis.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::store::{Redis, Script};

const MAX_KEY_BYTES: usize = 256;
const MAX_VALUE_BYTES: usize = 4096;
/// A full state refuses new keys. Dropping old ones would let a flood of keys reset a quota.
const MAX_ENTRIES: usize = 20_000;
const MAX_LIFETIME_SECONDS: u32 = 366 * 24 * 3600;
/// A sweep reads every entry, so a state that stays full is swept no more often than this.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

const NOT_A_COUNTER: &str = "not a counter";
const FULL: &str = "full";

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("state.lua")));

type Result<T> = std::result::Result<T, String>;

pub enum State {
    Memory(Mutex<Entries>),
    /// `prefix` begins each of the plugin's keys.
    Redis {
        redis: Arc<Redis>,
        prefix: String,
    },
}

#[derive(Default)]
pub struct Entries {
    /// Each value with its time of expiry.
    all: HashMap<String, (String, Instant)>,
    swept: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Set(&'a str),
    Add(i64),
    Delete,
}

impl Default for State {
    fn default() -> Self {
        Self::Memory(Mutex::default())
    }
}

impl State {
    pub fn in_redis(redis: &Arc<Redis>, plugin: &str) -> Self {
        // The length keeps a plugin's name from running into a key, and the braces keep the keys
        // in one slot of a Redis Cluster.
        let prefix = format!("agentrouter:plugin:{{{}:{plugin}}}", plugin.len());
        Self::Redis { redis: redis.clone(), prefix }
    }

    pub async fn get(&self, key: &str) -> Result<Option<String>> {
        check_key(key)?;
        match self {
            Self::Memory(entries) => Ok(entries.lock().live(key).map(|entry| entry.0.clone())),
            Self::Redis { redis, prefix } => {
                let get = redis::Cmd::get(format!("{prefix}:{key}"));
                redis.run(&get).await.ok_or_else(unreachable)
            }
        }
    }

    pub async fn set(&self, key: &str, value: &str, seconds: u32) -> Result<()> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(format!("a value may be at most {MAX_VALUE_BYTES} bytes long"));
        }
        self.write(key, Change::Set(value), seconds).await.map(drop)
    }

    /// Returns the new sum. `seconds` counts from the counter's first addition.
    pub async fn add(&self, key: &str, amount: i64, seconds: u32) -> Result<i64> {
        let sum = self.write(key, Change::Add(amount), seconds).await?;
        sum.parse().map_err(|_| not_a_counter())
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        self.write(key, Change::Delete, 1).await.map(drop)
    }

    /// What [`Self::add`] would return, with nothing written.
    pub async fn preview_add(&self, key: &str, amount: i64) -> Result<i64> {
        self.get(key).await?.map_or(Some(amount), |old| sum(&old, amount)).ok_or_else(not_a_counter)
    }

    /// Empties a state that is in memory, and returns what it held.
    pub fn take_entries(&self) -> Vec<(String, String)> {
        let Self::Memory(entries) = self else { return Vec::new() };
        entries.lock().all.drain().map(|(key, (value, _))| (key, value)).collect()
    }

    /// Both stores answer as `state.lua` does: with the sum, with nothing, or with a refusal.
    async fn write(&self, key: &str, change: Change<'_>, seconds: u32) -> Result<String> {
        check_key(key)?;
        if !(1..=MAX_LIFETIME_SECONDS).contains(&seconds) {
            return Err(format!("a lifetime must be from 1 to {MAX_LIFETIME_SECONDS} seconds"));
        }
        let lifetime = Duration::from_secs(seconds.into());
        let answer = match self {
            Self::Memory(entries) => entries.lock().write(key, change, lifetime),
            Self::Redis { redis, prefix } => {
                let call = WRITE.call(vec![format!("{prefix}:{key}"), prefix.clone()]);
                let call = match change {
                    Change::Set(value) => call.arg("set").arg(value),
                    Change::Add(amount) => call.arg("add").arg(amount),
                    Change::Delete => call.arg("delete").arg(""),
                };
                let call = call.arg(lifetime.as_millis() as u64).arg(MAX_ENTRIES);
                redis.eval(&call).await.ok_or_else(unreachable)?
            }
        };
        match answer == FULL {
            true => Err(format!("the state is full: it holds {MAX_ENTRIES} keys")),
            false => Ok(answer),
        }
    }
}

impl Entries {
    fn live(&mut self, key: &str) -> Option<&mut (String, Instant)> {
        self.all.get_mut(key).filter(|(_, expiry)| Instant::now() < *expiry)
    }

    fn write(&mut self, key: &str, change: Change, lifetime: Duration) -> String {
        let (value, answer) = match (change, self.live(key)) {
            (Change::Delete, _) => {
                self.all.remove(key);
                return String::new();
            }
            (Change::Add(amount), Some((old, _))) => {
                let Some(sum) = sum(old, amount) else { return NOT_A_COUNTER.to_owned() };
                *old = sum.to_string();
                return old.clone();
            }
            (Change::Add(amount), None) => (amount.to_string(), amount.to_string()),
            (Change::Set(value), _) => (value.to_owned(), String::new()),
        };
        if !self.all.contains_key(key) && !self.make_room() {
            return FULL.to_owned();
        }
        self.all.insert(key.to_owned(), (value, Instant::now() + lifetime));
        answer
    }

    fn make_room(&mut self) -> bool {
        let now = Instant::now();
        if self.all.len() >= MAX_ENTRIES && self.swept.is_none_or(|at| now >= at + SWEEP_INTERVAL) {
            self.all.retain(|_, (_, expiry)| now < *expiry);
            self.swept = Some(now);
        }
        self.all.len() < MAX_ENTRIES
    }
}

fn sum(old: &str, amount: i64) -> Option<i64> {
    old.parse::<i64>().ok()?.checked_add(amount)
}

fn check_key(key: &str) -> Result<()> {
    let too_long = || format!("a key may be at most {MAX_KEY_BYTES} bytes long");
    (key.len() <= MAX_KEY_BYTES).then_some(()).ok_or_else(too_long)
}

fn not_a_counter() -> String {
    "the value is not a whole number, or the sum would overflow".to_owned()
}

fn unreachable() -> String {
    "the cluster's Redis is not answering".to_owned()
}
