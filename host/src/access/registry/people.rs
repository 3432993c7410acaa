//! The rules for a key that a person makes for their own use.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use http::StatusCode;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::actor::{Refused, conflict, forbidden, invalid};
use super::tables::Draft;
use crate::access::stored::{Record, Stored};
use crate::config::{self, Config, Terms};

const MAX_KEYS: usize = 20;
/// Each name takes memory until the process ends, and each change a row of the audit trail.
const MAX_CHANGES_A_DAY: usize = 100;
const DEFAULT_DAYS: i64 = 90;
const MAX_DAYS: i64 = 366;

/// Fills in the team and the expiry that a person may leave out, and refuses a team not theirs.
pub fn complete(given: &mut Value, teams: &[Arc<str>]) -> Result<(), Refused> {
    if !given.is_object() {
        return Ok(());
    }
    match (&given["team"], teams) {
        (_, []) => return Err(forbidden("You are in no team, so you cannot make a key.")),
        (Value::Null, [only]) => given["team"] = (**only).into(),
        (Value::Null, _) => {
            return Err(invalid(format!("`team`: name one of {}", teams.join(", "))));
        }
        (named, _) if teams.iter().any(|team| *named == **team) => {}
        _ => return Err(forbidden(format!("`team`: yours are {}", teams.join(", ")))),
    }
    if given["expires"].is_null() {
        given["expires"] =
            TimeZone::UTC.to_datetime(in_days(DEFAULT_DAYS)).date().to_string().into();
    }
    Ok(())
}

pub fn check_new_key(record: &Record, config: &Config, stored: &Stored) -> Result<()> {
    let key: config::Key = record.entry().context("a checked key cannot be read")?;
    if stored.keys.values().filter(|other| other.owner == record.owner).count() >= MAX_KEYS {
        bail!(conflict(format!("You have {MAX_KEYS} keys, which is the most. Revoke one first.")));
    } else if key.expires.is_none_or(|end| end.has_passed() || end.0 > in_days(MAX_DAYS)) {
        bail!(invalid("`expires`: must be within the next year"));
    } else if key.capture.is_some() {
        bail!(forbidden("`capture`: only an admin may set it"));
    } else if key.budget.as_ref().is_some_and(|budget| budget.alert_url.is_some()) {
        bail!(forbidden("`budget.alert_url`: only an admin may set it"));
    } else if singles_out(config, &key.name) {
        bail!(conflict("The gateway's rules give this name a meaning. Choose another.".into()));
    }
    let in_config = config.teams.iter().find(|team| Some(&*team.name) == record.team()).cloned();
    let team = in_config.or_else(|| stored.teams.get(record.team()?)?.entry());
    let team = team.context("the key's team cannot be read")?;
    // A key's own rate takes the place of `per_key`, so it must not be the wider of the two.
    let per_key = config.rate_limit.per_key.map(|rate| Terms {
        requests_per_minute: Some(rate.requests_per_minute),
        burst: rate.burst,
        ..Terms::default()
    });
    for bound in [team.terms()].into_iter().chain(per_key) {
        for ((field, asked), (_, most)) in limits(key.terms()).into_iter().zip(limits(bound)) {
            if let Some((_, most)) = asked.zip(most).filter(|(asked, most)| asked > most) {
                bail!(forbidden(format!("`{field}`: may be at most {most}")));
            }
        }
    }
    Ok(())
}

/// Revoking is never held back.
pub fn check_pace(draft: &Draft, person: &str) -> Result<()> {
    if draft.recent_changes(person)? >= MAX_CHANGES_A_DAY {
        let why = format!("You have changed your keys {MAX_CHANGES_A_DAY} times in 24 hours.");
        bail!(Refused(StatusCode::TOO_MANY_REQUESTS, why));
    }
    Ok(())
}

fn in_days(days: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(days * 24)
}

fn limits(terms: Terms) -> [(&'static str, Option<f64>); 5] {
    [
        ("requests_per_minute", terms.requests_per_minute.map(f64::from)),
        ("burst", terms.burst.or(terms.requests_per_minute).map(f64::from)),
        ("tokens_per_minute", terms.tokens_per_minute.map(f64::from)),
        ("max_concurrent", terms.max_concurrent.map(f64::from)),
        ("budget.usd", terms.budget.map(|budget| budget.usd)),
    ]
}

/// Whether a condition on keys quotes a part of this name, or a plugin's options hold the name. A
/// person could otherwise take the treatment that is meant for a key that does not exist just now.
fn singles_out(config: &Config, name: &str) -> bool {
    let steps = config.workflows.iter().flat_map(|workflow| &workflow.steps);
    let conditions = (config.routing_rules.iter().map(|rule| &rule.condition))
        .chain(config.filters.iter().map(|filter| &filter.condition))
        .chain(steps.map(|step| &step.when));
    let reads_key = |it: &&String| [".key", "'key'", "\"key\""].iter().any(|key| it.contains(key));
    let quoted = |it| str::split(it, ['\'', '"']).skip(1).step_by(2);
    let mut parts = (conditions.flatten().filter(reads_key).map(String::as_str).flat_map(quoted))
        .flat_map(|text| text.split(['^', '$', '|', '(', ')', '*', '[', '\\', '.']));
    let plugins = config.plugins.values().map(|plugin| &plugin.options);
    let mut options = plugins.chain(config.filters.iter().map(|filter| &filter.options));
    let literal = Value::from(name).to_string();
    // A condition may ignore case, with `lower` or in a pattern.
    let name = name.to_lowercase();
    let is_in_name = |part: &str| match part.len() {
        0 => false,
        1 | 2 => name.starts_with(part) || name.ends_with(part),
        _ => name == part || (part != "key" && name.contains(part)),
    };
    parts.any(|part| is_in_name(&part.to_lowercase()))
        || options.any(|it| Value::from(it.clone()).to_string().contains(&literal))
}
