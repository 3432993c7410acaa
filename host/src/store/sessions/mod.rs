//! What is kept of sessions: on this machine, or in a cluster's Redis.

mod hints;
mod local;
mod logs;

use std::sync::Arc;

pub use hints::Hints;
pub use logs::{Logs, Write};

use super::{Digest, Redis};
use crate::config::Config;

/// The format's version is in the key, so gateways of different versions can share a Redis.
const REDIS_PREFIX: &str = "agentrouter:sessions:1:";

pub struct Sessions {
    pub hints: Hints,
    pub logs: Logs,
}

impl Sessions {
    pub async fn open(
        config: &Config,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
    ) -> anyhow::Result<Self> {
        let ttl_seconds = config.sessions.ttl_seconds;
        let earlier = previous.map(|previous| &previous.logs);
        let logs = Logs::new(&config.server.data_dir, cluster, ttl_seconds, earlier);
        if config.sessions.history {
            logs.prepare().await?;
        }
        let hints = Hints::new(ttl_seconds, cluster, previous.map(|previous| &previous.hints));
        Ok(Self { hints, logs })
    }
}

fn redis_key(kind: &str, key: &Digest) -> String {
    [REDIS_PREFIX, kind, ":", &hex::encode(key)].concat()
}
