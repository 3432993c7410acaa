//! The config's `[[filters]]`, ready to run.

use std::sync::Arc;

use serde_json::Value;

use crate::access::{Fingerprint, Key};
use crate::config::{self, Config, Glob, Problem, did_you_mean, key_path};
use crate::plugin::{Filter, Loaded, PluginSet};
use crate::routing::{Reads, Routing};
use crate::store::Digest;
use crate::telemetry::Name;
use crate::upstream::Model;

pub struct FilterSet {
    /// In the order in which they run.
    pub(super) entries: Vec<Arc<Entry>>,
    /// The secret for callers who have no key.
    common_hash_key: Digest,
}

pub(super) struct Entry {
    pub name: Name,
    pub filter: Filter,
    /// Stands for the component and its options.
    pub digest: Digest,
    models: Option<Vec<Glob>>,
    keys: Option<Vec<String>>,
    teams: Option<Vec<String>>,
    /// A position in the compiled conditions.
    pub condition: Option<u32>,
    pub reads_intent: bool,
}

impl FilterSet {
    /// Adds what is wrong to `problems`.
    pub async fn load(
        config: &Config,
        routing: &Routing,
        plugin_set: &PluginSet,
        common_hash_key: Digest,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut entries = Vec::new();
        for index in 0..config.filters.len() {
            match Entry::load(config, index, routing, plugin_set).await {
                Ok(entry) => entries.extend(entry.map(Arc::new)),
                Err(problem) => problems.push(*problem),
            }
        }
        Self { entries, common_hash_key }
    }

    pub(super) fn plugins(&self) -> impl Iterator<Item = &Loaded> {
        self.entries.iter().map(|entry| entry.filter.loaded())
    }

    /// Each key's callers hash under a secret made from that key. Every gateway that knows the key
    /// thus agrees on it, and no caller can learn what another's values hash to.
    pub(super) fn hash_key(&self, key: Option<&Key>) -> Digest {
        let Some(key) = key else { return self.common_hash_key };
        let start = Fingerprint::new("keyed hash");
        match key.secret_hash {
            Some(hash) => start.and(hex::encode(hash)).finish(),
            None => start.and(self.common_hash_key).and(&*key.identity).finish(),
        }
    }
}

impl Entry {
    /// None if its plugin did not load, which is reported already.
    async fn load(
        config: &Config,
        index: usize,
        routing: &Routing,
        plugin_set: &PluginSet,
    ) -> Result<Option<Self>, Box<Problem>> {
        let config::Filter { name, plugin, models, keys, teams, condition, options } =
            &config.filters[index];
        let at = |field: &str| key_path!["filters", index, field];
        let known =
            || PluginSet::built_ins("filter").chain(config.plugins.keys().map(String::as_str));
        if !known().any(|known| known == plugin) {
            let add = || format!("use `redact`, or add `[plugins.{plugin}]` with its `path`");
            let problem = Problem::error(at("plugin"), format!("there is no filter `{plugin}`"));
            return Err(problem.help(did_you_mean(plugin, known()).unwrap_or_else(add)).into());
        }
        let Some(mut loaded) = plugin_set.get(plugin).cloned() else { return Ok(None) };
        loaded.options.extend(options.clone());
        let filter = Filter::start(&loaded).await.map_err(|fault| {
            let field = if options.is_empty() { "plugin" } else { "options" };
            Problem::error(at(field), loaded.cannot_start(&fault).message())
        })?;
        let options = Value::from(loaded.options).to_string();
        Ok(Some(Self {
            name: Name::of(name),
            filter,
            digest: Fingerprint::new("filter").and(loaded.digest).and(options).finish(),
            models: models.as_ref().map(|all| all.iter().map(|glob| Glob::new(glob)).collect()),
            keys: keys.clone(),
            teams: teams.clone(),
            condition: routing.condition_at(&at("condition")),
            reads_intent: condition.as_deref().is_some_and(|it| Reads::of(it).intent),
        }))
    }

    /// Whether its `models`, `keys` and `teams` take in a call.
    pub fn covers(&self, model: &Model, key: Option<&Key>) -> bool {
        let config = &model.config;
        let by_preset = config.preset.as_ref().map(|it| format!("{it}/{}", config.upstream_id()));
        let names = [Some(model.name()), Some(config.group()), by_preset.as_deref()];
        let guards = |glob: &Glob| names.iter().flatten().any(|name| glob.matches(name));
        let lists = |list: &Option<Vec<String>>, name: Option<&str>| {
            list.as_ref().is_none_or(|all| all.iter().any(|it| Some(it.as_str()) == name))
        };
        self.models.as_ref().is_none_or(|globs| globs.iter().any(guards))
            && lists(&self.keys, key.map(|key| &*key.name))
            && lists(&self.teams, key.and_then(|key| key.team.as_deref()).map(|team| &*team.name))
    }
}
