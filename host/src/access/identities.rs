//! Whose sessions and stored ids a configured key has, through changes of its name or its secret.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::tokens::configured_hash;
use crate::config;
use crate::store::KeyId;

/// The name and the secret that each identity had when it was last seen. An identity is the first
/// name of its key.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Identities(BTreeMap<String, Holder>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    name: String,
    /// This is the [`KeyId`], from which the secret cannot be worked out.
    secret: String,
}

impl Identities {
    /// Takes what `newer` knows in place of what is known here.
    pub fn update(&mut self, newer: Self) {
        self.replace(newer.0);
    }

    /// Gives each of `keys` its identity, and returns those by the keys' names. No two get the same.
    pub fn assign(&mut self, keys: &[config::Key]) -> HashMap<String, String> {
        let by_name: HashMap<&str, _> = self.0.iter().map(|(id, it)| (&*it.name, id)).collect();
        let by_secret: HashMap<&str, _> = self.0.iter().map(|(id, it)| (&*it.secret, id)).collect();
        let holders = keys.iter().filter_map(|key| {
            let secret = KeyId::of(&configured_hash(key)?).to_string();
            Some(Holder { name: key.name.clone(), secret })
        });
        // The best evidence chooses first. A known name with another key's secret is a swap of names.
        let mut claims: Vec<_> = holders
            .map(|it| match (by_name.get(&*it.name), by_secret.get(&*it.secret)) {
                (Some(_), Some(&id)) => (0, Some(id), it),
                (Some(&id), None) => (1, Some(id), it),
                (None, id) => (2, id.copied(), it),
            })
            .collect();
        claims.sort_by_key(|claim| claim.0);
        let mut current = BTreeMap::new();
        for (_, known, holder) in claims {
            let is_free = |id: &String| !current.contains_key(id);
            let first_name = || Some(holder.name.clone()).filter(|it| !self.0.contains_key(it));
            let id = known.cloned().filter(is_free).or_else(first_name);
            let id = id.unwrap_or_else(|| format!("{}\n{}", holder.name, holder.secret));
            current.insert(id, holder);
        }
        let assigned = current.iter().map(|(id, it)| (it.name.clone(), id.clone())).collect();
        self.replace(current);
        assigned
    }

    /// A name or a secret leads to one identity, so an earlier one with either is forgotten.
    fn replace(&mut self, mut newer: BTreeMap<String, Holder>) {
        let names: HashSet<&str> = newer.values().map(|it| &*it.name).collect();
        let secrets: HashSet<&str> = newer.values().map(|it| &*it.secret).collect();
        self.0.retain(|_, it| !names.contains(&*it.name) && !secrets.contains(&*it.secret));
        self.0.append(&mut newer);
    }
}
