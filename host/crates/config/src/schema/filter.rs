//! `[[filters]]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Options;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Unique; shown by `explain` and in a request's timeline.
    #[schemars(length(min = 1))]
    pub name: String,
    /// `redact`, or a filter component under `[plugins]`.
    #[schemars(length(min = 1))]
    pub plugin: String,
    /// Globs of the models and groups that it guards; by default all.
    pub models: Option<Vec<String>>,
    /// The names of the keys whose calls it sees; by default every caller's.
    pub keys: Option<Vec<String>>,
    /// The names of the teams whose calls it sees; by default every caller's.
    pub teams: Option<Vec<String>>,
    /// An expression over the request, which must hold for the filter to run.
    #[schemars(length(min = 1))]
    pub condition: Option<String>,
    /// Handed to the plugin, over its own `options`.
    #[serde(default)]
    pub options: Options,
}
