//! What the issuer publishes: its endpoints and its signing keys.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use oauth2::{AuthUrl, TokenUrl};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use super::calls::{self, Trouble};
use super::claims::Jwt;
use crate::store::Digest;

/// After a fetch that failed or brought nothing new, callers cannot cause another for this long.
const PAUSE: Duration = Duration::from_secs(2);
const MAX_SIGNING_KEYS: usize = 100;
const MAX_VERIFIED_BYTES: u64 = 16 << 20;

#[derive(PartialEq, Deserialize)]
pub struct Metadata {
    pub issuer: String,
    pub authorization_endpoint: AuthUrl,
    pub token_endpoint: TokenUrl,
    pub userinfo_endpoint: Option<String>,
    jwks_uri: String,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    /// Only Entra ID publishes this.
    pub msgraph_host: Option<String>,
}

pub struct Published {
    pub metadata: Metadata,
    pub keys: Vec<SigningKey>,
    /// JWTs by their hashes. They are forgotten together with the keys that verified them.
    pub verified: Cache<Digest, Arc<Jwt>>,
}

pub struct SigningKey {
    pub id: Option<String>,
    /// The only algorithm that it may be used with, if it names one.
    pub algorithm: Option<String>,
    pub key: DecodingKey,
    text: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

pub struct Discovery {
    issuer: String,
    /// It outlasts an outage of the issuer.
    latest: ArcSwapOption<Published>,
    /// The lock makes callers share one fetch.
    pause: Mutex<Option<Pause>>,
}

struct Pause {
    until: Instant,
    outcome: Result<Arc<Published>, Trouble>,
}

impl Discovery {
    pub fn new(issuer: &str) -> Arc<Self> {
        let issuer = issuer.trim_end_matches('/').to_owned();
        Arc::new(Self { issuer, latest: ArcSwapOption::empty(), pause: Mutex::default() })
    }

    /// Issuers differ on a final slash, which people add or leave out at will.
    pub fn is_named(&self, issuer: &str) -> bool {
        issuer.trim_end_matches('/') == self.issuer
    }

    pub fn latest(&self) -> Option<Arc<Published>> {
        self.latest.load_full()
    }

    pub async fn published(self: &Arc<Self>) -> Result<Arc<Published>, Trouble> {
        match self.latest() {
            Some(published) => Ok(published),
            None => self.newer_than(None).await,
        }
    }

    /// Fetches again, at a bounded rate, unless another caller has replaced `seen` meanwhile.
    pub async fn newer_than(
        self: &Arc<Self>,
        seen: Option<Arc<Published>>,
    ) -> Result<Arc<Published>, Trouble> {
        let this = self.clone();
        // A caller who hangs up must not cancel the fetch that others wait for.
        let fetching = tokio::spawn(async move {
            let mut pause = this.pause.lock().await;
            let is_new =
                |it: &Arc<Published>| seen.as_ref().is_none_or(|old| !Arc::ptr_eq(old, it));
            if let Some(latest) = this.latest().filter(is_new) {
                return Ok(latest);
            }
            if let Some(pause) = pause.as_ref().filter(|pause| Instant::now() < pause.until) {
                return pause.outcome.clone();
            }
            let outcome = this.fetch().await;
            *pause = (!outcome.as_ref().is_ok_and(is_new))
                .then(|| Pause { until: Instant::now() + PAUSE, outcome: outcome.clone() });
            outcome
        });
        fetching.await.map_err(|error| Trouble::Unavailable(error.to_string()))?
    }

    /// The regular fetch, which finds out that a key has been withdrawn.
    pub async fn refresh(&self) -> Result<(), Trouble> {
        let mut pause = self.pause.lock().await;
        self.fetch().await?;
        *pause = None;
        Ok(())
    }

    async fn fetch(&self) -> Result<Arc<Published>, Trouble> {
        let url = format!("{}/.well-known/openid-configuration", self.issuer);
        let metadata: Metadata = calls::read(&url, None).await?;
        if !self.is_named(&metadata.issuer) {
            let why = format!("it calls itself `{:.200}`, unlike `oidc.issuer`", metadata.issuer);
            return Err(Trouble::Unavailable(why));
        }
        let set: KeySet = calls::read(&metadata.jwks_uri, None).await?;
        let mut keys: Vec<_> =
            set.keys.iter().filter_map(SigningKey::read).take(MAX_SIGNING_KEYS).collect();
        if keys.is_empty() {
            return Err(Trouble::Unavailable("it publishes no signing key that we can use".into()));
        }
        keys.sort_by(|one, other| one.text.cmp(&other.text));
        let is_same = |old: &Arc<Published>| {
            old.metadata == metadata
                && old.keys.iter().map(|it| &it.text).eq(keys.iter().map(|it| &it.text))
        };
        if let Some(unchanged) = self.latest().filter(is_same) {
            return Ok(unchanged);
        }
        let verified = Cache::builder()
            .max_capacity(MAX_VERIFIED_BYTES)
            .weigher(|_: &Digest, jwt: &Arc<Jwt>| jwt.size())
            .eviction_policy(EvictionPolicy::lru())
            .build();
        let published = Arc::new(Published { metadata, keys, verified });
        self.latest.store(Some(published.clone()));
        Ok(published)
    }
}

impl SigningKey {
    /// None for a key that is for encryption, of an unknown kind, or no public key at all.
    fn read(jwk: &Value) -> Option<Self> {
        let member = |name: &str| jwk[name].as_str().map(str::to_owned);
        let key = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?;
        let signs = member("use").is_none_or(|purpose| purpose == "sig");
        (signs && key.family() != AlgorithmFamily::Hmac).then(|| Self {
            id: member("kid"),
            algorithm: member("alg"),
            key,
            text: jwk.to_string(),
        })
    }
}
