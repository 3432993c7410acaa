//! The strings of valid JSON text.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserialize;

/// Where each string is, keys too, with its quotes.
pub fn string_literals(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let unescaped =
        |quote: &usize| bytes[..*quote].iter().rev().take_while(|b| **b == b'\\').count() % 2 == 0;
    let mut quotes = memchr::memchr_iter(b'"', bytes).filter(unescaped);
    std::iter::from_fn(move || Some(quotes.next()?..quotes.next()? + 1))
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
