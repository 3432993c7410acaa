//! What a config must satisfy beyond its shape.

mod access;
mod aliases;
mod filters;
mod intents;
mod models;
mod oidc;
mod providers;
mod rules;
mod sessions;
mod storage;
mod targets;
mod teams;
mod telemetry;
mod workflows;

use std::collections::{HashMap, HashSet};

use super::{Config, KeyPath, Problem, Secret, Step, key_path};
use targets::Targets;
pub(super) use teams::check_entry;

/// Runs every check, and leaves out problems under the `doubtful` keys, which already have an
/// error.
pub(super) fn check(config: &Config, doubtful: &[KeyPath]) -> Vec<Problem> {
    let mut problems = Vec::new();
    let targets = Targets::new(config, doubtful);
    access::check(config, &mut problems);
    teams::check(config, &targets, &mut problems);
    aliases::check(config, &targets, &mut problems);
    filters::check(config, &targets, &mut problems);
    intents::check(config, &targets, &mut problems);
    models::check(config, &targets, &mut problems);
    oidc::check(config, &mut problems);
    providers::check(config, &mut problems);
    rules::check(config, &targets, &mut problems);
    sessions::check(config, &targets, &mut problems);
    storage::check(config, &mut problems);
    problems.extend(telemetry::check(config));
    workflows::check(config, &targets, &mut problems);

    let doubtful: HashSet<&[Step]> = doubtful.iter().map(KeyPath::steps).collect();
    problems.retain(|problem| {
        let steps = problem.key.steps();
        !(1..=steps.len()).any(|depth| doubtful.contains(&steps[..depth]))
    });
    problems
}

fn check_names<'a>(
    list: &str,
    names: impl Iterator<Item = &'a String>,
    problems: &mut Vec<Problem>,
) {
    let mut seen = HashMap::new();
    for (index, name) in names.enumerate() {
        let key = key_path![list, index, "name"];
        let first = *seen.entry(name).or_insert(index);
        if first != index {
            let help = (list == "model_list")
                .then(|| "give replicas different names and the same `group`".to_owned());
            let message = format!("`{name}` is already the name of {list}[{first}]");
            problems.push(Problem::error(key.clone(), message).maybe_help(help));
        }
        problems.extend(check_header_safe(name, key));
    }
}

/// Names and credentials travel in headers, which cannot hold line breaks and lose outer spaces.
fn check_header_safe(text: &str, key: KeyPath) -> Option<Problem> {
    if text.contains(char::is_control) {
        Some(Problem::error(key, "holds a line break or another control character"))
    } else {
        (text.trim() != text).then(|| Problem::error(key, "starts or ends with a space"))
    }
}

fn check_credential(credential: Option<&Secret>, key: KeyPath) -> Option<Problem> {
    check_header_safe(credential?.expose(), key)
}

fn check_sha256(digest: Option<&str>, key: KeyPath) -> Option<Problem> {
    let is_digest = hex::decode_to_slice(digest?, &mut [0; 32]).is_ok();
    (!is_digest).then(|| Problem::error(key, "expected a SHA-256 as 64 hexadecimal digits"))
}
