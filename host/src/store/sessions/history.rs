//! Logs of entries that must not be lost. A log lasts until it has gone unused for the time to
//! live.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use bytes::Bytes;
use redis::{Script, ScriptInvocation};

use super::local::Database;
use super::redis_key;
use crate::store::{Digest, Redis};

static READ: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "
    redis.call('EXPIRE', KEYS[1], ARGV[1])
    return redis.call('LRANGE', KEYS[1], 0, -1)",
    )
});

/// The arguments are the time to live, whether to clear, how many entries to forget, those
/// entries, and then the ones to append.
static WRITE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "
    if ARGV[2] == '1' then redis.call('DEL', KEYS[1]) end
    for position = 4, #ARGV do
      if position < 4 + ARGV[3] then
        redis.call('LREM', KEYS[1], 1, ARGV[position])
      else
        redis.call('RPUSH', KEYS[1], ARGV[position])
      end
    end
    redis.call('EXPIRE', KEYS[1], ARGV[1])",
    )
});

const NO_REDIS: &str = "Redis is not answering";

/// One atomic change to a log.
#[derive(Default)]
pub struct Write {
    pub log: Digest,
    /// Removes every entry first.
    pub clear: bool,
    /// Entries to remove. They are named by content, so two writers may name the same ones.
    pub forget: Vec<Bytes>,
    pub append: Vec<Bytes>,
}

pub struct History {
    backend: Backend,
    ttl_seconds: u64,
}

#[derive(Clone)]
enum Backend {
    Local(Database),
    Cluster(Arc<Redis>),
}

impl History {
    pub(super) async fn open(
        data_dir: &Path,
        cluster: Option<&Arc<Redis>>,
        ttl_seconds: u64,
    ) -> Result<Self> {
        let backend = match cluster {
            Some(redis) => Backend::Cluster(redis.clone()),
            None => Backend::Local(Database::open(data_dir.join("sessions.sqlite")).await?),
        };
        Ok(Self { backend, ttl_seconds })
    }

    pub(super) fn with_ttl(&self, ttl_seconds: u64) -> Self {
        Self { backend: self.backend.clone(), ttl_seconds }
    }

    /// Oldest first.
    pub async fn read(&self, log: Digest) -> Result<Vec<Bytes>> {
        let entries: Vec<Vec<u8>> = match &self.backend {
            Backend::Local(database) => database.read(log, self.ttl_seconds).await?,
            Backend::Cluster(redis) => {
                redis.eval(&self.call(&READ, &log)).await.context(NO_REDIS)?
            }
        };
        Ok(entries.into_iter().map(Bytes::from).collect())
    }

    pub async fn write(&self, write: Write) -> Result<()> {
        match &self.backend {
            Backend::Local(database) => database.write(write, self.ttl_seconds).await,
            Backend::Cluster(redis) => {
                let mut call = self.call(&WRITE, &write.log);
                call.arg(u8::from(write.clear)).arg(write.forget.len());
                for entry in write.forget.iter().chain(&write.append) {
                    call.arg(&entry[..]);
                }
                redis.eval(&call).await.context(NO_REDIS)
            }
        }
    }

    /// Removes the logs that have expired, which Redis does by itself.
    pub async fn sweep(&self) {
        if let Backend::Local(database) = &self.backend
            && let Err(error) = database.sweep().await
        {
            tracing::warn!(error = format!("{error:#}"), "cannot remove expired sessions");
        }
    }

    fn call<'a>(&self, script: &'a Script, log: &Digest) -> ScriptInvocation<'a> {
        let mut call = script.key(redis_key("log", log));
        call.arg(self.ttl_seconds);
        call
    }
}
