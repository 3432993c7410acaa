//! Checks the names and keys of `[[workflows]]`. Templates and cycles are checked as they compile.

use std::collections::HashSet;

use super::{Targets, check_header_safe, check_names};
use crate::{Config, KeyPath, Problem, WorkflowStep, did_you_mean, key_path};

pub(super) fn check(config: &Config, targets: &Targets, problems: &mut Vec<Problem>) {
    check_names("workflows", config.workflows.iter().map(|workflow| &workflow.name), problems);
    for (index, workflow) in config.workflows.iter().enumerate() {
        let key = key_path!["workflows", index];
        if targets.is_model_or_group(&workflow.name) {
            let message = format!("`{}` is already the name of a model or group", workflow.name);
            problems.push(Problem::error(key.join("name"), message));
        }
        if workflow.steps.is_empty() {
            problems.push(Problem::error(key.join("steps"), "a workflow needs a step"));
        }
        let mut names = HashSet::new();
        for (position, step) in workflow.steps.iter().enumerate() {
            let key = key.join("steps").join(position);
            if !names.insert(&step.name) {
                let message = format!("`{}` is already a step of this workflow", step.name);
                problems.push(Problem::error(key.join("name"), message));
            }
            problems.extend(check_header_safe(&step.name, key.join("name")));
            check_models(step, &key, targets, problems);
            problems.extend(check_selection(config, step, &key));
            problems.extend(check_for_each(step, &key));
        }
    }
}

fn check_models(step: &WorkflowStep, key: &KeyPath, targets: &Targets, found: &mut Vec<Problem>) {
    match (&step.model, step.models.is_empty()) {
        (None, true) => found.push(Problem::error(key.join("model"), "set `model` or `models`")),
        (Some(_), false) => {
            found.push(Problem::error(key.join("models"), "set `model` or `models`, not both"));
        }
        _ => {}
    }
    let single = [("model", &step.model), ("judge", &step.judge)].into_iter();
    let single = single.filter_map(|(field, name)| Some((key.join(field), name.as_ref()?)));
    let listed = step.models.iter().enumerate();
    for (key, name) in single.chain(listed.map(|(at, name)| (key.join("models").join(at), name))) {
        let is_workflow = |it: &String| targets.is_workflow(it) && !targets.is_model_or_group(it);
        if let Some(name) = targets.directory.resolve(name).into_iter().find(is_workflow) {
            let message = format!("`{name}` is a workflow, and a step takes a model or a group");
            found.push(Problem::error(key, message));
        } else {
            targets.check_serves(name, key, found);
        }
    }
}

fn check_for_each(step: &WorkflowStep, key: &KeyPath) -> Option<Problem> {
    let (field, message) = match (&step.for_each, &step.prompt, step.max_items) {
        (Some(_), None, _) => ("for_each", "needs `prompt` beside it, which reads each `item`"),
        (None, _, Some(_)) => ("max_items", "needs `for_each` beside it"),
        _ => return None,
    };
    Some(Problem::error(key.join(field), message))
}

fn check_selection(config: &Config, step: &WorkflowStep, key: &KeyPath) -> Option<Problem> {
    let problem = |field: &str, message: &str| Some(Problem::error(key.join(field), message));
    if let Some(name) = step.selector().filter(|name| !config.plugins.contains_key(*name)) {
        let plugins = config.plugins.keys().map(String::as_str);
        let suggestion = did_you_mean(name, WorkflowStep::SELECTIONS.into_iter().chain(plugins));
        let message = "expected `first`, `vote`, `judge`, `merge`, or a name under `[plugins]`";
        return problem("select", message).map(|problem| problem.maybe_help(suggestion));
    }
    match (step.select.as_deref(), &step.judge) {
        (Some(_), _) if step.models.is_empty() => problem("select", "needs `models` beside it"),
        (Some("judge" | "merge"), Some(_)) => None,
        (Some("judge" | "merge"), None) => {
            problem("judge", r#"required when `select` is "judge" or "merge""#)
        }
        (_, Some(_)) => problem("judge", r#"needs `select = "judge"` or `"merge"` beside it"#),
        (_, None) => None,
    }
}
