//! `[[keys]]`, `[[teams]]` and `[rate_limit]`.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Config, Expiry, Secret};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Key {
    /// Unique; stands for the key in logs and conditions.
    #[schemars(length(min = 1))]
    pub name: String,
    /// What the client sends.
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
    /// The requests that may come at once; by default, a minute's worth.
    #[schemars(range(min = 1))]
    pub burst: Option<u32>,
    /// Input and output together.
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u32>,
    /// Requests in flight at once, streams included.
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<u32>,
    /// What the key may spend, at the models' prices.
    pub budget: Option<Budget>,
    /// The team whose limits, budget and `models` bind the key as well.
    #[schemars(length(min = 1))]
    pub team: Option<String>,
    /// The last day on which the key works, in UTC, or the moment at which it stops.
    pub expires: Option<Expiry>,
    /// Whether the request log keeps its prompts and replies; by default as for its team.
    pub capture: Option<bool>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Team {
    /// Unique; stands for the team in keys, conditions and reports.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The targets that its keys may reach by any route; by default all.
    pub models: Option<Vec<String>>,
    /// For all of its keys together.
    #[schemars(range(min = 1))]
    pub requests_per_minute: Option<u32>,
    /// The requests that may come at once; by default, a minute's worth.
    #[schemars(range(min = 1))]
    pub burst: Option<u32>,
    /// Input and output together.
    #[schemars(range(min = 1))]
    pub tokens_per_minute: Option<u32>,
    /// Requests in flight at once, streams included.
    #[schemars(range(min = 1))]
    pub max_concurrent: Option<u32>,
    /// What its keys may spend together, at the models' prices.
    pub budget: Option<Budget>,
    /// Whether the request log keeps its keys' prompts and replies.
    pub capture: Option<bool>,
}

/// The settings of a key or of a team, read in one way.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub name: &'a str,
    pub models: Option<&'a [String]>,
    pub requests_per_minute: Option<u32>,
    pub burst: Option<u32>,
    pub tokens_per_minute: Option<u32>,
    pub max_concurrent: Option<u32>,
    pub budget: Option<&'a Budget>,
    pub capture: Option<bool>,
    pub expires: Option<Expiry>,
}

macro_rules! terms_of {
    ($entry:ident, $expires:expr) => {
        Terms {
            name: &$entry.name,
            models: $entry.models.as_deref(),
            requests_per_minute: $entry.requests_per_minute,
            burst: $entry.burst,
            tokens_per_minute: $entry.tokens_per_minute,
            max_concurrent: $entry.max_concurrent,
            budget: $entry.budget.as_ref(),
            capture: $entry.capture,
            expires: $expires,
        }
    };
}

impl Key {
    pub fn terms(&self) -> Terms<'_> {
        terms_of!(self, self.expires)
    }
}

impl Team {
    pub fn terms(&self) -> Terms<'_> {
        terms_of!(self, None)
    }
}

impl Config {
    /// Whether callers need a key even before the first one is made. That is so for a gateway that
    /// people sign in to, and for one that others can reach and whose config is meant for stored keys.
    pub fn awaits_keys(&self) -> bool {
        let is_exposed = !self.server.ip().is_loopback() && !self.server.allow_anonymous;
        self.oidc.is_some()
            || (is_exposed && (!self.teams.is_empty() || self.database.url.is_some()))
    }

    /// The terms of each key and team in the file.
    pub fn terms(&self) -> impl Iterator<Item = Terms<'_>> {
        self.keys.iter().map(Key::terms).chain(self.teams.iter().map(Team::terms))
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    #[schemars(range(min = 0, max = 1_000_000_000))]
    pub usd: f64,
    #[serde(default)]
    pub period: Period,
    /// Gets a POST once in each period at 80% of the budget, and once at 100%.
    pub alert_url: Option<Secret>,
}

/// A calendar day or month in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    #[default]
    Month,
}

impl Period {
    pub const ALL: [Self; 2] = [Self::Day, Self::Month];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Month => "month",
        }
    }

    /// The first day of the period that holds `day`.
    pub fn start(self, day: Date) -> Date {
        match self {
            Self::Day => day,
            Self::Month => day.first_of_month(),
        }
    }

    /// The first day of the period after the one that holds `day`.
    pub fn next_start(self, day: Date) -> Date {
        let last = match self {
            Self::Day => day,
            Self::Month => day.last_of_month(),
        };
        last.tomorrow().unwrap_or(last)
    }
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
