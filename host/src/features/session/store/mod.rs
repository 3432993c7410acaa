//! What is kept of sessions: on this machine, or in a cluster's Redis.

mod cache;
mod index;
mod local;
mod logs;
mod shared_shelves;
mod shelves;
mod write;

use std::sync::Arc;

pub use cache::SessionCache;
pub use shelves::{Address, MAX_VALUE_BYTES, Shelf, Shelves};
pub use write::Write;

use self::index::Index;
use self::logs::Logs;
use crate::config::Config;
use crate::store::{Digest, Redis};

/// The number changes only when logs move to new keys, so that gateways of different versions can
/// share a Redis.
const REDIS_PREFIX: &str = "agentrouter:sessions:1:";

pub struct Sessions {
    pub cache: SessionCache,
    pub index: Index,
    pub logs: Logs,
    pub shelves: Shelves,
}

impl Sessions {
    pub async fn open(
        config: &Config,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let logs = Logs::open(config, cluster, previous.map(|it| &it.logs)).await?;
        let ttl_seconds = config.sessions.ttl_seconds;
        let cache = SessionCache::new(ttl_seconds, cluster, previous.map(|it| &it.cache));
        let index = Index::new(logs.backend.clone(), previous.map(|it| &it.index));
        let shelves = Shelves::new(ttl_seconds, cluster, previous.map(|it| &it.shelves));
        Ok(Self { cache, index, logs, shelves })
    }
}

fn redis_key(kind: &str, key: &Digest) -> String {
    [REDIS_PREFIX, kind, ":", &hex::encode(key)].concat()
}
