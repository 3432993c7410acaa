//! A `[[keys]]` or `[[teams]]` entry that is given as JSON, and checked by the file's own rules.

use std::env::VarError;

use serde_json::{Value, json};
use toml::de::{DeTable, DeValue};

use super::convert::convert;
use super::shape::{CONFIG_SHAPE, Shape};
use super::{Config, Key, KeyPath, Problem, Team, checks};

/// An entry that has no error.
pub struct Checked<T> {
    pub entry: T,
    /// The entry in the form that `serde_json` reads as a `T`.
    pub json: Value,
    pub warnings: Vec<String>,
}

impl Config {
    /// Checks a key apart from its secret and its team. The error lists all that is wrong.
    pub fn check_key(&self, given: &Value) -> Result<Checked<Key>, String> {
        check("keys", given, |key: &Key| checks::check_entry(self, "keys", key.terms()))
    }

    pub fn check_team(&self, given: &Value) -> Result<Checked<Team>, String> {
        check("teams", given, |team: &Team| checks::check_entry(self, "teams", team.terms()))
    }
}

fn check<T: serde::de::DeserializeOwned>(
    list: &str,
    given: &Value,
    check_meaning: impl FnOnce(&T) -> Vec<Problem>,
) -> Result<Checked<T>, String> {
    let unfit = |why: &dyn std::fmt::Display| format!("the entry cannot be read: {why}");
    let text = toml::to_string(&json!({ list: [as_written(given, CONFIG_SHAPE.field(list))] }))
        .map_err(|it| unfit(&it))?;
    let document = DeTable::parse(&text).map_err(|it| unfit(&it.message()))?.into_inner();
    let mut converted = convert(&DeValue::Table(document), &|_| Err(VarError::NotPresent));
    refuse_errors(&converted.problems)?;
    let json = converted.json[list][0].take();
    let entry = serde_json::from_value(json.clone()).map_err(|it| unfit(&it))?;
    let problems = check_meaning(&entry);
    refuse_errors(&problems)?;
    Ok(Checked { entry, json, warnings: problems.iter().map(describe).collect() })
}

/// The value as a file would have it. TOML has no null, and no text here may name a variable,
/// which would let its sender read the gateway's environment.
fn as_written(value: &Value, shape: Option<&Shape>) -> Value {
    match value {
        Value::String(text) => text.replace("${", "$${").into(),
        Value::Array(items) => items.iter().map(|item| as_written(item, None)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter().filter_map(|(name, value)| {
                let written = match (value, shape.and_then(|shape| shape.field(name))) {
                    (Value::Null, Some(_)) => return None,
                    // A misspelt name stays, to be reported.
                    (Value::Null, None) => false.into(),
                    (value, shape) => as_written(value, shape),
                };
                Some((name.clone(), written))
            });
            fields.collect()
        }
        other => other.clone(),
    }
}

fn refuse_errors(problems: &[Problem]) -> Result<(), String> {
    let errors = problems.iter().filter(|it| it.is_error()).take(super::MAX_SHOWN).map(describe);
    let errors = errors.collect::<Vec<_>>().join("\n");
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

fn describe(problem: &Problem) -> String {
    // The first two steps are the list and the entry's place in it.
    let field = KeyPath::new(problem.key.steps().iter().skip(2).cloned().collect());
    let help = problem.help.as_ref().map(|help| format!(" ({help})")).unwrap_or_default();
    format!("`{field}`: {}{help}", problem.message)
}
