//! A cache of short texts that a request can do without, such as the name of a session's replica.
//! An entry expires when it has not been read for the time to live.

use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::redis_key;
use crate::store::{Digest, Redis};

/// This holds about 100,000 sessions, and bounds the memory however many ids callers make up.
const MAX_BYTES: u64 = 32 << 20;
/// What keeping an entry costs beyond its text.
const ENTRY_BYTES: usize = 300;
/// Other requests wait while Redis answers, so many keys are read in parts.
const MAX_BATCH: usize = 500;

pub struct SessionCache {
    /// In a cluster, this copy answers while Redis is down, and for entries that Redis has lost.
    local: Cache<Digest, Arc<str>>,
    cluster: Option<Arc<Redis>>,
    ttl_seconds: u64,
}

impl SessionCache {
    pub(super) fn new(
        ttl_seconds: u64,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
    ) -> Self {
        let local = match previous.filter(|previous| previous.ttl_seconds == ttl_seconds) {
            Some(previous) => previous.local.clone(),
            None => Cache::builder()
                .max_capacity(MAX_BYTES)
                .eviction_policy(EvictionPolicy::lru())
                .weigher(|_, text: &Arc<str>| {
                    (text.len() + ENTRY_BYTES).try_into().unwrap_or(u32::MAX)
                })
                .time_to_idle(Duration::from_secs(ttl_seconds))
                .build(),
        };
        Self { local, cluster: cluster.cloned(), ttl_seconds }
    }

    /// Returns one result for each key.
    pub async fn get(&self, keys: &[Digest]) -> Vec<Option<Arc<str>>> {
        let mut found: Vec<_> = keys.iter().map(|key| self.local.get(key)).collect();
        let Some(redis) = &self.cluster else { return found };
        for (keys, found) in keys.chunks(MAX_BATCH).zip(found.chunks_mut(MAX_BATCH)) {
            let mut commands = redis::pipe();
            for name in keys.iter().map(|key| redis_key("hint", key)) {
                commands.get(&name).expire(&name, self.ttl_seconds as i64).ignore();
            }
            let shared: Option<Vec<Option<String>>> = Box::pin(redis.run_all(&commands)).await;
            for (hint, shared) in found.iter_mut().zip(shared.into_iter().flatten()) {
                *hint = shared.map(Arc::from).or(hint.take());
            }
        }
        found
    }

    pub async fn note<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        serde_json::from_str(&self.get(&[key]).await.pop()??).ok()
    }

    pub async fn set_note(&self, key: Digest, note: &impl Serialize) {
        self.set(key, &serde_json::json!(note).to_string()).await;
    }

    pub async fn set(&self, key: Digest, text: &str) {
        self.local.insert(key, text.into());
        if let Some(redis) = &self.cluster {
            let mut command = redis::cmd("SETEX");
            command.arg(redis_key("hint", &key)).arg(self.ttl_seconds).arg(text);
            Box::pin(redis.run::<()>(&command)).await;
        }
    }
}
