//! The values that go into statements and come out of them.

use std::sync::Arc;

use anyhow::{Context, Result};

/// Booleans are the integers 0 and 1. PostgreSQL cannot store a NUL in text, so on both engines it
/// is stored as U+FFFD.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Integer(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// Makes the parameters of a statement: `values![name, 5, None::<&str>]`.
#[macro_export]
macro_rules! values {
    ($($value:expr),* $(,)?) => { [$($crate::sql::Value::from($value)),*] };
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row(pub Vec<Value>);

impl Row {
    /// Reads a column, counted from 0.
    pub fn get<T: FromValue>(&self, column: usize) -> Result<T> {
        let wanted = std::any::type_name::<T>;
        let value = self.0.get(column).and_then(T::from_value);
        value.with_context(|| format!("column {column} does not hold a {}", wanted()))
    }
}

pub trait FromValue: Sized {
    fn from_value(value: &Value) -> Option<Self>;
}

pub fn without_nul(text: &str) -> std::borrow::Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

macro_rules! into_value {
    ($($from:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    bool => |it| Self::Integer(it.into());
    i32 => |it| Self::Integer(it.into());
    i64 => |it| Self::Integer(it);
    u16 => |it| Self::Integer(it.into());
    u32 => |it| Self::Integer(it.into());
    u64 => |it| Self::Integer(it.try_into().unwrap_or(i64::MAX));
    usize => |it| Self::Integer(it.try_into().unwrap_or(i64::MAX));
    f64 => |it| Self::Float(it);
    String => |it| Self::Text(it);
    &String => |it| Self::Text(it.clone());
    &str => |it| Self::Text(it.into());
    &Arc<str> => |it| Self::Text(it.to_string());
    Vec<u8> => |it| Self::Bytes(it);
    &[u8] => |it| Self::Bytes(it.into());
    &crate::Digest => |it| Self::Bytes(it.into());
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

macro_rules! from_value {
    ($($to:ty { $($pattern:pat => $value:expr),* })*) => {$(
        impl FromValue for $to {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    $($pattern => $value,)*
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool { Value::Integer(it) => Some(*it != 0) }
    i64 { Value::Integer(it) => Some(*it) }
    u16 { Value::Integer(it) => (*it).try_into().ok() }
    u32 { Value::Integer(it) => (*it).try_into().ok() }
    u64 { Value::Integer(it) => (*it).try_into().ok() }
    usize { Value::Integer(it) => (*it).try_into().ok() }
    f64 { Value::Float(it) => Some(*it), Value::Integer(it) => Some(*it as f64) }
    String { Value::Text(it) => Some(it.clone()) }
    Arc<str> { Value::Text(it) => Some(it.as_str().into()) }
    Vec<u8> { Value::Bytes(it) => Some(it.clone()) }
    crate::Digest { Value::Bytes(it) => it.as_slice().try_into().ok() }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
