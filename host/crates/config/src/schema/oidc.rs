//! `[oidc]`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::YEAR_MS;
use crate::Secret;

const HOUR_MS: u64 = 3_600_000;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    /// The issuer's URL, as its tokens state it.
    pub issuer: String,
    #[schemars(length(min = 1))]
    pub client_id: String,
    /// A public client has none.
    #[schemars(length(min = 1))]
    pub client_secret: Option<Secret>,
    /// The claim that lists a person's groups: a name, or a path with dots.
    #[serde(default = "usual_teams_claim")]
    #[schemars(length(min = 1))]
    pub teams_claim: String,
    /// The groups whose members see and change everything.
    #[serde(default)]
    pub admins: Vec<String>,
    /// Where browsers reach the console; by default, where each request says that it went.
    pub console_url: Option<String>,
    /// Where clients reach the gateway, for the settings that people copy.
    pub gateway_url: Option<String>,
    /// Audiences, besides `client_id`, whose JWTs serve as keys.
    #[serde(default)]
    pub audiences: Vec<String>,
    /// The scopes to ask for besides `openid`; by default the usual ones that the issuer offers.
    pub scopes: Option<Vec<String>>,
    /// More parameters of the authorization request; by default those that get a refresh token.
    pub parameters: Option<BTreeMap<String, String>>,
    /// Encrypts stored refresh tokens; by default `client_secret` does.
    #[schemars(length(min = 1))]
    pub encryption_key: Option<Secret>,
    /// How long a sign-in to the console lasts.
    #[serde(default = "half_a_day")]
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub session_ms: u64,
    /// How often the issuer is asked about each person, and for its signing keys.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 100, max = YEAR_MS))]
    pub recheck_ms: u64,
    /// Someone whom the issuer has not confirmed for this long loses their keys.
    #[serde(default = "a_week")]
    #[schemars(range(min = 100, max = YEAR_MS))]
    pub max_unconfirmed_ms: u64,
}

fn usual_teams_claim() -> String {
    "groups".to_owned()
}

fn half_a_day() -> u64 {
    12 * HOUR_MS
}

fn five_minutes() -> u64 {
    300_000
}

fn a_week() -> u64 {
    7 * 24 * HOUR_MS
}
