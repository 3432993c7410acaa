//! The callers' keys. Only their hashes are kept.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use crate::config::{self, Rate};
use crate::upstream::Model;

pub type TokenHash = [u8; 32];

pub struct Key {
    pub name: Arc<str>,
    /// Overrides `rate_limit.per_key`.
    pub rate: Option<Rate>,
    /// None allows every target.
    targets: Option<HashSet<String>>,
}

pub struct Keys(HashMap<TokenHash, Arc<Key>>);

pub fn hash_token(token: &[u8]) -> TokenHash {
    Sha256::digest(token).into()
}

/// The tokens in each of the headers that may carry one.
pub fn presented_tokens(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let bearer = headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.as_bytes().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(token)
    });
    let others =
        ["x-api-key", "api-key"].into_iter().filter_map(|name| Some(headers.get(name)?.as_bytes()));
    bearer.into_iter().chain(others).map(<[u8]>::trim_ascii).filter(|token| !token.is_empty())
}

impl Keys {
    pub fn new(keys: &[config::Key]) -> Self {
        let hashed = keys.iter().filter_map(|key| {
            let hash = match &key.key {
                Some(plain) => hash_token(plain.expose().trim().as_bytes()),
                None => hex::FromHex::from_hex(key.key_sha256.as_ref()?).ok()?,
            };
            let rate = key
                .requests_per_minute
                .map(|requests_per_minute| Rate { requests_per_minute, burst: key.burst });
            let targets = key.models.as_ref().map(|names| names.iter().cloned().collect());
            Some((hash, Arc::new(Key { name: key.name.as_str().into(), rate, targets })))
        });
        Self(hashed.collect())
    }

    pub fn are_required(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn find(&self, hash: &TokenHash) -> Option<&Arc<Key>> {
        self.0.get(hash)
    }
}

impl Key {
    /// A key's `models` may name the model or its group.
    pub fn may_use(&self, model: &Model) -> bool {
        self.targets.as_ref().is_none_or(|names| {
            names.contains(model.name()) || names.contains(model.config.group())
        })
    }
}
