//! Checks `[[filters]]`. A misspelt name would leave calls unguarded, so it is an error.

use super::teams::unknown_team;
use super::{Targets, check_names};
use crate::{Config, Problem, did_you_mean, key_path};

pub(super) fn check(config: &Config, targets: &Targets, problems: &mut Vec<Problem>) {
    check_names("filters", config.filters.iter().map(|filter| &filter.name), problems);
    for (index, filter) in config.filters.iter().enumerate() {
        for (field, list) in
            [("models", &filter.models), ("keys", &filter.keys), ("teams", &filter.teams)]
        {
            if list.as_ref().is_some_and(Vec::is_empty) {
                let key = key_path!["filters", index, field];
                let problem = Problem::error(key, "is empty, so the filter would never run");
                problems.push(problem.help(format!("leave `{field}` out to take in all")));
            }
        }
        for (position, name) in filter.models.iter().flatten().enumerate() {
            let key = key_path!["filters", index, "models", position];
            // A glob or a `PROVIDER/ID` can name models that are not in the file.
            if name.contains(['*', '?', '/']) || targets.is_model_or_group(name) {
                continue;
            }
            if targets.check_exists(name, key.clone(), problems).is_some() {
                let problem = Problem::error(key, format!("`{name}` is not a model or a group"));
                problems.push(problem.help("name the models that it leads to"));
            }
        }
        for (position, name) in filter.teams.iter().flatten().enumerate() {
            if !config.teams.iter().any(|team| team.name == *name) {
                let key = key_path!["filters", index, "teams", position];
                problems.push(unknown_team(config, name, key));
            }
        }
        let known = || config.keys.iter().map(|key| key.name.as_str());
        for (position, name) in filter.keys.iter().flatten().enumerate() {
            if !known().any(|known| known == name) {
                let key = key_path!["filters", index, "keys", position];
                let problem = Problem::error(key, format!("there is no key named `{name}`"));
                problems.push(problem.maybe_help(did_you_mean(name, known())));
            }
        }
    }
}
