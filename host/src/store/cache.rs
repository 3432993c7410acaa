//! Stored replies, in memory or in Redis.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::Redis;
use crate::config::{self, CacheType};

/// The format's version is in the key, so gateways of different versions can share a Redis.
const REDIS_PREFIX: &str = "agentrouter:cache:1:";

pub type CacheKey = [u8; 32];

#[derive(Clone)]
pub struct CachedReply {
    /// The `model_list` entry that answered.
    pub model: String,
    pub streamed: bool,
    pub body: Bytes,
}

pub struct Cache {
    pub config: config::Cache,
    backend: Backend,
}

enum Backend {
    Memory(moka::sync::Cache<CacheKey, CachedReply>),
    Redis(Arc<Redis>),
}

impl Cache {
    pub fn new(config: &config::Cache) -> redis::RedisResult<Self> {
        let backend = match config.r#type {
            CacheType::Redis => {
                Backend::Redis(Redis::new(&config.redis.clone().unwrap_or_default())?)
            }
            CacheType::Memory => Backend::Memory(
                moka::sync::Cache::builder()
                    .max_capacity(config.max_size_mb.saturating_mul(1 << 20))
                    .weigher(|_, reply: &CachedReply| {
                        (reply.body.len() + 256).try_into().unwrap_or(u32::MAX)
                    })
                    .time_to_live(Duration::from_secs(config.ttl_seconds))
                    .build(),
            ),
        };
        Ok(Self { config: config.clone(), backend })
    }

    pub fn redis(&self) -> Option<&Redis> {
        match &self.backend {
            Backend::Redis(redis) => Some(redis),
            Backend::Memory(_) => None,
        }
    }

    /// One reply may take a quarter of the cache.
    pub fn max_reply_bytes(&self) -> usize {
        usize::try_from(self.config.max_size_mb.saturating_mul(1 << 18)).unwrap_or(usize::MAX)
    }

    pub async fn get(&self, key: &CacheKey) -> Option<CachedReply> {
        match &self.backend {
            Backend::Memory(replies) => replies.get(key),
            Backend::Redis(redis) => {
                let stored: Vec<u8> =
                    redis.run::<Option<_>>(redis::cmd("GET").arg(redis_key(key))).await??;
                let head = memchr::memchr(b'\n', &stored)?;
                let (model, streamed) = serde_json::from_slice(&stored[..head]).ok()?;
                Some(CachedReply { model, streamed, body: Bytes::from(stored).slice(head + 1..) })
            }
        }
    }

    pub async fn put(&self, key: CacheKey, reply: CachedReply) {
        match &self.backend {
            _ if reply.body.len() > self.max_reply_bytes() => {}
            Backend::Memory(replies) => replies.insert(key, reply),
            Backend::Redis(redis) => {
                let head = serde_json::json!([reply.model, reply.streamed]).to_string();
                let stored = [head.as_bytes(), b"\n", &reply.body].concat();
                redis
                    .run::<()>(
                        redis::cmd("SET")
                            .arg(redis_key(&key))
                            .arg(stored)
                            .arg("EX")
                            .arg(self.config.ttl_seconds),
                    )
                    .await;
            }
        }
    }
}

fn redis_key(key: &CacheKey) -> String {
    [REDIS_PREFIX, &hex::encode(key)].concat()
}
