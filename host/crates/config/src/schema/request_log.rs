//! `[request_log]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::TERABYTE_MB;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RequestLog {
    /// How long each request's record is kept. With 0, nothing is stored.
    #[schemars(range(min = 0, max = 36_500), extend("default" = 30))]
    pub days: f64,
    /// Keeps prompts and replies too. A key's or a team's `capture` overrides it.
    pub capture: bool,
    /// Beyond this size, the oldest requests are deleted early.
    #[schemars(range(min = 1, max = TERABYTE_MB))]
    pub max_size_mb: u64,
}

impl Default for RequestLog {
    fn default() -> Self {
        Self { days: 30.0, capture: false, max_size_mb: 10_240 }
    }
}

impl RequestLog {
    pub fn is_on(&self) -> bool {
        self.days > 0.0
    }

    pub fn retention(&self) -> Duration {
        Duration::try_from_secs_f64(self.days * 86_400.0).unwrap_or_default()
    }
}
