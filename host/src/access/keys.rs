//! The callers' keys. Only their hashes are kept.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};

use super::identities::Identities;
use super::key::{Key, Maker, Origin};
use super::run_time::RunTimeKeys;
use super::terms::{SharedGrants, Team};
use super::tokens::{PERSON_PREFIX, TokenHash, configured_hash, hash_token};
use crate::config::{self, Config};
use crate::store::Limits;
use crate::telemetry::Name;

#[derive(Clone)]
pub struct Keys {
    /// These two hold the config's keys.
    by_hash: HashMap<TokenHash, Arc<Key>>,
    by_name: HashMap<Arc<str>, Arc<Key>>,
    pub(super) run_time: Arc<RunTimeKeys>,
    /// Whether a config that this process served earlier listed any key, or awaited one.
    had_keys: bool,
    allows_anonymous: bool,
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
            run_time: Arc::new(RunTimeKeys::new(config, maker, teams)),
            had_keys: config.awaits_keys(),
            allows_anonymous: config.server.allow_anonymous && config.oidc.is_none(),
        }
    }

    pub fn team(&self, name: &str) -> Option<Arc<Team>> {
        self.run_time.index.load().teams.get(name).cloned()
    }

    /// The config's teams and the stored ones, by name.
    pub fn teams(&self) -> Vec<Arc<Team>> {
        let mut teams: Vec<_> = self.run_time.index.load().teams.values().cloned().collect();
        teams.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        teams
    }

    /// The config's keys and the stored ones that are `wanted`, by name.
    pub fn matching(&self, wanted: impl Fn(&Key) -> bool) -> Vec<Arc<Key>> {
        let index = self.run_time.index.load();
        let all = self.by_name.values().chain(index.by_name.values());
        let mut keys: Vec<_> = all.filter(|key| key.is_listed() && wanted(key)).cloned().collect();
        keys.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        keys
    }

    pub fn is_empty(&self) -> bool {
        self.by_hash.is_empty() && self.run_time.index.load().stored.keys.is_empty()
    }

    /// False while neither the database nor its local copy could be read.
    pub fn are_known(&self) -> bool {
        self.run_time.index.load().stored.is_known()
    }

    /// The key of a person who has proved who they are in another way, as with a JWT. It has no
    /// limits but its team's. None if there is no such team.
    pub fn of_person(&self, id: &str, name: &str, team: &str) -> Option<Arc<Key>> {
        let (team, name) = (self.team(team)?, format!("{PERSON_PREFIX}{name}"));
        // No name in a config begins with a space.
        let identity = format!(" {PERSON_PREFIX}{id}");
        let origin = Origin {
            account: self
                .run_time
                .maker
                .limits
                .separate_account(&name, &hash_token(identity.as_bytes())),
            identity: identity.into(),
            team: Some(team),
            owner: Some(Name::of(id)),
            secret_hash: None,
        };
        let terms = config::Terms { name: &name, ..config::Terms::default() };
        Some(self.run_time.maker.key(terms, origin, &mut SharedGrants::default()))
    }

    /// Called on a reload, so that removing the last key does not open the gateway to everyone.
    pub fn follow(&mut self, previous: &Self) {
        self.had_keys |= previous.had_keys || !previous.by_hash.is_empty();
    }

    pub fn are_required(&self) -> bool {
        !self.by_hash.is_empty() || {
            let stored = &self.run_time.index.load().stored;
            let had_keys = self.had_keys || stored.had_keys;
            // Keys that cannot be read may be there.
            !stored.keys.is_empty() || !stored.is_known() || (had_keys && !self.allows_anonymous)
        }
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
        let in_config = self.by_hash.get(hash).filter(|key| key.is_listed()).cloned();
        in_config.or_else(|| self.run_time.index.load().by_hash.get(hash).cloned())
    }

    /// The key with this name, even if it has expired.
    pub fn listed(&self, name: &str) -> Option<Arc<Key>> {
        let in_config = self.by_name.get(name).filter(|key| key.is_listed()).cloned();
        in_config.or_else(|| self.run_time.index.load().by_name.get(name).cloned())
    }

    pub fn named(&self, name: &str) -> Option<Arc<Key>> {
        self.listed(name).filter(|key| !key.has_expired())
    }
}
