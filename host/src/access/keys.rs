//! The callers' keys. Only their hashes are kept.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use super::identities::Identities;
use super::key::{Key, Maker, Origin};
use super::terms::{SharedGrants, Team};
use crate::config::{self, Config};
use crate::store::Limits;
use crate::telemetry::Name;

/// Begins the name of the key that a person's JWT stands for.
const PERSON_PREFIX: &str = "person:";

pub type TokenHash = [u8; 32];

#[derive(Clone)]
pub struct Keys {
    by_hash: HashMap<TokenHash, Arc<Key>>,
    by_name: HashMap<Arc<str>, Arc<Key>>,
    teams: HashMap<Arc<str>, Arc<Team>>,
    maker: Arc<Maker>,
    /// Whether a config that this process served earlier listed any key.
    had_keys: bool,
    allows_anonymous: bool,
}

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

impl Keys {
    pub fn new(config: &Config, limits: &Arc<Limits>, identities: &mut Identities) -> Self {
        let identities = identities.assign(&config.keys);
        let (maker, mut shared) = (Maker::new(config, limits), SharedGrants::default());
        let teams = config.teams.iter().map(|team| maker.team(team, &mut shared));
        let teams: HashMap<_, _> = teams.map(|team| (team.name.clone(), team)).collect();
        let hashed = config.keys.iter().filter_map(|key| {
            let hash = configured_hash(key)?;
            let origin = Origin {
                identity: identities.get(&key.name)?.as_str().into(),
                account: limits.account(&key.name, &hash),
                team: key.team.as_deref().and_then(|name| teams.get(name)).cloned(),
                owner: None,
                secret_hash: Some(hash),
            };
            Some((hash, maker.key(key.terms(), origin, &mut shared)))
        });
        let by_hash: HashMap<_, _> = hashed.collect();
        Self {
            by_name: by_hash.values().map(|key| (key.name.clone(), key.clone())).collect(),
            by_hash,
            teams,
            maker: Arc::new(maker),
            had_keys: false,
            allows_anonymous: config.server.allow_anonymous,
        }
    }

    #[allow(dead_code)]
    pub fn team(&self, name: &str) -> Option<Arc<Team>> {
        self.teams.get(name).cloned()
    }

    /// The key of a person who has proved who they are in another way, as with a JWT. It has no
    /// limits but its team's. None if there is no such team.
    #[allow(dead_code)]
    pub fn of_person(&self, id: &str, name: &str, team: &str) -> Option<Arc<Key>> {
        let (team, name) = (self.team(team)?, format!("{PERSON_PREFIX}{name}"));
        // No name in a config begins with a space.
        let identity = format!(" {PERSON_PREFIX}{id}");
        let origin = Origin {
            account: self.maker.limits.separate_account(&name, &hash_token(identity.as_bytes())),
            identity: identity.into(),
            team: Some(team),
            owner: Some(Name::of(id)),
            secret_hash: None,
        };
        let terms = config::Terms { name: &name, ..config::Terms::default() };
        Some(self.maker.key(terms, origin, &mut SharedGrants::default()))
    }

    /// Called on a reload, so that removing the last key does not open the gateway to everyone.
    pub fn follow(&mut self, previous: &Self) {
        self.had_keys = previous.had_keys || !previous.by_hash.is_empty();
    }

    pub fn are_required(&self) -> bool {
        !self.by_hash.is_empty() || (self.had_keys && !self.allows_anonymous)
    }

    /// Revokes each key whose secret is not in `listed`, or whose name has another secret there.
    /// Returns the names of the keys that it has newly revoked.
    pub fn revoke_unlisted(&self, listed: &[config::Key]) -> Vec<Arc<str>> {
        let by_name: HashMap<&str, _> =
            listed.iter().map(|key| (key.name.as_str(), configured_hash(key))).collect();
        let hashes: HashSet<&TokenHash> = by_name.values().flatten().collect();
        let mut revoked = Vec::new();
        for (hash, key) in &self.by_hash {
            let has_changed = by_name.get(&*key.name).is_some_and(|new| *new != Some(*hash));
            let is_gone = has_changed || !hashes.contains(hash);
            if is_gone && !key.is_revoked.swap(true, Ordering::Relaxed) {
                revoked.push(key.name.clone());
            }
        }
        revoked
    }

    /// The key with this secret, even if it has expired.
    pub fn find(&self, hash: &TokenHash) -> Option<Arc<Key>> {
        self.by_hash.get(hash).filter(|key| key.is_listed()).cloned()
    }

    pub fn named(&self, name: &str) -> Option<Arc<Key>> {
        self.by_name.get(name).filter(|key| key.is_listed() && !key.has_expired()).cloned()
    }
}
