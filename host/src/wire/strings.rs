//! The strings of valid JSON text.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;

use super::quotes::string_end;

/// Where each string is, keys too, with its quotes.
pub fn string_literals(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut position) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = position + memchr::memchr(b'"', &bytes[position..])?;
        position = string_end(bytes, start, |_| true)?;
        Some(start..position)
    })
}

/// The characters of a string literal. Half of a surrogate pair becomes U+FFFD.
pub fn unescape(literal: &str) -> Option<Cow<'_, str>> {
    let inner = literal.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(Cow::Borrowed(inner));
    }
    String::deserialize(&mut sonic_rs::Deserializer::from_str(literal).utf8_lossy())
        .ok()
        .map(Cow::Owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_quotes_and_backslashes_do_not_end_a_string() {
        let json = r#"{"a\\":["\"\u7ffb\\\"",1,"","x\ud83d"]}"#;
        let found: Vec<_> =
            string_literals(json).map(|range| unescape(&json[range]).unwrap()).collect();
        assert_eq!(found, ["a\\", "\"翻\\\"", "", "x\u{fffd}"]);
    }
}
