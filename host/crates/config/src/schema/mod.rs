//! The shape of `config.toml`. Doc comments here become the JSON Schema's descriptions.

mod access;
mod cache;
mod catalog;
mod cluster;
mod database;
mod filter;
mod intent;
mod model;
mod oidc;
mod plugin;
mod provider;
mod request_log;
mod routing;
mod server;
mod sessions;
mod telemetry;
mod workflow;

use std::collections::BTreeMap;
use std::sync::Arc;

use agentrouter_catalog::Catalog;
use schemars::JsonSchema;
use serde::Deserialize;

pub use access::*;
pub use cache::*;
pub use catalog::*;
pub use cluster::*;
pub use database::*;
pub use filter::*;
pub use intent::*;
pub use model::*;
pub use oidc::*;
pub use plugin::*;
pub use provider::*;
pub use request_log::*;
pub use routing::*;
pub use server::*;
pub use sessions::*;
pub use telemetry::*;
pub use workflow::*;

// Upper bounds keep arithmetic on times and sizes from overflowing.
const YEAR_MS: u64 = 365 * 24 * 3600 * 1000;
const TERABYTE_MB: u64 = 1 << 20;

/// Free-form options for a plugin.
pub type Options = serde_json::Map<String, serde_json::Value>;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The listener that clients use.
    pub server: Server,
    /// The listener for the console, metrics and the admin API.
    pub admin: Admin,
    pub log: Log,
    /// The record of each request, which the console searches.
    pub request_log: RequestLog,
    /// Where traces go.
    pub telemetry: Telemetry,
    /// Upstreams whose models are targets, as `PROVIDER/ID`.
    pub providers: Vec<Provider>,
    /// Other names for targets: each has one, or a list of a target and its fallbacks.
    #[schemars(extend("default" = {}))]
    pub aliases: BTreeMap<String, Names>,
    /// The files that `${file:PATH}` has read.
    #[serde(skip)]
    pub files: Vec<std::path::PathBuf>,
    /// The upstream models.
    pub model_list: Vec<Model>,
    /// Additions to what the gateway knows about models.
    #[serde(rename = "catalog")]
    pub catalog_settings: CatalogSettings,
    /// What is known about providers and their models.
    #[serde(skip)]
    pub catalog: Arc<Catalog>,
    /// Settings for groups of models, by name.
    pub groups: BTreeMap<String, Group>,
    /// What to do when every candidate has failed.
    pub retry: Retry,
    /// When to stop calling a failing model.
    pub circuit_breaker: CircuitBreaker,
    /// How requests wait for a full model.
    pub queue: Queue,
    pub routing: Routing,
    /// The first rule that matches chooses the target.
    pub routing_rules: Vec<Rule>,
    /// Plugins that see every upstream call, in this order.
    pub filters: Vec<Filter>,
    /// How a request's intent is worked out.
    pub intent: IntentSettings,
    /// What requests may ask for, each with its examples.
    pub intents: Vec<Intent>,
    /// Targets that use several models for one request.
    pub workflows: Vec<Workflow>,
    /// Client keys. With any, every other caller gets 401.
    pub keys: Vec<Key>,
    /// Limits and a budget that several keys share.
    pub teams: Vec<Team>,
    /// Lets people sign in through an OpenID Connect issuer, whose JWTs also serve as keys.
    pub oidc: Option<Oidc>,
    /// Token buckets; a request must pass all of them.
    pub rate_limit: RateLimit,
    /// Shares state between gateways.
    pub cluster: Cluster,
    /// Where the ledger, run-time keys and the request log are kept.
    pub database: Database,
    /// Reuses replies to identical requests.
    pub cache: Cache,
    /// Affinity and stored history.
    pub sessions: Sessions,
    /// WASM components, by name. A built-in's name replaces it.
    pub plugins: BTreeMap<String, Plugin>,
}
