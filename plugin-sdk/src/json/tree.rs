use std::borrow::Cow;

use serde::ser::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Count, Text};

/// JSON to be written, holding slices of the JSON that was read. Build it with [`object!`](crate::object).
///
/// Unlike `serde_json::Value`, it keeps the order of members and never parses what it embeds.
#[derive(Debug, Clone, Default)]
pub enum Json<'a> {
    /// Leaves its member or element out; `None` converts to this.
    #[default]
    Absent,
    Null,
    Bool(bool),
    Integer(u64),
    Float(f64),
    String(Cow<'a, str>),
    Raw(Cow<'a, RawValue>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// Builds a [`Json`] object. Members whose value is `None` are left out.
///
/// ```
/// let body = agentrouter_sdk::object! { "model": "m", "seed": None::<u32>, "stop": vec!["\n"] };
/// assert_eq!(body.write(), r#"{"model":"m","stop":["\n"]}"#);
/// ```
#[macro_export]
macro_rules! object {
    ($($key:literal : $value:expr),* $(,)?) => {
        $crate::json::Json::Object(vec![$(($key.into(), $crate::json::Json::from($value))),*])
    };
}

impl<'a> Json<'a> {
    /// Adds a member to an object.
    pub fn insert(&mut self, key: impl Into<Cow<'a, str>>, value: impl Into<Json<'a>>) {
        let Self::Object(members) = self else { panic!("only an object has members") };
        members.push((key.into(), value.into()));
    }

    /// Absent in place of an array or object with nothing in it.
    pub fn unless_empty(self) -> Self {
        let empty = match &self {
            Self::Array(elements) => elements.iter().all(Self::is_absent),
            Self::Object(members) => members.iter().all(|(_, value)| value.is_absent()),
            _ => false,
        };
        if empty { Self::Absent } else { self }
    }

    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// The JSON text.
    pub fn write(&self) -> String {
        serde_json::to_string(self).expect("keys are strings, so it always serialises")
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Absent | Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Integer(value) => value.serialize(serializer),
            Self::Float(value) => value.serialize(serializer),
            Self::String(value) => value.serialize(serializer),
            Self::Raw(value) => value.serialize(serializer),
            Self::Array(elements) => {
                serializer.collect_seq(elements.iter().filter(|element| !element.is_absent()))
            }
            Self::Object(members) => serializer.collect_map(
                members
                    .iter()
                    .filter(|(_, value)| !value.is_absent())
                    .map(|(key, value)| (key, value)),
            ),
        }
    }
}

macro_rules! conversions {
    ($($source:ty => |$value:ident| $json:expr,)*) => {$(
        impl<'a> From<$source> for Json<'a> {
            fn from($value: $source) -> Self {
                $json
            }
        }
    )*};
}

conversions! {
    bool => |value| Self::Bool(value),
    u32 => |value| Self::Integer(value.into()),
    u64 => |value| Self::Integer(value),
    usize => |value| Self::Integer(value as u64),
    Count => |value| Self::from(value.0),
    f64 => |value| Self::Float(value),
    &'a str => |value| Self::String(Cow::Borrowed(value)),
    String => |value| Self::String(Cow::Owned(value)),
    Cow<'a, str> => |value| Self::String(value),
    &'a RawValue => |value| Self::Raw(Cow::Borrowed(value)),
    Box<RawValue> => |value| Self::Raw(Cow::Owned(value)),
    Text<'a> => |value| Self::Raw(value.0),
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<'a, T: Into<Json<'a>>> From<Vec<T>> for Json<'a> {
    fn from(elements: Vec<T>) -> Self {
        elements.into_iter().collect()
    }
}

impl<'a, T: Into<Json<'a>>> FromIterator<T> for Json<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::Array(elements.into_iter().map(Into::into).collect())
    }
}
