use std::borrow::Cow;

use super::escapes::{SLACK, push_quoted};
use super::{Count, RawValue, Text};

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
        $crate::json::Json::object([$(($key, $crate::json::Json::from($value))),*])
    };
}

impl<'a> Json<'a> {
    /// What [`object!`](crate::object) calls.
    #[doc(hidden)]
    pub fn object<const N: usize>(members: [(&'a str, Self); N]) -> Self {
        #[inline(never)]
        fn gather<'a>(members: &mut [(&'a str, Json<'a>)]) -> Json<'a> {
            let mut present = Vec::with_capacity(members.len());
            for (key, value) in members.iter_mut().filter(|(_, value)| !value.is_absent()) {
                present.push((Cow::Borrowed(*key), std::mem::take(value)));
            }
            Json::Object(present)
        }
        // All are absent afterwards, and there is nothing to drop.
        gather(&mut *std::mem::ManuallyDrop::new(members))
    }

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
        let mut text = String::with_capacity(self.rough_length() + 2 * SLACK);
        self.append_to(&mut text);
        text
    }

    fn append_to(&self, out: &mut String) {
        let separate = |out: &mut String, position| {
            if position > 0 {
                out.push(',');
            }
        };
        match self {
            Self::Absent | Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Integer(value) => out.push_str(itoa::Buffer::new().format(*value)),
            Self::Float(value) => out.push_str(&serde_json::Value::from(*value).to_string()),
            Self::String(text) => push_quoted(out, text),
            Self::Raw(json) => out.push_str(json.get()),
            Self::Array(elements) => {
                out.push('[');
                for (position, element) in elements.iter().filter(|it| !it.is_absent()).enumerate()
                {
                    separate(out, position);
                    element.append_to(out);
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (position, (key, value)) in
                    members.iter().filter(|(_, it)| !it.is_absent()).enumerate()
                {
                    separate(out, position);
                    push_quoted(out, key);
                    out.push(':');
                    value.append_to(out);
                }
                out.push('}');
            }
        }
    }

    /// Nearly always enough, so that a large body is not copied as it grows.
    fn rough_length(&self) -> usize {
        match self {
            Self::String(text) => text.len() + text.len() / 4 + 2,
            Self::Raw(json) => json.get().len(),
            Self::Array(elements) => elements.iter().map(|it| it.rough_length() + 1).sum(),
            Self::Object(members) => {
                members.iter().map(|(key, it)| key.len() + it.rough_length() + 4).sum()
            }
            _ => 8,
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
