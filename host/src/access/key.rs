//! One key, and how keys and teams are made ready for the config that is being served.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::terms::{SharedGrants, Team, Terms};
use super::tokens::TokenHash;
use crate::config::{self, Config, Directory, Expiry};
use crate::core::request::KeyView;
use crate::store::{Account, Limits};
use crate::telemetry::Name;
use crate::upstream::Model;

pub struct Key {
    terms: Terms,
    /// Names the owner of the key's sessions, stored ids and cached replies.
    pub identity: Arc<str>,
    pub team: Option<Arc<Team>>,
    /// The stable id of the person whose key it is.
    pub owner: Option<Name>,
    pub expires: Option<Expiry>,
    /// None for a person who presents a JWT.
    pub secret_hash: Option<TokenHash>,
    /// It may use a model whose price is 0, which a spent budget does not block.
    pub has_free_model: bool,
    pub(super) is_revoked: AtomicBool,
}

/// What a key has beside its entry.
pub(super) struct Origin {
    pub identity: Arc<str>,
    pub account: Arc<Account>,
    pub team: Option<Arc<Team>>,
    pub owner: Option<Name>,
    pub secret_hash: Option<TokenHash>,
}

/// The parts of a config that give an entry its meaning.
pub(super) struct Maker {
    pub limits: Arc<Limits>,
    directory: Directory,
    /// The name and the group of each model whose price is 0.
    free_models: Vec<[String; 2]>,
    has_providers: bool,
}

impl Maker {
    pub fn new(config: &Config, limits: &Arc<Limits>) -> Self {
        let is_free = |model: &&config::Model| {
            model.enabled && model.known_price().is_some_and(|price| price.is_free())
        };
        let free_models = config.model_list.iter().filter(is_free);
        Self {
            limits: limits.clone(),
            directory: Directory::new(config),
            free_models: free_models.map(|model| names_of(model).map(str::to_owned)).collect(),
            has_providers: !config.providers.is_empty(),
        }
    }

    pub fn team<'a>(&self, entry: &'a config::Team, shared: &mut SharedGrants<'a>) -> Arc<Team> {
        let account = self.limits.team_account(&entry.name);
        Arc::new(Team::new(entry.terms(), account, &self.directory, shared))
    }

    pub fn key<'a>(
        &self,
        entry: config::Terms<'a>,
        Origin { identity, account, team, owner, secret_hash }: Origin,
        shared: &mut SharedGrants<'a>,
    ) -> Arc<Key> {
        let mut key = Key {
            terms: Terms::new(entry, account, &self.directory, shared),
            identity,
            team,
            owner,
            expires: entry.expires,
            secret_hash,
            has_free_model: false,
            is_revoked: AtomicBool::new(false),
        };
        // Which of a provider's models are free is known only once one is asked for.
        key.has_free_model = self.has_providers
            || self.free_models.iter().any(|[name, group]| key.may_reach(&[name, group]));
        Arc::new(key)
    }
}

impl Deref for Key {
    type Target = Terms;

    fn deref(&self) -> &Terms {
        &self.terms
    }
}

impl Key {
    /// Its own terms, and then its team's. A request must be within both.
    pub fn all_terms(&self) -> impl Iterator<Item = &Terms> {
        std::iter::once(&self.terms).chain(self.team.as_deref())
    }

    pub fn may_use(&self, model: &Model) -> bool {
        self.may_reach(&names_of(&model.config))
    }

    /// Whether the key lists a workflow, or any other target that is no alias, by this very name.
    pub fn may_run(&self, target: &str) -> bool {
        self.may_reach(&[target])
    }

    /// Whether its requests reserve tokens or money.
    pub fn is_metered(&self) -> bool {
        self.all_terms().any(|it| it.tokens_per_minute.is_some() || it.budget.is_some())
    }

    /// The key's `capture`, or else its team's.
    pub fn capture(&self) -> Option<bool> {
        self.all_terms().find_map(|terms| terms.capture)
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(Expiry::has_passed)
    }

    pub(super) fn is_listed(&self) -> bool {
        !self.is_revoked.load(Ordering::Relaxed)
    }

    fn may_reach(&self, names: &[&str]) -> bool {
        self.all_terms().all(|terms| terms.allows(names))
    }
}

impl KeyView for Key {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn account_name(&self) -> &Arc<str> {
        &self.account.name
    }

    fn team(&self) -> Option<&str> {
        self.team.as_ref().map(|team| &*team.name)
    }

    fn budget_left(&self) -> Option<f64> {
        self.all_terms().filter_map(Terms::own_budget_left).reduce(f64::min)
    }
}

/// `models` may name a model or its group.
fn names_of(model: &config::Model) -> [&str; 2] {
    [model.entry_name(), model.group()]
}
