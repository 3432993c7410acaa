//! Keys and teams as the API, the commands and the console show them.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::actor::Actor;
use crate::access::stored::{Kind, Record, Stored};
use crate::config::{self, Config, HIDDEN, Problem, Terms, key_path};

/// The config's entries and then the stored ones, as far as `viewer` may see them. With `only`, just
/// those of that name.
pub fn list(
    kind: Kind,
    config: &Config,
    stored: &Stored,
    viewer: &Actor,
    only: Option<&str>,
) -> Vec<Value> {
    let in_config: Vec<_> = match kind {
        Kind::Key => config.keys.iter().map(|key| (key.terms(), key.team.as_deref())).collect(),
        Kind::Team => config.teams.iter().map(|team| (team.terms(), None)).collect(),
    };
    let taken: HashSet<_> = in_config.iter().map(|(terms, _)| terms.name).collect();
    let teams = config.teams.iter().map(|team| &team.name).chain(stored.teams.keys());
    let teams: HashSet<_> = teams.map(String::as_str).collect();
    let is_shown = |name: &str, owner: Option<&str>| {
        only.is_none_or(|only| only == name)
            && match (viewer, kind) {
                (Actor::Admin(_), _) => true,
                (Actor::Person { id, .. }, Kind::Key) => owner == Some(id),
                (Actor::Person { teams, .. }, Kind::Team) => teams.iter().any(|it| **it == *name),
            }
    };
    let of_config = in_config.iter().filter(|(terms, _)| is_shown(terms.name, None));
    let of_config = of_config.map(|&(terms, team)| describe(kind, terms, team, None));
    let records = stored.entries(kind).values();
    let of_database = records.filter(|it| is_shown(&it.name, it.owner.as_deref())).map(|record| {
        let (team, name) = (record.team(), record.name.as_str());
        let show = |terms: Terms| describe(kind, terms, team, Some(record));
        let readable = match kind {
            Kind::Key => record.entry().map(|key: config::Key| show(key.terms())),
            Kind::Team => record.entry().map(|team: config::Team| show(team.terms())),
        };
        let fault = match &readable {
            None => Some("unreadable"),
            _ if taken.contains(name) => Some("shadowed"),
            _ if team.is_some_and(|team| !teams.contains(team)) => Some("no_team"),
            _ => None,
        };
        let mut entry = readable.unwrap_or_else(|| show(Terms { name, ..Terms::default() }));
        if let Some(fault) = fault {
            entry["state"] = fault.into();
        }
        entry
    });
    of_config.chain(of_database).collect()
}

fn describe(kind: Kind, terms: Terms, team: Option<&str>, record: Option<&Record>) -> Value {
    let budget = terms.budget.map(|budget| {
        let alert_url = budget.alert_url.as_ref().map(|_| HIDDEN);
        json!({ "usd": budget.usd, "period": budget.period, "alert_url": alert_url })
    });
    let mut entry = json!({
        "name": terms.name,
        "source": if record.is_some() { "database" } else { "config" },
        "state": if terms.expires.is_some_and(|end| end.has_passed()) { "expired" } else { "active" },
        "created": record.map(|record| record.created_ms),
        "models": terms.models,
        "requests_per_minute": terms.requests_per_minute,
        "burst": terms.burst,
        "tokens_per_minute": terms.tokens_per_minute,
        "max_concurrent": terms.max_concurrent,
        "budget": budget,
        "capture": terms.capture,
    });
    if kind == Kind::Key {
        entry["team"] = json!(team);
        entry["expires"] = json!(terms.expires.map(|end| end.to_string()));
        entry["owner"] = json!(record.and_then(|record| record.owner.as_ref()));
        entry["owner_name"] = json!(record.and_then(|record| record.owner_name.as_ref()));
    }
    entry
}

pub(super) fn without_secrets(mut settings: Value) -> Value {
    if let Some(url) = settings.pointer_mut("/budget/alert_url") {
        *url = HIDDEN.into();
    }
    settings
}

/// Warns of the stored entries that this config keeps from working.
pub fn clashes(config: &Config, stored: &Stored) -> Vec<Problem> {
    let keys = config.keys.iter().map(|key| &key.name).enumerate().map(|it| (Kind::Key, it));
    let teams = config.teams.iter().map(|team| &team.name).enumerate().map(|it| (Kind::Team, it));
    let hiding =
        keys.chain(teams).filter(|(kind, (_, name))| stored.entries(*kind).contains_key(*name));
    let hiding = hiding.map(|(kind, (index, _))| {
        let message = format!("a stored {} has this name too, and is not used", kind.as_str());
        let problem =
            Problem::warning(key_path![format!("{}s", kind.as_str()), index, "name"], message);
        problem.help("remove the stored one, or it comes back when this entry goes")
    });
    let mut missing: BTreeSet<_> = stored.keys.values().filter_map(|key| key.team()).collect();
    missing.retain(|team| !stored.teams.contains_key(*team));
    config.teams.iter().for_each(|team| _ = missing.remove(team.name.as_str()));
    let missing = missing.into_iter().map(|team| {
        let message = format!("there is no team `{team}`, so its stored keys are refused");
        Problem::warning(key_path!["teams"], message)
            .help("add the team, or move or revoke its keys")
    });
    hiding.chain(missing).collect()
}
