//! The shape of `config.toml`. Doc comments here become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Secret;

// Upper bounds keep arithmetic on times and sizes from overflowing.
const YEAR_MS: u64 = 365 * 24 * 3600 * 1000;
const TERABYTE_MB: u64 = 1 << 20;

/// Free-form options for a plugin.
pub type Options = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub admin: Admin,
    pub log: Log,
    pub model_list: Vec<Model>,
    pub groups: BTreeMap<String, Group>,
    pub retry: Retry,
    pub circuit_breaker: CircuitBreaker,
    pub queue: Queue,
    pub routing: Routing,
    pub routing_rules: Vec<Rule>,
    pub keys: Vec<Key>,
    pub rate_limit: RateLimit,
    pub cache: Cache,
    pub plugins: BTreeMap<String, Plugin>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub host: String,
    /// 0 picks a free port.
    pub port: u16,
    /// 0: one per core.
    #[schemars(range(max = 1024))]
    pub workers: usize,
    /// The longest silence of an upstream (504) or of a client's body (408).
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub read_timeout_ms: u64,
    /// The longest stalled write to a client.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub write_timeout_ms: u64,
    /// How long an idle connection or an unfinished request head is kept.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub idle_timeout_ms: u64,
    /// A stream that has been silent this long gets a keep-alive.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub keep_alive_ms: u64,
    #[schemars(range(min = 1024, max = 16 << 20))]
    pub max_header_bytes: usize,
    /// Counted after decompression.
    #[schemars(range(min = 1))]
    pub max_body_bytes: usize,
    /// How long requests in flight may take after SIGTERM.
    #[schemars(range(max = YEAR_MS))]
    pub drain_timeout_ms: u64,
    /// Addresses or networks that may set X-Forwarded-For.
    pub trusted_proxies: Vec<String>,
    /// A request with any other Origin gets 403.
    pub cors_origins: Vec<String>,
    /// Allows listening beyond loopback with provider credentials and no `[[keys]]`.
    pub allow_anonymous: bool,
    /// Where state is kept; by default the user's state folder.
    #[schemars(length(min = 1), extend("default" = null))]
    pub data_dir: PathBuf,
    pub tls: Option<Tls>,
}

impl Default for Server {
    fn default() -> Self {
        let state = dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_default();
        Self {
            host: "127.0.0.1".to_owned(),
            port: 8000,
            workers: 0,
            read_timeout_ms: 300_000,
            write_timeout_ms: 60_000,
            idle_timeout_ms: 75_000,
            keep_alive_ms: 15_000,
            max_header_bytes: 32_768,
            max_body_bytes: 64 << 20,
            drain_timeout_ms: 30_000,
            trusted_proxies: Vec::new(),
            cors_origins: Vec::new(),
            allow_anonymous: false,
            data_dir: state.join("agentrouter"),
            tls: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// A PEM file with the certificate chain.
    #[schemars(length(min = 1))]
    pub cert: PathBuf,
    /// A PEM file with the private key.
    #[schemars(length(min = 1))]
    pub key: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub host: String,
    /// If left out, 9700 is tried, and the gateway serves even if it is taken.
    pub port: Option<u16>,
    /// Required beyond loopback.
    #[schemars(length(min = 1))]
    pub token: Option<Secret>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { host: "127.0.0.1".to_owned(), port: None, token: None }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    /// `info` logs each request; `debug` each routing decision and attempt.
    pub level: LogLevel,
    pub format: LogFormat,
    /// By default, standard error.
    #[schemars(length(min = 1))]
    pub file: Option<PathBuf>,
    pub rotation: bool,
    #[schemars(range(min = 1, max = TERABYTE_MB))]
    pub max_size_mb: u64,
    pub max_backups: usize,
    #[schemars(range(min = 1, max = 36_500))]
    pub max_age_days: u64,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            level: LogLevel::Info,
            format: LogFormat::Text,
            file: None,
            rotation: true,
            max_size_mb: 100,
            max_backups: 5,
            max_age_days: 7,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[schemars(length(min = 1))]
    pub name: String,
    /// A base URL, with or without `/v1`, or an operation's full URL. Only `echo` needs none.
    pub endpoint: Option<String>,
    /// A built-in adapter, or a name under `[plugins]`.
    #[schemars(length(min = 1))]
    pub model_type: String,
    /// The upstream's id for the model; by default, `name`.
    #[schemars(length(min = 1))]
    pub model: Option<String>,
    pub api_key: Option<Secret>,
    /// Sent with every call to the upstream.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// An outbound proxy's URL; by default, from HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
    pub proxy: Option<Secret>,
    /// The APIs that this upstream speaks itself; by default, the adapter's.
    pub apis: Option<Vec<String>>,
    #[serde(default = "yes")]
    pub enabled: bool,
    /// Requests in flight, streams included; by default unlimited.
    #[schemars(range(min = 1))]
    pub capacity: Option<u32>,
    /// By default, `name`.
    #[schemars(length(min = 1))]
    pub group: Option<String>,
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub weight: u32,
    /// A higher tier serves only when lower ones cannot.
    #[serde(default = "one")]
    pub tier: u32,
    /// Overrides `server.read_timeout_ms`.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub timeout_ms: Option<u64>,
    #[serde(default = "five_seconds")]
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub connect_timeout_ms: u64,
    pub health_check: Option<HealthCheck>,
    #[schemars(range(min = 1))]
    pub context_window: Option<u32>,
    /// A larger `max_tokens` is clamped.
    #[schemars(range(min = 1))]
    pub max_output_tokens: Option<u32>,
    #[serde(default)]
    pub supports: Supports,
    /// Handed to the adapter.
    #[serde(default)]
    pub options: Options,
    /// Keys left out here come from `[retry]`.
    #[serde(default)]
    pub retry: Retry,
    /// Keys left out here come from `[circuit_breaker]`.
    #[serde(default)]
    pub circuit_breaker: CircuitBreaker,
    /// Keys left out here come from `[queue]`.
    #[serde(default)]
    pub queue: Queue,
}

impl Model {
    pub fn group(&self) -> &str {
        self.group.as_deref().unwrap_or(&self.name)
    }

    pub fn upstream_id(&self) -> &str {
        self.model.as_deref().unwrap_or(&self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// Starts at the endpoint's origin.
    pub path: String,
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub timeout_ms: u64,
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub interval_ms: u64,
}

impl Default for HealthCheck {
    fn default() -> Self {
        Self { path: "/health".to_owned(), timeout_ms: 5000, interval_ms: 30_000 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Supports {
    pub tools: bool,
    pub vision: bool,
}

impl Default for Supports {
    fn default() -> Self {
        Self { tools: true, vision: true }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Group {
    pub strategy: Strategy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    #[default]
    Weighted,
    LeastBusy,
    LowestLatency,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// Further rounds, after every candidate has failed.
    #[schemars(range(max = 100))]
    pub attempts: u32,
    /// Doubles each round, with jitter. An upstream's Retry-After wins.
    #[schemars(range(max = YEAR_MS))]
    pub backoff_ms: u64,
    /// Retries a model that timed out, whose generation may still be billed.
    pub on_timeout: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 2, backoff_ms: 1000, on_timeout: false }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CircuitBreaker {
    /// Failures in a row that open the breaker.
    #[schemars(range(min = 1))]
    pub failure_threshold: u32,
    /// The wait before one trial request is let through.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub recovery_timeout_ms: u64,
}

impl Default for CircuitBreaker {
    fn default() -> Self {
        Self { failure_threshold: 5, recovery_timeout_ms: 30_000 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Queue {
    /// Requests that may wait for a full model.
    pub max_waiting: usize,
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub timeout_ms: u64,
}

impl Default for Queue {
    fn default() -> Self {
        Self { max_waiting: 1000, timeout_ms: 30_000 }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// The target when no rule matches and the request's `model` names none.
    pub default_model: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[schemars(length(min = 1))]
    pub name: String,
    /// Higher first; ties in file order.
    #[serde(default)]
    pub priority: i64,
    #[serde(default)]
    pub r#match: Match,
    #[schemars(length(min = 1))]
    pub condition: Option<String>,
    /// A router component that must also agree, and may choose the target.
    #[schemars(length(min = 1))]
    pub plugin: Option<String>,
    /// Required unless `plugin` chooses.
    #[schemars(length(min = 1))]
    pub target_model: Option<String>,
    /// One name or a list.
    #[serde(default)]
    pub fallback_model: Names,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    pub method: Option<String>,
    /// A regex over the whole path.
    #[schemars(length(min = 1))]
    pub path: Option<String>,
    /// A regex over the media type, ignoring case and parameters.
    pub content_type: Option<String>,
}

impl Match {
    pub fn path_regex(&self) -> Option<Result<regex::Regex, regex::Error>> {
        self.path.as_ref().map(|path| regex::Regex::new(&format!("^(?:{path})$")))
    }

    pub fn content_type_regex(&self) -> Option<Result<regex::Regex, regex::Error>> {
        self.content_type
            .as_ref()
            .map(|media_type| regex::Regex::new(&format!("(?i)^(?:{media_type})$")))
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    #[schemars(length(min = 1))]
    pub name: String,
    #[schemars(length(min = 1))]
    pub key: Option<Secret>,
    /// The key's SHA-256 in hex, in place of `key`.
    #[schemars(length(min = 1), extend("writeOnly" = true))]
    pub key_sha256: Option<String>,
    /// The targets that this key may reach by any route; by default all.
    pub models: Option<Vec<String>>,
    /// With `burst`, overrides `rate_limit.per_key`.
    #[schemars(range(min = 1))]
    pub requests_per_minute: Option<u32>,
    #[schemars(range(min = 1))]
    pub burst: Option<u32>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimit {
    pub global: Option<Rate>,
    pub per_ip: Option<Rate>,
    pub per_key: Option<Rate>,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    #[schemars(range(min = 1))]
    pub requests_per_minute: u32,
    /// The requests that may come at once; by default, a minute's worth.
    #[schemars(range(min = 1))]
    pub burst: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    pub enabled: bool,
    pub r#type: CacheType,
    pub redis: Option<Redis>,
    #[schemars(range(min = 1, max = YEAR_MS / 1000))]
    pub ttl_seconds: u64,
    #[schemars(range(min = 1, max = TERABYTE_MB))]
    pub max_size_mb: u64,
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

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CacheType {
    Memory,
    Redis,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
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
    /// `redis://` or `rediss://`, in place of `addr`.
    pub url: Option<Secret>,
    pub password: Option<Secret>,
    pub db: Option<u32>,
    /// The most connections to open.
    #[schemars(range(min = 1, max = 1024))]
    pub pool_size: usize,
}

impl Default for Redis {
    fn default() -> Self {
        Self { addr: None, url: None, password: None, db: None, pool_size: 10 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    #[schemars(length(min = 1))]
    pub path: PathBuf,
    /// Refuses a file with any other SHA-256.
    pub sha256: Option<String>,
    #[serde(default)]
    pub options: Options,
    /// The most memory of one instance.
    #[serde(default = "plugin_memory_mb")]
    #[schemars(range(min = 1, max = 4096))]
    pub memory_mb: usize,
    /// The longest call.
    #[serde(default = "one_second")]
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub timeout_ms: u64,
}

fn yes() -> bool {
    true
}

fn one() -> u32 {
    1
}

fn one_second() -> u64 {
    1000
}

fn five_seconds() -> u64 {
    5000
}

fn plugin_memory_mb() -> usize {
    256
}
