//! The run-time keys and teams, as they were at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Key,
    Team,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Random. It outlasts a rotation, and a later entry with the same name has another.
    pub id: String,
    pub kind: Kind,
    pub name: String,
    /// The entry as the config would have it, with no key.
    pub settings: Value,
    pub key_sha256: Option<String>,
    /// The stable id of the person who made the key for their own use.
    pub owner: Option<String>,
    pub owner_name: Option<String>,
    pub created_ms: i64,
}

#[derive(Clone)]
pub struct Stored {
    /// Every change gives it a new random value. It is empty before the first change, and None while
    /// neither the database nor a copy of it could be read.
    pub version: Option<String>,
    /// Whether a key has ever been made.
    pub had_keys: bool,
    pub keys: BTreeMap<String, Arc<Record>>,
    pub teams: BTreeMap<String, Arc<Record>>,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Key => "key",
            Self::Team => "team",
        }
    }
}

impl Record {
    /// None if a later release has stored a setting that this one would ignore.
    pub fn entry<T: DeserializeOwned>(&self) -> Option<T> {
        T::deserialize(&self.settings).ok()
    }

    pub fn team(&self) -> Option<&str> {
        self.settings["team"].as_str()
    }

    pub fn is_owned_by(&self, person: &str) -> bool {
        self.owner.as_deref() == Some(person)
    }
}

impl Default for Stored {
    fn default() -> Self {
        Self::empty()
    }
}

impl Stored {
    pub fn empty() -> Self {
        Self::of(Some(String::new()), false, Vec::new())
    }

    pub fn of(version: Option<String>, had_keys: bool, records: Vec<Record>) -> Self {
        let mut stored = Self { version, had_keys, keys: BTreeMap::new(), teams: BTreeMap::new() };
        for record in records {
            stored.entries_mut(record.kind).insert(record.name.clone(), Arc::new(record));
        }
        stored
    }

    pub fn is_known(&self) -> bool {
        self.version.is_some()
    }

    pub fn entries(&self, kind: Kind) -> &BTreeMap<String, Arc<Record>> {
        match kind {
            Kind::Key => &self.keys,
            Kind::Team => &self.teams,
        }
    }

    pub fn entries_mut(&mut self, kind: Kind) -> &mut BTreeMap<String, Arc<Record>> {
        match kind {
            Kind::Key => &mut self.keys,
            Kind::Team => &mut self.teams,
        }
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.teams.values().chain(self.keys.values()).map(|record| &**record)
    }
}
