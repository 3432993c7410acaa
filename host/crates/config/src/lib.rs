//! Reads `config.toml` strictly, and explains what is wrong with it.

mod catalog;
mod checks;
mod cloud;
mod complete;
mod convert;
mod credentials;
mod directory;
mod endpoint;
mod entry;
mod excerpt;
mod expand;
mod expiry;
mod network;
mod problem;
mod providers;
mod redis_address;
mod report;
mod schema;
mod secret;
mod shape;
mod source;
mod suggest;
mod summary;
mod tariff;
#[cfg(test)]
mod tests;

pub use agentrouter_catalog::{Catalog, Facts, Glob, Preset, undated};
pub use catalog::today;
pub use cloud::google_credentials_file;
pub use complete::{Origin, Origins};
pub use directory::{Directory, is_glob};
pub use endpoint::Endpoint;
pub use entry::Checked;
pub use expiry::Expiry;
pub use problem::{KeyPath, Problem, Step};
pub use redis_address::{RedisAddress, RedisTopology};
pub use report::{MAX_SHOWN, Report};
pub use schema::*;
pub use secret::{HIDDEN, SHORTEST_LIKELY_SECRET, Scrubber, Secret};
pub use shape::json_schema;
pub use source::Source;
pub use suggest::did_you_mean;
pub use summary::Summary;
pub use tariff::{BillingFacts, Tariff};
