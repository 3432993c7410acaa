//! What each key may hold, read from the JSON Schema so that a new key needs no code here.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::{Config, expiry};

/// The config's JSON Schema, for editors.
pub fn json_schema() -> Value {
    let drop_null_default = RecursiveTransform(|schema: &mut schemars::Schema| {
        if schema.get("default").is_some_and(Value::is_null) {
            schema.remove("default");
        }
    });
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings
        .with_transform(drop_null_default)
        .into_generator()
        .into_root_schema_for::<Config>()
        .to_value()
}

pub(super) static CONFIG_SHAPE: LazyLock<Shape> = LazyLock::new(|| Shape::of(&json_schema()));

/// The type that a key must have, with its range, choices or fields.
pub(super) enum Shape {
    Any,
    Bool,
    Integer(RangeInclusive<i64>),
    Number(RangeInclusive<f64>),
    Text {
        secret: bool,
        may_be_empty: bool,
    },
    Expiry,
    Choice(Vec<String>),
    List(Box<Shape>),
    /// A table whose keys the user chooses.
    Map(Box<Shape>),
    Table {
        fields: BTreeMap<String, Shape>,
        required: Vec<String>,
    },
    Either(Vec<Shape>),
}

impl Shape {
    fn of(schema: &Value) -> Self {
        if let Some(branches) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            return Self::either(
                branches.iter().filter(|branch| branch["type"] != "null").map(Self::of).collect(),
            );
        }
        let choices = [strings(&schema["enum"]), strings(&schema["const"])].concat();
        if !choices.is_empty() {
            return Self::Choice(choices);
        }
        let bound = |name: &str| schema[name].as_f64();
        match strings(&schema["type"]).iter().find(|name| *name != "null").map(String::as_str) {
            Some("boolean") => Self::Bool,
            Some("integer") => {
                let widest = if schema["format"] == "uint32" { u32::MAX.into() } else { i64::MAX };
                let low = bound("minimum").map_or(i64::MIN, |low| low as i64);
                Self::Integer(low..=bound("maximum").map_or(widest, |high| high as i64))
            }
            Some("number") => Self::Number(
                bound("minimum").unwrap_or(f64::MIN)..=bound("maximum").unwrap_or(f64::MAX),
            ),
            Some("string") if schema["format"] == expiry::FORMAT => Self::Expiry,
            Some("string") => Self::Text {
                secret: schema["writeOnly"] == true,
                may_be_empty: bound("minLength").is_none(),
            },
            Some("array") => Self::List(Box::new(Self::of(&schema["items"]))),
            Some("object") => match schema["properties"].as_object() {
                Some(fields) => Self::Table {
                    fields: fields
                        .iter()
                        .map(|(name, field)| (name.clone(), Self::of(field)))
                        .collect(),
                    required: strings(&schema["required"]),
                },
                None => Self::Map(Box::new(Self::of(&schema["additionalProperties"]))),
            },
            _ => Self::Any,
        }
    }

    fn either(mut branches: Vec<Self>) -> Self {
        // An enum whose variants have descriptions comes as one branch for each.
        let choices = branches.iter().map(|branch| match branch {
            Self::Choice(choices) => Some(choices.as_slice()),
            _ => None,
        });
        match choices.collect::<Option<Vec<_>>>() {
            Some(choices) => Self::Choice(choices.concat()),
            None if branches.len() == 1 => branches.remove(0),
            None => Self::Either(branches),
        }
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        match self {
            Self::Any => Some(self),
            Self::Table { fields, .. } => fields.get(name),
            Self::Map(entry) => Some(entry),
            Self::List(item) => item.field(name),
            Self::Either(branches) => branches.iter().find_map(|branch| branch.field(name)),
            _ => None,
        }
    }

    pub(super) fn item(&self) -> &Self {
        match self {
            Self::List(item) => item,
            _ => self,
        }
    }

    pub(super) fn is_table(&self) -> bool {
        matches!(self, Self::Table { .. } | Self::Map(_))
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Any => "a finite value".to_owned(),
            Self::Bool => "`true` or `false`".to_owned(),
            Self::Integer(_) => "a whole number".to_owned(),
            Self::Number(_) => "a number".to_owned(),
            Self::Text { .. } => "a string".to_owned(),
            Self::Expiry => expiry::EXPECTED.to_owned(),
            Self::Choice(choices) => format!("one of `{}`", choices.join("`, `")),
            Self::List(item) if item.is_table() => "a list of tables".to_owned(),
            Self::List(_) => "a list".to_owned(),
            Self::Map(_) | Self::Table { .. } => "a table".to_owned(),
            Self::Either(branches) => {
                branches.iter().map(Self::describe).collect::<Vec<_>>().join(" or ")
            }
        }
    }

    /// A value to stand in for a bad one, so that the rest of the file can still be checked.
    pub(super) fn placeholder(&self) -> Value {
        match self {
            Self::Any => Value::Null,
            Self::Bool => true.into(),
            Self::Integer(range) => (*range.start()).into(),
            Self::Number(range) => (*range.start()).into(),
            Self::Text { .. } => "".into(),
            Self::Expiry => "9999-01-01".into(),
            Self::Choice(choices) => choices.first().cloned().into(),
            Self::List(_) => Value::Array(Vec::new()),
            Self::Map(_) => Value::Object(serde_json::Map::new()),
            Self::Table { fields, required } => {
                (fields.iter().filter(|(name, _)| required.contains(name)))
                    .map(|(name, field)| (name.clone(), field.placeholder()))
                    .collect()
            }
            Self::Either(branches) => branches.first().map_or(Value::Null, Self::placeholder),
        }
    }
}

/// Each table that has a key called `name`, as its header is written, with the key's shape there.
pub(super) fn tables_with_key(name: &str) -> Vec<(String, &'static Shape)> {
    let mut parents = Vec::new();
    let mut tables = std::collections::VecDeque::from([(String::new(), &*CONFIG_SHAPE)]);
    while let Some((path, shape)) = tables.pop_front() {
        let below =
            |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") };
        match shape.item() {
            Shape::Map(entry) => tables.push_back((below("NAME"), entry)),
            Shape::Table { fields, .. } => {
                let header = match shape {
                    _ if path.is_empty() => "the top level".to_owned(),
                    Shape::List(_) => format!("`[[{path}]]`"),
                    _ => format!("`[{path}]`"),
                };
                parents.extend(fields.get(name).map(|field| (header, field)));
                let inner = fields.iter().filter(|(_, field)| field.item().is_table());
                tables.extend(inner.map(|(step, field)| (below(step), field)));
            }
            _ => {}
        }
    }
    parents
}

/// One string, or the strings of a list.
fn strings(value: &Value) -> Vec<String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
