//! Finding, checking and decoding JSON strings.
//!
//! Source code in a prompt has an escape every few bytes, and a general parser branches on each.
//! This one classifies 64 bytes at a time into bit masks, in which bit `n` stands for byte `n`.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, Visitor};
use wide::u8x16;

const BLOCK: usize = 64;

/// Where each string of valid JSON is, keys too, with its quotes.
pub fn string_literals(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut position) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = position + memchr::memchr(b'"', &bytes[position..])?;
        position = checked_string_end(bytes, start)?;
        Some(start..position)
    })
}

/// The position after the string that opens at `quote`, if it is valid.
#[inline]
fn checked_string_end(json: &[u8], quote: usize) -> Option<usize> {
    plain_string_end(json, quote).or_else(|| any_string_end(json, quote, &mut false))
}

/// The position after the string that opens at `quote`, if it is short and has no escape, as is
/// true of nearly every key.
#[inline]
pub(crate) fn plain_string_end(json: &[u8], quote: usize) -> Option<usize> {
    let bytes = json.get(quote + 1..)?.first_chunk::<16>()?;
    let vector = u8x16::from_array(*bytes);
    let special = equal(vector, b'"') | equal(vector, b'\\') | within(vector, 0, 0x1f);
    let length = special.to_bitmask().trailing_zeros() as usize;
    (*bytes.get(length)? == b'"').then_some(quote + length + 2)
}

/// The position after any valid string. Sets `hides_ascii` if printable ASCII is spelt as `\u` and
/// digits, also in JSON that the string holds.
pub(crate) fn any_string_end(json: &[u8], quote: usize, hides_ascii: &mut bool) -> Option<usize> {
    let (mut start, mut first_is_escaped) = (quote + 1, false);
    loop {
        let (rest, mut padded) = (json.get(start..)?, None);
        let block = rest.first_chunk::<BLOCK>().unwrap_or_else(|| {
            let padded = padded.insert([b' '; BLOCK]);
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let backslashes = mask(block, |it| equal(it, b'\\'));
        let quotes = mask(block, |it| equal(it, b'"'));
        let escaped = escaped(backslashes, &mut first_is_escaped);
        let closing = quotes & !escaped;
        let inside = closing.wrapping_sub(1) & !closing;
        if mask(block, |it| within(it, 0, 0x1f)) & inside != 0 {
            return None;
        }
        let usual = backslashes | quotes | mask(block, |it| equal(it, b'n') | equal(it, b't'));
        let mut unusual = escaped & inside & !usual;
        if unusual != 0 {
            unusual &= !escapes_beyond_latin(block);
        }
        while unusual != 0 {
            match rest.get(unusual.trailing_zeros() as usize..)? {
                [b'r' | b'/' | b'b' | b'f', ..] => {}
                [b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {
                    *hides_ascii |= matches!([a, b, c], [b'0', b'0', b'2'..=b'7']);
                }
                _ => return None,
            }
            unusual &= unusual - 1;
        }
        let mut nested = escaped & inside & backslashes;
        if nested != 0 {
            // What follows the block's last byte is not in the mask.
            nested &= mask(block, |it| equal(it, b'u')) >> 1 | 1 << (BLOCK - 1);
        }
        while nested != 0 {
            let after = &rest[nested.trailing_zeros() as usize + 1..];
            *hides_ascii |= matches!(after, [b'u', b'0', b'0', b'2'..=b'7', ..]);
            nested &= nested - 1;
        }
        if closing != 0 {
            return Some(start + closing.trailing_zeros() as usize + 1);
        }
        start += BLOCK;
    }
}

/// Each `u` that has four hex digits after it in the block, the first not 0. Python spells all
/// Chinese text with such escapes, and checking them one by one takes four times as long.
fn escapes_beyond_latin(block: &[u8; BLOCK]) -> u64 {
    let digits =
        mask(block, |it| within(it, b'0', b'9') | within(it | u8x16::splat(0x20), b'a', b'f'));
    let first = digits & !mask(block, |it| equal(it, b'0'));
    mask(block, |it| equal(it, b'u')) & first >> 1 & digits >> 2 & digits >> 3 & digits >> 4
}

#[inline(always)]
fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn within(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    bytes.max(u8x16::splat(low)).min(u8x16::splat(high)).simd_eq(bytes)
}

#[inline(always)]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let quarters = block.as_chunks::<16>().0.iter().rev();
    quarters
        .fold(0, |mask, bytes| mask << 16 | u64::from(test(u8x16::from_array(*bytes)).to_bitmask()))
}

/// The bytes that follow an escaping backslash; `carry` passes that state from block to block.
///
/// In a run of backslashes every second byte is escaped. Adding a run's first bit to it clears the
/// run, which tells the runs that start on an odd bit from the others. The method is from Langdale
/// and Lemire's simdjson.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut bool) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !u64::from(*carry);
    let after_backslash = backslashes << 1 | u64::from(*carry);
    let odd_starts = backslashes & !after_backslash & !EVEN;
    let even_runs;
    (even_runs, *carry) = backslashes.overflowing_add(odd_starts);
    (EVEN ^ even_runs << 1) & after_backslash
}

/// The characters of a string literal. Half of a surrogate pair, which JavaScript clients can
/// send, becomes U+FFFD.
pub fn unescape(literal: &str) -> Option<Cow<'_, str>> {
    let spelling = literal.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', spelling.as_bytes()).is_none() {
        return Some(Cow::Borrowed(spelling));
    }
    serde_json::Deserializer::from_str(literal).deserialize_bytes(Lossy).ok().map(Cow::Owned)
}

/// serde_json refuses half a surrogate pair in a string, but gives it as WTF-8 when asked for bytes.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        if let Ok(text) = simdutf8::basic::from_utf8(bytes) {
            return Ok(text.to_owned());
        }
        // Each half is three invalid bytes, of which only the first is 0xED.
        let pieces = bytes.utf8_chunks().flat_map(|chunk| {
            [chunk.valid(), if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }]
        });
        Ok(pieces.collect())
    }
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

    #[test]
    fn half_a_pair_is_replaced_and_a_broken_escape_refused() {
        let halves = r#""\ud83d\u0041\ude00\/\ud83d\n\ud83d\ud83d\ude00""#;
        assert_eq!(unescape(halves).unwrap(), "\u{fffd}A\u{fffd}/\u{fffd}\n\u{fffd}😀");
        for broken in [r"\", r"\x", r"\u12", r"\u12é", r"\u+123", r"\ud83d\u12"] {
            assert_eq!(unescape(&format!("\"{broken}\"")), None, "{broken}");
        }
    }

    #[test]
    fn any_run_of_backslashes_at_any_offset_is_counted() {
        for (offset, run) in (0..135).flat_map(|offset| (0..135).map(move |run| (offset, run))) {
            let json = format!("\"{}{}\"x\"", "a".repeat(offset), "\\".repeat(run));
            let end = if run % 2 == 0 { json.len() - 2 } else { json.len() };
            assert_eq!(checked_string_end(json.as_bytes(), 0), Some(end), "{json}");
            assert_eq!(checked_string_end(&json.as_bytes()[..end - 1], 0), None, "{json}");
        }
    }

    #[test]
    fn a_string_is_accepted_exactly_when_serde_json_accepts_it() {
        let shapes = ["#", r"\#", r"\u00#0", r"\u#4eF", r"\u4e0#", r"\\u00#0", r"\\\\#0041"];
        let odd =
            ('\0'..='\x7f').flat_map(|it| shapes.map(|shape| shape.replace('#', &it.to_string())));
        for odd in odd {
            for offset in [0, 15, 16, 31, 32, 58, 59, 62, 63, 64] {
                let json = format!("\"{}{odd}翻\"", "a".repeat(offset));
                let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok();
                let (padded, mut hides_ascii) = (format!("{json}{:16}", ""), false);
                let end = any_string_end(padded.as_bytes(), 0, &mut hides_ascii);
                assert_eq!(end == Some(json.len()), is_valid, "{json}");
                assert_eq!(checked_string_end(padded.as_bytes(), 0), end, "{json}");
                let hidden = ('2'..='7').any(|digit| json.contains(&format!("\\u00{digit}")));
                assert!(hides_ascii == hidden || !is_valid, "{json}");
            }
        }
    }
}
