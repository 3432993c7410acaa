//! `[database]`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Secret;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Database {
    /// A `postgres://` URL. Without it, each gateway keeps SQLite files in `server.data_dir`.
    pub url: Option<Secret>,
}
