//! Stored replies, in memory or in Redis.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use moka::policy::EvictionPolicy;
use redis::Cmd;
use serde::{Deserialize, Serialize};

use crate::config::{self, CacheType};
use crate::store::{Digest, Redis, Script};

/// The format's version is in the key, so gateways of different versions can share a Redis.
const REDIS_PREFIX: &str = "agentrouter:cache:2:";
/// No larger reply is stored, and a call in flight buffers no more than this.
const MAX_REPLY_BYTES: u64 = 16 << 20;
/// What keeping an entry costs beyond its body.
const ENTRY_BYTES: usize = 256;

static PUT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("put.lua")));

/// What a reply's headers say of how it was made.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// The `model_list` entry that answered.
    pub model: String,
    pub streamed: bool,
    /// A fallback's reply is shared with those who wait for it, but never stored.
    #[serde(skip)]
    pub fallback: Option<&'static str>,
    pub dropped: Vec<String>,
    pub truncated: usize,
}

pub struct CachedReply {
    pub origin: Origin,
    /// In Unix seconds.
    pub stored_at: u64,
    pub body: Bytes,
}

pub struct Cache {
    pub config: config::Cache,
    backend: Backend,
}

enum Backend {
    Memory(moka::sync::Cache<Digest, Arc<CachedReply>>),
    Redis(Arc<Redis>),
}

impl Cache {
    pub fn new(config: &config::Cache) -> redis::RedisResult<Self> {
        let capacity = config.max_size_mb << 20;
        let backend = match config.r#type {
            CacheType::Redis => {
                Backend::Redis(Redis::new(&config.redis.clone().unwrap_or_default())?)
            }
            CacheType::Memory => Backend::Memory(
                moka::sync::Cache::builder()
                    .max_capacity(capacity)
                    // The default would turn new replies away from a full cache.
                    .eviction_policy(EvictionPolicy::lru())
                    .weigher(|_, reply: &Arc<CachedReply>| {
                        reply.weight().try_into().unwrap_or(u32::MAX)
                    })
                    .time_to_live(Duration::from_secs(config.ttl_seconds))
                    .build(),
            ),
        };
        Ok(Self { config: config.clone(), backend })
    }

    /// The size of the largest reply that is stored.
    pub fn max_reply_bytes(&self) -> usize {
        ((self.config.max_size_mb << 20) / 4).min(MAX_REPLY_BYTES) as usize
    }

    pub fn redis(&self) -> Option<&Redis> {
        match &self.backend {
            Backend::Redis(redis) => Some(redis),
            Backend::Memory(_) => None,
        }
    }

    pub async fn get(&self, key: &Digest) -> Option<Arc<CachedReply>> {
        match &self.backend {
            Backend::Memory(replies) => replies.get(key),
            Backend::Redis(redis) => {
                let mut command = redis::cmd("GET");
                command.arg(redis_key(key));
                let stored: Vec<u8> = Box::pin(redis.run::<Option<_>>(&command)).await??;
                let head = memchr::memchr(b'\n', &stored)?;
                let (origin, stored_at) = serde_json::from_slice(&stored[..head]).ok()?;
                let body = Bytes::from(stored).slice(head + 1..);
                Some(Arc::new(CachedReply { origin, stored_at, body }))
            }
        }
    }

    pub async fn put(&self, key: Digest, reply: CachedReply) {
        match &self.backend {
            Backend::Memory(replies) => {
                replies.insert(key, Arc::new(reply));
                // Evicting at once makes the capacity a strict bound.
                replies.run_pending_tasks();
            }
            Backend::Redis(redis) => {
                let head = serde_json::json!([reply.origin, reply.stored_at]).to_string();
                let (key, ttl_ms) = (redis_key(&key), self.config.ttl_seconds * 1000);
                let set =
                    Cmd::pset_ex(&key, [head.as_bytes(), b"\n", &reply.body].concat(), ttl_ms);
                let index = ["expiries", "sizes"].map(|name| [REDIS_PREFIX, name].concat());
                let put = PUT.call(index.into()).in_one_slot("cache").arg(&key).arg(reply.weight());
                let put = put.arg(ttl_ms).arg(self.config.max_size_mb << 20);
                let storing = join(redis.run::<()>(&set), redis.eval::<Vec<String>>(&put));
                let (_, evicted) = Box::pin(storing).await;
                if let Some(evicted) = evicted.filter(|evicted| !evicted.is_empty()) {
                    Box::pin(redis.run::<()>(&Cmd::del(evicted))).await;
                }
            }
        }
    }
}

impl CachedReply {
    fn weight(&self) -> usize {
        let dropped = self.origin.dropped.iter().map(|hint| hint.len() + size_of::<String>());
        self.body.len() + dropped.sum::<usize>() + ENTRY_BYTES
    }
}

fn redis_key(key: &Digest) -> String {
    [REDIS_PREFIX, &hex::encode(key)].concat()
}
