//! The stored keys and teams, made ready for one generation. A change of them replaces only this.

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};

use super::key::{Key, Maker, Origin};
use super::stored::{Record, Stored};
use super::terms::{SharedGrants, Team};
use super::tokens::{TokenHash, hash_token};
use crate::config::{self, Config};
use crate::telemetry::Name;

pub(super) struct RunTimeKeys {
    pub maker: Maker,
    /// The config's own entries, which hide stored ones of the same name.
    config_keys: HashSet<String>,
    config_teams: HashMap<Arc<str>, Arc<Team>>,
    pub index: ArcSwap<Index>,
}

#[derive(Default)]
pub(super) struct Index {
    pub stored: Arc<Stored>,
    pub by_hash: HashMap<TokenHash, Arc<Key>>,
    pub by_name: HashMap<Arc<str>, Arc<Key>>,
    /// The config's teams and the stored ones.
    pub teams: HashMap<Arc<str>, Arc<Team>>,
}

impl RunTimeKeys {
    pub fn new(config: &Config, maker: Maker, teams: HashMap<Arc<str>, Arc<Team>>) -> Self {
        Self {
            maker,
            config_keys: config.keys.iter().map(|key| key.name.clone()).collect(),
            index: ArcSwap::from_pointee(Index { teams: teams.clone(), ..Index::default() }),
            config_teams: teams,
        }
    }

    /// Keeps each key and team that has not changed. A key whose team is gone is left out, since
    /// it would otherwise have none of that team's limits.
    pub fn adopt(&self, stored: Arc<Stored>) {
        let old = self.index.load_full();
        let is_unchanged = |record: &Arc<Record>| {
            let earlier = old.stored.entries(record.kind).get(&record.name);
            earlier.is_some_and(|earlier| Arc::ptr_eq(earlier, record) || earlier == record)
        };
        let mut new = Index { teams: self.config_teams.clone(), ..Index::default() };
        for (name, record) in &stored.teams {
            let team = match old.teams.get(&**name) {
                _ if self.config_teams.contains_key(&**name) => None,
                Some(team) if is_unchanged(record) => Some(team.clone()),
                _ => record.entry().map(|it| self.maker.team(&it, &mut SharedGrants::default())),
            };
            new.teams.extend(team.map(|team| (team.name.clone(), team)));
        }
        let mut changed = Vec::new();
        for (name, record) in stored.keys.iter().filter(|it| !self.config_keys.contains(it.0)) {
            let team = match record.team().map(|team| new.teams.get(team).cloned()) {
                Some(None) => continue,
                team => team.flatten(),
            };
            let has_same_team =
                |key: &Key| key.team.as_ref().map(Arc::as_ptr) == team.as_ref().map(Arc::as_ptr);
            match old.by_name.get(&**name) {
                Some(key) if is_unchanged(record) && has_same_team(key) => new.add(key.clone()),
                _ => changed.extend(record.entry::<config::Key>().map(|it| (record, it, team))),
            }
        }
        let mut shared = SharedGrants::default();
        for (record, entry, team) in &changed {
            new.add(self.maker.key(entry.terms(), self.origin(record, team.clone()), &mut shared));
        }
        new.stored = stored.clone();
        self.index.store(Arc::new(new));
    }

    fn origin(&self, record: &Record, team: Option<Arc<Team>>) -> Origin {
        // No name in a config begins with a space.
        let identity = format!(" key:{}", record.id);
        let (limits, digest) = (&self.maker.limits, hash_token(identity.as_bytes()));
        // A person must not see, or be charged with, what an earlier key of this name has spent.
        let account = match record.owner {
            Some(_) => limits.separate_account(&record.name, &digest),
            None => limits.account(&record.name, &digest),
        };
        Origin {
            identity: identity.into(),
            account,
            team,
            owner: record.owner.as_deref().map(Name::of),
            secret_hash: record.key_sha256.as_ref().and_then(|it| hex::FromHex::from_hex(it).ok()),
        }
    }
}

impl Index {
    fn add(&mut self, key: Arc<Key>) {
        self.by_hash.extend(key.secret_hash.map(|hash| (hash, key.clone())));
        self.by_name.insert(key.name.clone(), key);
    }
}
