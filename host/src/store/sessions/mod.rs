//! What is kept of sessions: on this machine, or in a cluster's Redis.

mod hints;
mod history;
mod local;

use std::sync::Arc;

pub use hints::Hints;
pub use history::{History, Write};

use super::{Digest, Redis};
use crate::config::Config;

/// The format's version is in the key, so gateways of different versions can share a Redis.
const REDIS_PREFIX: &str = "agentrouter:sessions:1:";

pub struct Sessions {
    pub hints: Hints,
    /// Present if history is on.
    pub history: Option<History>,
}

impl Sessions {
    pub async fn open(
        config: &Config,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let ttl_seconds = config.sessions.ttl_seconds;
        let history = match previous.and_then(|previous| previous.history.as_ref()) {
            _ if !config.sessions.history => None,
            Some(history) => Some(history.with_ttl(ttl_seconds)),
            None => Some(History::open(&config.server.data_dir, cluster, ttl_seconds).await?),
        };
        let hints = Hints::new(ttl_seconds, cluster, previous.map(|previous| &previous.hints));
        Ok(Self { hints, history })
    }
}

fn redis_key(kind: &str, key: &Digest) -> String {
    [REDIS_PREFIX, kind, ":", &hex::encode(key)].concat()
}
