//! Short values that outlast a restart. Each has its own lifetime, which reading does not extend.

use anyhow::{Context, Result};
use moka::sync::Cache;

use super::logs::{Backend, NO_REDIS};
use crate::store::Digest;

const REDIS_PREFIX: &str = "agentrouter:sessions:2:index:";
/// Other requests wait while the store answers, so many keys are read in batches.
const MAX_BATCH: usize = 500;
/// This many unsaved entries take about 20 MB.
const MAX_UNSAVED: u64 = 100_000;

pub struct Index {
    backend: Backend,
    /// Entries that the store failed to take. They hold on this gateway until it stops.
    unsaved: Cache<Digest, String>,
}

impl Index {
    pub(super) fn new(backend: Backend, previous: Option<&Self>) -> Self {
        let unsaved = previous.map_or_else(|| Cache::new(MAX_UNSAVED), |it| it.unsaved.clone());
        Self { backend, unsaved }
    }

    /// Returns one result for each key.
    pub async fn get(&self, keys: &[Digest]) -> Result<Vec<Option<String>>> {
        let mut found = Vec::with_capacity(keys.len());
        for keys in keys.chunks(MAX_BATCH) {
            let mut saved: Vec<Option<String>> = match &self.backend {
                Backend::Local(local) => local.get(keys.to_vec()).await?,
                Backend::Cluster(redis) => {
                    let names: Vec<String> = keys.iter().map(redis_key).collect();
                    redis.run(redis::cmd("MGET").arg(names)).await.context(NO_REDIS)?
                }
            };
            // Until its file exists, the local store returns no rows at all.
            saved.resize(keys.len(), None);
            let merged = saved.into_iter().zip(keys);
            found.extend(merged.map(|(saved, key)| saved.or_else(|| self.unsaved.get(key))));
        }
        Ok(found)
    }

    /// Stores each of the entries for its number of seconds.
    pub async fn put(&self, entries: Vec<(Digest, String, u64)>) {
        let outcome = match &self.backend {
            Backend::Local(local) => local.put(entries.clone()).await,
            Backend::Cluster(_) if entries.is_empty() => Ok(()),
            Backend::Cluster(redis) => {
                let mut commands = redis::pipe();
                for (key, value, seconds) in &entries {
                    commands.set_ex(redis_key(key), value, *seconds);
                }
                redis.transfer(&commands).await.context(NO_REDIS)
            }
        };
        if let Err(error) = outcome {
            let error = format!("{error:#}");
            tracing::warn!(error, "cannot write the session store; using memory until a restart");
            entries.into_iter().for_each(|(key, value, _)| self.unsaved.insert(key, value));
        }
    }
}

fn redis_key(key: &Digest) -> String {
    [REDIS_PREFIX, &hex::encode(key)].concat()
}
