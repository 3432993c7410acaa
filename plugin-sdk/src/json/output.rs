use std::borrow::Cow;

use super::escapes::{SLACK, push_quoted};
use super::{Children, Count, RawValue, Text};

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
    /// Collect one from its elements, or convert a `Vec`.
    Array(Children<'a>),
    Object(Children<'a>),
}

/// Builds a [`Json`] object. Members whose value is `None` are left out.
///
/// ```
/// let body = agentrouter_sdk::object! { "model": "m", "seed": None::<u32>, "stop": vec!["\n"] };
/// assert_eq!(body.write(), r#"{"model":"m","stop":["\n"]}"#);
/// ```
#[macro_export]
macro_rules! object {
    () => {
        $crate::json::Json::Object($crate::json::Children::default())
    };
    ($($key:literal : $value:expr),+ $(,)?) => {{
        let mut members = $crate::json::Children::with_room();
        $(
            const { assert!($crate::json::is_plain_key($key), "add this member with `insert`") };
            members.push_after(concat!(",\"", $key, "\":"), $crate::json::Json::from($value));
        )+
        $crate::json::Json::Object(members)
    }};
}

impl<'a> Json<'a> {
    /// An object whose keys are known only as the program runs.
    pub fn object(members: impl IntoIterator<Item = (impl AsRef<str>, Self)>) -> Self {
        let mut object = object! {};
        members.into_iter().for_each(|(key, value)| object.insert(key, value));
        object
    }

    /// Adds a member to an object.
    pub fn insert(&mut self, key: impl AsRef<str>, value: impl Into<Json<'a>>) {
        let Self::Object(members) = self else { panic!("only an object has members") };
        members.push_member(key.as_ref(), value.into());
    }

    /// Absent in place of an array or object with nothing in it.
    #[inline(always)]
    pub fn unless_empty(self) -> Self {
        match self {
            Self::Array(children) | Self::Object(children) if children.is_empty() => Self::Absent,
            other => other,
        }
    }

    #[inline(always)]
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    /// The JSON text.
    pub fn write(&self) -> String {
        let mut text = String::with_capacity(self.rough_length() + 2 * SLACK);
        self.append_to(&mut text);
        text
    }

    #[inline(always)]
    pub(super) fn append_to(&self, out: &mut String) {
        match self {
            Self::Absent | Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Integer(value) => out.push_str(itoa::Buffer::new().format(*value)),
            Self::Float(value) => out.push_str(&serde_json::Value::from(*value).to_string()),
            Self::String(text) => push_quoted(out, text),
            Self::Raw(json) => out.push_str(json.get()),
            Self::Array(elements) => elements.append_to(out, ['[', ']']),
            Self::Object(members) => members.append_to(out, ['{', '}']),
        }
    }

    /// Nearly always enough, so that a large body is not copied as it grows.
    #[inline(always)]
    pub(super) fn rough_length(&self) -> usize {
        match self {
            Self::String(text) => text.len() + text.len() / 4 + 2,
            Self::Raw(json) => json.get().len(),
            Self::Array(children) | Self::Object(children) => children.rough_length() + 2,
            _ => 8,
        }
    }
}

macro_rules! conversions {
    ($($source:ty => |$value:ident| $json:expr,)*) => {$(
        impl<'a> From<$source> for Json<'a> {
            #[inline(always)]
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
        let mut elements = elements.into_iter().peekable();
        let mut children = elements.peek().map(|_| Children::with_room()).unwrap_or_default();
        elements.for_each(|element| children.push_after(",", element.into()));
        Self::Array(children)
    }
}
