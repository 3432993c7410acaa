//! Adding, changing, rotating and removing run-time keys and teams.

use anyhow::{Result, bail};
use http::StatusCode;
use serde_json::Value;

use super::actor::{Actor, Refused, conflict, forbidden, invalid};
use super::tables::{Draft, now_ms};
use super::{Registry, people};
use crate::access::stored::{Kind, Record, Stored};
use crate::access::tokens::{PERSON_PREFIX, new_secret, random_hex};
use crate::config::{Config, did_you_mean};

const MAX_NAME_BYTES: usize = 128;
const MAX_ENTRY_BYTES: usize = 16 << 10;
/// Every gateway holds all entries in memory.
const MAX_ENTRIES: usize = 100_000;

/// Makes one actor's changes, under the rules of one config. Its methods block the thread.
pub struct Editor<'a> {
    pub registry: &'a Registry,
    pub config: &'a Config,
    pub actor: &'a Actor,
}

pub struct Outcome {
    pub record: Record,
    /// The new key itself, which is stored nowhere.
    pub secret: Option<String>,
    pub warnings: Vec<String>,
}

impl Editor<'_> {
    pub fn add(&self, kind: Kind, mut given: Value) -> Result<Outcome> {
        if kind == Kind::Team {
            self.only_admins()?;
        }
        if let Actor::Person { teams, .. } = self.actor {
            people::complete(&mut given, teams)?;
        }
        let (settings, mut warnings) = self.check(kind, &given)?;
        let name = settings["name"].as_str().unwrap_or_default().to_owned();
        check_name(&name)?;
        if self.config.cluster.redis.is_some() && !self.registry.is_shared() {
            warnings
                .push("without `[database]`, only gateways with this `data_dir` know it".into());
        }
        let (secret, key_sha256) = (kind == Kind::Key).then(new_secret).transpose()?.unzip();
        let person = self.actor.person();
        let record = Record {
            id: random_hex::<16>()?,
            kind,
            name,
            settings,
            key_sha256,
            owner: person.map(|id| id.to_string()),
            owner_name: person.map(|_| self.actor.name().to_string()),
            created_ms: now_ms(),
        };
        self.registry.change(self.actor, |draft| {
            let (entries, name, what) = (draft.stored.entries(kind), &record.name, kind.as_str());
            if entries.contains_key(name) || self.is_in_config(kind, name) {
                bail!(conflict(format!("There is already a {what} named `{name}`.")));
            } else if entries.len() >= MAX_ENTRIES {
                bail!(conflict(format!("There are {MAX_ENTRIES} {what}s, which is the most.")));
            }
            self.check_team_of(&record, &draft.stored)?;
            if let Some(person) = person {
                people::check_new_key(&record, self.config, &draft.stored)?;
                people::check_pace(draft, person)?;
            }
            draft.put("add", record.clone())
        })?;
        Ok(Outcome { record, secret, warnings })
    }

    /// Applies a JSON merge patch, in which null removes a setting.
    pub fn change(&self, kind: Kind, name: &str, patch: &Value) -> Result<Outcome> {
        self.only_admins()?;
        self.with_record(kind, name, |draft, mut record| {
            if patch.get("name").is_some_and(|given| given != name) {
                bail!(invalid("A name cannot be changed, as spending and reports go by it."));
            }
            merge(&mut record.settings, patch);
            let warnings;
            (record.settings, warnings) = self.check(kind, &record.settings)?;
            self.check_team_of(&record, &draft.stored)?;
            draft.put("change", record.clone())?;
            Ok(Outcome { record, secret: None, warnings })
        })
    }

    /// Replaces a key's secret, and keeps all else.
    pub fn rotate(&self, name: &str) -> Result<Outcome> {
        self.with_record(Kind::Key, name, |draft, mut record| {
            if self.is_in_config(Kind::Key, name) {
                bail!(conflict(format!("The config's own key `{name}` has taken this name.")));
            }
            if let Some(person) = self.actor.person() {
                people::check_pace(draft, person)?;
            }
            let (secret, hash) = new_secret()?;
            record.key_sha256 = Some(hash);
            draft.put("rotate", record.clone())?;
            Ok(Outcome { record, secret: Some(secret), warnings: Vec::new() })
        })
    }

    pub fn remove(&self, kind: Kind, name: &str) -> Result<Outcome> {
        self.with_record(kind, name, |draft, record| {
            let members = draft.stored.keys.values().filter(|key| key.team() == Some(name)).count();
            let mut warnings = Vec::new();
            if self.is_in_config(kind, name) {
                let what = kind.as_str();
                warnings.push(format!("the config has its own {what} `{name}`, which stays"));
            } else if kind == Kind::Team && members > 0 {
                let advice = "Revoke them, or move them to another team.";
                bail!(conflict(format!("The team `{name}` still has keys ({members}). {advice}")));
            }
            draft.remove(&record)?;
            Ok(Outcome { record, secret: None, warnings })
        })
    }

    /// To a person, all but their own keys are not there.
    fn with_record(
        &self,
        kind: Kind,
        name: &str,
        edit: impl FnOnce(&mut Draft, Record) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let (what, person) = (kind.as_str(), self.actor.person());
        self.registry.change(self.actor, |draft| {
            let found = draft.stored.entries(kind).get(name);
            let found = found.filter(|record| person.is_none_or(|id| record.is_owned_by(id)));
            match found.map(|record| Record::clone(record)) {
                Some(record) => edit(draft, record),
                None if person.is_none() && self.is_in_config(kind, name) => {
                    bail!(conflict(format!(
                        "The {what} `{name}` is in the config: edit that file."
                    )))
                }
                // What was given is not quoted, in case it is a key itself.
                None => bail!(Refused(StatusCode::NOT_FOUND, format!("No {what} has that name."))),
            }
        })
    }

    /// The settings in the form in which they are stored, and the warnings about them.
    fn check(&self, kind: Kind, given: &Value) -> Result<(Value, Vec<String>), Refused> {
        let is_set = |field: &&str| !given[*field].is_null();
        if !given.is_object() {
            return Err(invalid("Send a JSON object."));
        } else if given.to_string().len() > MAX_ENTRY_BYTES {
            return Err(invalid(format!("An entry may have at most {MAX_ENTRY_BYTES} bytes.")));
        } else if let Some(field) = ["key", "key_sha256"].into_iter().find(is_set) {
            return Err(invalid(format!("`{field}`: leave it out, as the gateway makes the key")));
        }
        let checked = match kind {
            Kind::Key => self.config.check_key(given).map(|it| (it.json, it.warnings)),
            Kind::Team => self.config.check_team(given).map(|it| (it.json, it.warnings)),
        };
        checked.map_err(invalid)
    }

    fn check_team_of(&self, record: &Record, stored: &Stored) -> Result<(), Refused> {
        let known = || self.config.teams.iter().map(|team| &team.name).chain(stored.teams.keys());
        let Some(team) = record.team().filter(|team| !known().any(|name| name == team)) else {
            return Ok(());
        };
        let help = did_you_mean(team, known().map(String::as_str)).map(|it| format!(" ({it})"));
        Err(invalid(format!("`team`: there is no team named `{team}`{}", help.unwrap_or_default())))
    }

    fn is_in_config(&self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::Key => self.config.keys.iter().any(|key| key.name == name),
            Kind::Team => self.config.teams.iter().any(|team| team.name == name),
        }
    }

    fn only_admins(&self) -> Result<(), Refused> {
        self.actor.person().map_or(Ok(()), |_| Err(forbidden("Only an admin may do this.")))
    }
}

/// A name goes in a URL's path, where clients resolve `.` and `..` away.
fn check_name(name: &str) -> Result<(), Refused> {
    if name.len() > MAX_NAME_BYTES {
        Err(invalid(format!("`name`: may have at most {MAX_NAME_BYTES} bytes")))
    } else if name.starts_with(PERSON_PREFIX)
        || [".", "..", "(no key)", "(no team)"].contains(&name)
    {
        Err(invalid("`name`: the gateway keeps this name for its own use"))
    } else {
        Ok(())
    }
}

/// RFC 7396. The nulls that it leaves count as settings that are not there.
fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (name, change) in changes {
                merge(fields.entry(name).or_insert(Value::Null), change);
            }
        }
        (target, _) => *target = patch.clone(),
    }
}
