use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

use super::RawValue;
use super::escapes::{push_quoted, unescape};

/// A JSON string, kept as it was spelt until someone needs its characters.
#[derive(Debug, Clone)]
pub struct Text<'a>(pub(super) Cow<'a, RawValue>);

impl<'a> Text<'a> {
    pub fn new(text: &str) -> Self {
        let mut quoted = String::new();
        push_quoted(&mut quoted, text);
        Self(Cow::Owned(RawValue::trusted_string(quoted)))
    }

    /// `None` unless `raw` is a string. Unlike parsing, this does not read it again.
    pub fn from_raw(raw: &'a RawValue) -> Option<Self> {
        raw.get().starts_with('"').then_some(Self(Cow::Borrowed(raw)))
    }

    /// The characters. Half of a surrogate pair, which JavaScript clients can send, becomes U+FFFD.
    pub fn decode(&self) -> Cow<'_, str> {
        unescape(self.escaped()).expect("checked when it was read")
    }

    pub fn is_empty(&self) -> bool {
        self.escaped().is_empty()
    }

    /// Whether it holds nothing but white space.
    pub fn is_blank(&self) -> bool {
        let may_be_blank = self.escaped().trim_start().chars().next().is_none_or(|c| c == '\\');
        may_be_blank && self.decode().trim().is_empty()
    }

    /// The pieces with `separator` between them. A single piece is not copied.
    pub fn join(pieces: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let mut pieces = pieces.into_iter();
        let (first, second) = match (pieces.next(), pieces.next()) {
            (None, _) => return Self(Cow::Borrowed(RawValue::trusted(r#""""#))),
            (Some(only), None) => return only,
            (Some(first), Some(second)) => (first, second),
        };
        let (rest, separator): (Vec<Self>, _) =
            ([second].into_iter().chain(pieces).collect(), Self::new(separator));
        let mut parts = vec!["\"", first.escaped()];
        parts.extend(rest.iter().flat_map(|piece| [separator.escaped(), piece.escaped()]));
        parts.push("\"");
        let joined = parts.concat();
        Self(Cow::Owned(RawValue::trusted_string(joined)))
    }

    /// The spelling between the quotes.
    pub fn escaped(&self) -> &str {
        let quoted = self.0.get();
        &quoted[1..quoted.len() - 1]
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        Self::from_raw(raw).ok_or_else(|| D::Error::custom("expected a string"))
    }
}

/// A field that holds either a string or something else, as `content` and `input` do.
/// Serde's untagged enums cannot borrow raw JSON.
#[derive(Debug, Clone)]
pub enum TextOr<'a, T> {
    Text(Text<'a>),
    Other(T),
}

/// Under this name the SDK's reader says which of the two comes next, so it is read only once.
pub(super) const TEXT_OR: &str = "$agentrouter::TextOr";

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for TextOr<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(TEXT_OR, Either(PhantomData))
    }
}

struct Either<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
    type Value = TextOr<'de, T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a slice of JSON text")
    }

    fn visit_borrowed_str<E>(self, quoted: &'de str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(Text(Cow::Borrowed(RawValue::trusted(quoted)))))
    }

    fn visit_some<D: Deserializer<'de>>(self, other: D) -> Result<Self::Value, D::Error> {
        T::deserialize(other).map(TextOr::Other)
    }

    /// Any other parser comes here.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        super::read(<&RawValue>::deserialize(json)?.get())
            .map_err(|error| D::Error::custom(super::without_position(&error)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(json: &str) -> Text<'_> {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn joins_without_respelling() {
        let joined = Text::join([text(r#""\u7ffb""#), text(r#""a\/b""#)], "\n");
        assert_eq!(joined.escaped(), r"\u7ffb\na\/b");
        assert_eq!(joined.decode(), "翻\na/b");
    }

    #[test]
    fn half_a_surrogate_pair_is_replaced() {
        let half = text(r#""a\ud83d""#);
        assert_eq!(half.decode(), "a\u{fffd}");
    }

    #[test]
    fn blank_means_white_space_in_any_spelling() {
        assert!(text(r#"" \n\u0020""#).is_blank());
        assert!(!text(r#""\nx""#).is_blank());
    }
}
