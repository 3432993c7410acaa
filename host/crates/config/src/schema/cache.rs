//! `[cache]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TERABYTE_MB, YEAR_MS};
use crate::Secret;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub enabled: bool,
    pub r#type: CacheType,
    /// Required with `type = "redis"`.
    pub redis: Option<Redis>,
    /// How long a reply is kept.
    #[schemars(range(min = 1, max = YEAR_MS / 1000))]
    pub ttl_seconds: u64,
    /// The most that the cache holds.
    #[schemars(range(min = 1, max = TERABYTE_MB))]
    pub max_size_mb: u64,
    /// `shared` lets callers reuse each other's replies.
    pub scope: CacheScope,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            enabled: false,
            r#type: CacheType::Memory,
            redis: None,
            ttl_seconds: 300,
            max_size_mb: 256,
            scope: CacheScope::Key,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheType {
    Memory,
    Redis,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheScope {
    Key,
    Shared,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Redis {
    /// `host:port`.
    pub addr: Option<String>,
    /// `redis://`, `redis+sentinel://` or `redis+cluster://`, in place of `addr`. `rediss` is TLS.
    pub url: Option<Secret>,
    pub password: Option<Secret>,
    /// The password of the Sentinels, if it is not that of the data.
    pub sentinel_password: Option<Secret>,
    pub db: Option<u32>,
    /// The most connections to open.
    #[schemars(range(min = 1, max = 1024))]
    pub pool_size: usize,
}

impl Default for Redis {
    fn default() -> Self {
        Self {
            addr: None,
            url: None,
            password: None,
            sentinel_password: None,
            db: None,
            pool_size: 10,
        }
    }
}
