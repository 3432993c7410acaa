//! Checks `[[teams]]`, and the settings that keys and teams have in common.

use std::collections::HashSet;

use super::{Targets, check_header_safe, check_names};
use crate::{Config, Endpoint, KeyPath, Problem, Terms, did_you_mean, is_glob, key_path};

pub(super) fn check(config: &Config, targets: &Targets, problems: &mut Vec<Problem>) {
    check_names("teams", config.teams.iter().map(|team| &team.name), problems);
    let teams = config.teams.iter().map(|team| team.terms()).enumerate().map(|it| ("teams", it));
    let keys = config.keys.iter().map(|key| key.terms()).enumerate().map(|it| ("keys", it));
    let has_prices = has_prices(config);
    for (list, (index, terms)) in teams.chain(keys) {
        check_terms(terms, &key_path![list, index], targets, has_prices, problems);
    }
    let known: HashSet<&str> = config.teams.iter().map(|team| team.name.as_str()).collect();
    for (index, key) in config.keys.iter().enumerate() {
        if let Some(team) = key.team.as_deref().filter(|team| !known.contains(team)) {
            problems.push(unknown_team(config, team, key_path!["keys", index, "team"]));
        }
    }
}

pub(super) fn unknown_team(config: &Config, name: &str, key: KeyPath) -> Problem {
    let similar = did_you_mean(name, config.teams.iter().map(|team| team.name.as_str()));
    let problem = Problem::error(key, format!("there is no team named `{name}`"));
    problem.help("add it to `[[teams]]`").maybe_help(similar)
}

/// Checks an entry that is not in the file, as if it were the first of `list`.
pub fn check_entry(config: &Config, list: &str, terms: Terms) -> Vec<Problem> {
    let at = key_path![list, 0];
    let mut problems = Vec::from_iter(check_header_safe(terms.name, at.join("name")));
    check_terms(terms, &at, &Targets::new(config, &[]), has_prices(config), &mut problems);
    problems
}

fn has_prices(config: &Config) -> bool {
    let mut models = config.model_list.iter();
    !config.providers.is_empty() || models.any(|it| it.price.is_some() || it.billing.reports_cost)
}

fn check_terms(
    terms: Terms,
    entry: &KeyPath,
    targets: &Targets,
    has_prices: bool,
    problems: &mut Vec<Problem>,
) {
    let at = |field: &str| entry.join(field);
    if terms.burst.is_some() && terms.requests_per_minute.is_none() {
        problems.push(Problem::error(at("burst"), "needs `requests_per_minute` beside it"));
    }
    if terms.budget.is_some_and(|budget| budget.usd > 0.0) && !has_prices {
        let problem = Problem::warning(at("budget"), "is never spent, as no model has a `price`");
        problems.push(problem.on_key());
    }
    let alert_url = terms.budget.and_then(|budget| budget.alert_url.as_ref());
    if let Some(Err(fault)) = alert_url.map(|url| Endpoint::parse(url.expose())) {
        problems.push(Problem::error(at("budget").join("alert_url"), fault));
    }
    if terms.expires.is_some_and(|end| end.has_passed()) {
        problems.push(Problem::warning(at("expires"), "has passed, so the key is refused"));
    }
    for (position, name) in terms.models.into_iter().flatten().enumerate() {
        match is_glob(name) {
            true => targets.check_pattern(name, at("models").join(position), problems),
            false => _ = targets.check_exists(name, at("models").join(position), problems),
        }
    }
}
