//! Logs of entries that must not be lost. A log lasts until it has gone unused for the time to
//! live.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::local::LocalLogs;
use super::redis_key;
use super::write::Write;
use crate::config::Config;
use crate::store::{Digest, Redis};

pub(super) const NO_REDIS: &str = "Redis is not answering";

pub struct Logs {
    pub(super) backend: Backend,
    ttl_seconds: u64,
}

#[derive(Clone)]
pub(super) enum Backend {
    Local(LocalLogs),
    Cluster(Arc<Redis>),
}

impl Logs {
    pub(super) async fn open(
        config: &Config,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let (folder, ttl_seconds) = (&config.server.data_dir, config.sessions.ttl_seconds);
        let backend = match (previous, cluster) {
            (Some(previous), _) => previous.backend.clone(),
            (None, Some(redis)) => Backend::Cluster(redis.clone()),
            (None, None) => Backend::Local(LocalLogs::new(folder.join("sessions.sqlite"))),
        };
        if let (true, Backend::Local(local)) = (config.sessions.history, &backend) {
            // An empty write creates the file, which shows at load whether it can be used.
            local.write(Vec::new(), ttl_seconds).await?;
        }
        Ok(Self { backend, ttl_seconds })
    }

    /// Returns a log's entries, oldest first.
    pub async fn read(&self, log: Digest) -> Result<Vec<Bytes>> {
        let (entries,): (Vec<Vec<u8>>,) = match &self.backend {
            Backend::Local(local) => (local.read(log, self.ttl_seconds).await?,),
            Backend::Cluster(redis) => {
                let (key, mut commands) = (redis_key("log", &log), redis::pipe());
                commands.expire(&key, self.ttl_seconds as i64).ignore().lrange(&key, 0, -1);
                redis.transfer(&commands).await.context(NO_REDIS)?
            }
        };
        Ok(entries.into_iter().map(Bytes::from).collect())
    }

    pub async fn note<T: DeserializeOwned>(&self, log: Digest) -> Result<Option<T>> {
        Ok(self.read(log).await?.first().and_then(|entry| serde_json::from_slice(entry).ok()))
    }

    /// Makes all of the changes in one step, or on a Redis Cluster in one step for each log.
    pub async fn write(&self, mut writes: Vec<Write>) -> Result<()> {
        let redis = match &self.backend {
            Backend::Local(local) => return local.write(writes, self.ttl_seconds).await,
            Backend::Cluster(redis) => redis,
        };
        // A note may point into a log, and must not be there before what it points to.
        writes.sort_by_key(|write| write.is_note);
        let mut commands = redis::pipe();
        for Write { log, clear, forget, append, .. } in writes {
            let key = redis_key("log", &log);
            if clear {
                commands.del(&key);
            }
            forget.iter().for_each(|entry| _ = commands.lrem(&key, 1, &entry[..]));
            append.iter().for_each(|entry| _ = commands.rpush(&key, &entry[..]));
            commands.expire(&key, self.ttl_seconds as i64);
        }
        redis.transfer(commands.atomic()).await.context(NO_REDIS)
    }

    /// Removes the logs that have expired, which Redis does by itself.
    pub async fn sweep(&self) {
        if let Backend::Local(local) = &self.backend
            && let Err(error) = local.sweep().await
        {
            tracing::warn!(error = format!("{error:#}"), "cannot remove expired sessions");
        }
    }
}
