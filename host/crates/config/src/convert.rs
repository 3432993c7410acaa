//! Turns the TOML tree into JSON of the right shape, noting everything that does not fit.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::{Map, Value};
use toml::de::{DeTable, DeValue};

use super::expand::{Environment, expand};
use super::shape::{CONFIG_SHAPE, Shape, tables_with_key};
use super::suggest::closest;
use super::{Expiry, KeyPath, Problem, Step, did_you_mean};

pub(super) struct Converted {
    /// This always deserializes as a `Config`, because placeholders stand in for bad values.
    pub json: Value,
    pub problems: Vec<Problem>,
    /// The keys whose values are placeholders or guesses.
    pub doubtful: Vec<KeyPath>,
}

pub(super) fn convert(document: &DeValue, environment: Environment) -> Converted {
    let mut converter = Converter { environment, problems: Vec::new(), guessed: Vec::new() };
    let json = converter.value(document, &CONFIG_SHAPE, &KeyPath::default());
    let mut doubtful = converter.guessed;
    doubtful.extend(converter.problems.iter().map(|problem| problem.key.clone()));
    Converted { json, problems: converter.problems, doubtful }
}

struct Converter<'a> {
    environment: Environment<'a>,
    problems: Vec<Problem>,
    guessed: Vec<KeyPath>,
}

impl Converter<'_> {
    fn value(&mut self, value: &DeValue, shape: &Shape, key: &KeyPath) -> Value {
        self.try_value(value, shape, key).unwrap_or_else(|problems| {
            self.problems.extend(problems);
            shape.placeholder()
        })
    }

    fn try_value(
        &mut self,
        value: &DeValue,
        shape: &Shape,
        key: &KeyPath,
    ) -> Result<Value, Vec<Problem>> {
        let mismatch = || vec![wrong_type(value, shape, key)];
        match (value, shape) {
            (_, Shape::Either(branches)) => {
                let fits = |branch: &&Shape| match branch {
                    Shape::List(_) => value.is_array(),
                    _ if branch.is_table() => value.is_table(),
                    _ => value.is_str(),
                };
                self.try_value(value, branches.iter().find(fits).ok_or_else(mismatch)?, key)
            }
            (DeValue::Table(table), Shape::Table { fields, required }) => {
                Ok(self.table(table, fields, required, key))
            }
            (DeValue::Table(table), Shape::Map(_) | Shape::Any) => {
                let entries = table.iter().filter_map(|(name, value)| {
                    let name: &str = name.get_ref();
                    let value = self.value(value.get_ref(), shape.field(name)?, &key.join(name));
                    Some((name.to_owned(), value))
                });
                Ok(entries.collect())
            }
            (DeValue::Table(_), Shape::List(item)) if item.is_table() => {
                self.problems.extend(mismatch());
                Ok(Value::Array(vec![self.value(value, item, &key.join(0))]))
            }
            (DeValue::Array(items), Shape::List(_) | Shape::Any) => {
                let items = items.iter().enumerate();
                Ok(items
                    .map(|(index, item)| self.value(item.get_ref(), shape.item(), &key.join(index)))
                    .collect())
            }
            (DeValue::String(written), _) => {
                let text = expand(written, key, self.environment)?;
                let from_variable = text != *written;
                from_text(text, from_variable, shape, key)
                    .ok_or_else(mismatch)?
                    .map_err(|problem| vec![problem])
            }
            _ => scalar(value, shape, key).ok_or_else(mismatch)?.map_err(|problem| vec![problem]),
        }
    }

    fn table(
        &mut self,
        table: &DeTable,
        fields: &BTreeMap<String, Shape>,
        required: &[String],
        key: &KeyPath,
    ) -> Value {
        let mut json = Map::new();
        for (name, value) in table {
            let name: &str = name.get_ref();
            if let Some(shape) = fields.get(name) {
                let known = self.problems.len();
                let value = self.value(value.get_ref(), shape, &key.join(name));
                let is_empty = value == "" && self.problems.len() == known;
                // `${VAR:-}` is how a credential is made optional.
                let is_unset =
                    is_empty && matches!(shape, Shape::Text { secret: true, may_be_empty: true });
                if !is_unset || required.iter().any(|field| field == name) {
                    json.insert(name.to_owned(), value);
                }
                continue;
            }
            self.problems.push(unknown_key(name, fields, key));
            let meant = closest(name, fields.keys().map(String::as_str));
            if let Some(meant) = meant.filter(|meant| !table.contains_key(*meant)) {
                // The value is read under the key that was meant, so that one typo causes no
                // further errors.
                let known = self.problems.len();
                let value = self.value(value.get_ref(), &fields[meant], &key.join(meant));
                json.insert(meant.to_owned(), value);
                self.problems.truncate(known);
                self.guessed.push(key.join(meant));
            }
        }
        for (name, shape) in fields.iter().filter(|(name, _)| required.contains(name)) {
            if !json.contains_key(name) {
                self.problems.push(Problem::error(key.join(name), "this key is required"));
                json.insert(name.clone(), shape.placeholder());
            }
        }
        Value::Object(json)
    }
}

/// Converts a string, or returns `None` if the shape takes no string.
fn from_text(
    text: String,
    from_variable: bool,
    shape: &Shape,
    key: &KeyPath,
) -> Option<Result<Value, Problem>> {
    match shape {
        Shape::Text { may_be_empty: false, .. } if text.is_empty() => {
            let help = from_variable.then(|| "the variable is empty or unset".to_owned());
            Some(Err(Problem::error(key.clone(), "must not be empty").maybe_help(help)))
        }
        Shape::Choice(choices) if !choices.contains(&text) => {
            let help = did_you_mean(&text, choices.iter().map(String::as_str));
            Some(Err(Problem::error(key.clone(), format!("expected {}", shape.describe()))
                .maybe_help(help)))
        }
        Shape::Expiry => Some(expiry(text, key)),
        Shape::Any | Shape::Text { .. } | Shape::Choice(_) => Some(Ok(text.into())),
        // A variable can only be written inside a string, whatever the key's type.
        _ if from_variable => scalar(DeValue::parse(text.trim()).ok()?.get_ref(), shape, key),
        _ => None,
    }
}

/// Converts a boolean, number or date, or returns `None` if the shape takes another type.
fn scalar(value: &DeValue, shape: &Shape, key: &KeyPath) -> Option<Result<Value, Problem>> {
    let whole = value
        .as_integer()
        .and_then(|integer| i64::from_str_radix(integer.as_str(), integer.radix()).ok());
    let written = value
        .as_float()
        .map(|float| float.as_str())
        .or(value.as_integer().map(|integer| integer.as_str()));
    let number = whole
        .map(|whole| whole as f64)
        .or_else(|| written?.parse().ok())
        .filter(|number| number.is_finite());
    match (value, shape) {
        (DeValue::Boolean(flag), Shape::Bool | Shape::Any) => Some(Ok((*flag).into())),
        (DeValue::Datetime(time), Shape::Any) => Some(Ok(time.to_string().into())),
        (DeValue::Datetime(time), Shape::Expiry) => Some(expiry(time.to_string(), key)),
        (_, Shape::Any) => whole.map(Value::from).or(number.map(Value::from)).map(Ok),
        (_, Shape::Number(range)) => Some(in_range(number?, range, key)),
        (_, Shape::Integer(range)) => {
            let whole = whole
                .or(number.filter(|number| number.fract() == 0.0).map(|number| number as i64))?;
            Some(in_range(whole, range, key))
        }
        _ => None,
    }
}

fn expiry(text: String, key: &KeyPath) -> Result<Value, Problem> {
    text.parse::<Expiry>().map(|_| text.into()).map_err(|fault| Problem::error(key.clone(), fault))
}

fn in_range<N>(number: N, range: &RangeInclusive<N>, key: &KeyPath) -> Result<Value, Problem>
where
    N: PartialOrd + Display + Into<Value>,
{
    if number < *range.start() {
        Err(Problem::error(key.clone(), format!("must be at least {}", range.start())))
    } else if number > *range.end() {
        Err(Problem::error(key.clone(), format!("must be at most {}", range.end())))
    } else {
        Ok(number.into())
    }
}

fn wrong_type(value: &DeValue, shape: &Shape, key: &KeyPath) -> Problem {
    let found = match value {
        DeValue::String(_) => "a string",
        DeValue::Integer(_) => "a number",
        DeValue::Float(_) => "a floating-point number",
        DeValue::Boolean(_) => "a boolean",
        DeValue::Datetime(_) => "a date",
        DeValue::Array(_) => "a list",
        DeValue::Table(_) => "a table",
    };
    let fits_unquoted =
        |text| DeValue::parse(text).is_ok_and(|bare| scalar(bare.get_ref(), shape, key).is_some());
    let is_milliseconds =
        matches!(key.steps().last(), Some(Step::Name(name)) if name.ends_with("_ms"));
    let help = match (value, shape) {
        (DeValue::String(text), _) if fits_unquoted(text) => Some("remove the quotes".to_owned()),
        (DeValue::String(_), _) if is_milliseconds => {
            Some("write milliseconds, without quotes or a unit".to_owned())
        }
        (DeValue::String(_), Shape::List(item)) if !item.is_table() => {
            Some("put it in square brackets".to_owned())
        }
        (DeValue::Table(_), Shape::List(item)) if item.is_table() => {
            Some(format!("start each entry with `[[{}]]`, in double brackets", header(key)))
        }
        (DeValue::Array(items), Shape::Table { .. })
            if items.iter().any(|item| item.get_ref().is_table()) =>
        {
            Some(format!("write `[{}]` once, in single brackets", header(key)))
        }
        (_, Shape::Map(entry)) if entry.is_table() => {
            Some(format!("start each entry with `[{}.NAME]`", header(key)))
        }
        (_, Shape::Table { fields, .. }) => Some(list_keys(fields)),
        (DeValue::Array(_) | DeValue::Table(_), _) => None,
        (_, Shape::Text { .. }) => Some("put it in quotes".to_owned()),
        _ => None,
    };
    Problem::error(key.clone(), format!("expected {}, found {found}", shape.describe()))
        .maybe_help(help)
}

fn unknown_key(name: &str, fields: &BTreeMap<String, Shape>, table: &KeyPath) -> Problem {
    let parents: Vec<String> =
        tables_with_key(name).into_iter().take(3).map(|(header, _)| header).collect();
    let elsewhere =
        (!parents.is_empty()).then(|| format!("`{name}` belongs in {}", parents.join(" or ")));
    let hints: Vec<String> = did_you_mean(name, fields.keys().map(String::as_str))
        .into_iter()
        .chain(elsewhere)
        .collect();
    let help = if hints.is_empty() { list_keys(fields) } else { hints.join(" ") };
    Problem::error(table.join(name), "unknown key").on_key().help(help)
}

fn list_keys(fields: &BTreeMap<String, Shape>) -> String {
    let keys = fields.keys().map(String::as_str).collect::<Vec<_>>();
    format!("the keys here are {}", keys.join(", "))
}

/// A key's path as a table's header spells it, which is without indexes.
fn header(key: &KeyPath) -> KeyPath {
    KeyPath::new(key.steps().iter().filter(|step| matches!(step, Step::Name(_))).cloned().collect())
}
