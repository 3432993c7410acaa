//! The secrets that callers present: making, finding and hashing them.

use anyhow::Result;
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use crate::config;

/// Begins the name of the key that a person's JWT stands for.
pub(super) const PERSON_PREFIX: &str = "person:";

pub type TokenHash = [u8; 32];

pub fn hash_token(token: &[u8]) -> TokenHash {
    Sha256::digest(token).into()
}

pub(super) fn configured_hash(key: &config::Key) -> Option<TokenHash> {
    match &key.key {
        Some(plain) => Some(hash_token(plain.expose().trim().as_bytes())),
        None => hex::FromHex::from_hex(key.key_sha256.as_ref()?).ok(),
    }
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

pub(super) fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut random = [0; BYTES];
    getrandom::fill(&mut random).map_err(anyhow::Error::msg)?;
    Ok(hex::encode(random))
}

/// A new key, and its SHA-256 in hex.
pub fn new_secret() -> Result<(String, String)> {
    let secret = format!("sk-ar-{}", random_hex::<24>()?);
    let hash = hex::encode(hash_token(secret.as_bytes()));
    Ok((secret, hash))
}
