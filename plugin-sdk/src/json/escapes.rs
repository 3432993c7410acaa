//! Between a string's characters and its spelling in JSON. The host compiles this file too.
//!
//! Text moves in steps of a fixed length: in a guest, any other copy is a call to the
//! runtime, which costs more than the few bytes between two escapes.

use std::borrow::Cow;
use std::mem::MaybeUninit;

use super::quotes::{Block, WIDTH, plain_length};

/// The room that an output needs beyond its text, so that it never has to grow.
pub const SLACK: usize = 16;
/// The most bytes between two escapes that move in one step.
const SHORT_RUN: usize = 32;

/// The characters that `spelling`, a string without its quotes, stands for; none if an escape is
/// broken. Half of a surrogate pair, which JavaScript clients can send, becomes U+FFFD.
pub fn unescape(spelling: &str) -> Option<Cow<'_, str>> {
    let bytes = spelling.as_bytes();
    if bytes.len() <= SLACK && plain_length(&window(bytes)) == bytes.len() {
        return Some(Cow::Borrowed(spelling));
    }
    let (mut out, mut length, mut done, mut carry) = (Vec::new(), 0, 0, false);
    for start in (0..=bytes.len()).step_by(WIDTH) {
        let mut escaped = <Block>::read(bytes, start, &mut carry)?.escaped;
        if escaped != 0 && done == 0 {
            // No escape is shorter than what it stands for.
            out.reserve_exact(bytes.len() + SHORT_RUN);
        }
        let room = out.spare_capacity_mut();
        while escaped != 0 {
            let letter = start + escaped.trailing_zeros() as usize;
            escaped &= escaped - 1;
            // The second half of a pair is taken with the first.
            let Some(run) = letter.checked_sub(done + 1) else { continue };
            length += match bytes[done..].first_chunk::<SHORT_RUN>() {
                Some(ahead) if run <= SHORT_RUN => put(room, length, *ahead).min(run),
                _ => room[length..length + run].write_copy_of_slice(&bytes[done..done + run]).len(),
            };
            let mut rest = bytes.get(letter + 1..)?;
            length += match MEANT[usize::from(bytes[letter])]? {
                b'u' => {
                    let mut encoded = [0; 4];
                    let width = character(&mut rest)?.encode_utf8(&mut encoded).len();
                    put(room, length, encoded).min(width)
                }
                meant => put(room, length, [meant]),
            };
            done = bytes.len() - rest.len();
        }
    }
    if done == 0 {
        return Some(Cow::Borrowed(spelling));
    }
    // SAFETY: this much is written: `spelling`, with runs of ASCII replaced by whole characters.
    let mut text = unsafe {
        out.set_len(length);
        String::from_utf8_unchecked(out)
    };
    text.push_str(&spelling[done..]);
    Some(Cow::Owned(text))
}

/// What each byte stands for after a backslash. A table, because a branch would be a guess.
const MEANT: [Option<u8>; 256] = {
    let (spelt, meant) = (br#""\/bfnrtu"#, b"\"\\/\x08\x0c\n\r\tu");
    let (mut table, mut position) = ([None; 256], 0);
    while position < spelt.len() {
        table[spelt[position] as usize] = Some(meant[position]);
        position += 1;
    }
    table
};

/// Appends `text` as a JSON string.
pub fn push_quoted(out: &mut String, text: &str) {
    // SAFETY: it gets all of `text`, in order, with some ASCII replaced by other ASCII.
    let (out, mut rest) = (unsafe { out.as_mut_vec() }, text.as_bytes());
    out.push(b'"');
    loop {
        out.reserve(rest.len() + SLACK);
        let (room, mut length) = (out.spare_capacity_mut(), 0);
        let special = copy_plain(&mut rest, room, &mut length);
        let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
        length += match special {
            None => put(room, length, *b"\""),
            Some(b'\n') => put(room, length, *br"\n"),
            Some(b'\t') => put(room, length, *br"\t"),
            Some(b'\r') => put(room, length, *br"\r"),
            Some(byte @ (b'"' | b'\\')) => put(room, length, [b'\\', byte]),
            Some(byte) => {
                put(room, length, [b'\\', b'u', b'0', b'0', digit(byte >> 4), digit(byte & 15)])
            }
        };
        // SAFETY: this much more is written.
        unsafe { out.set_len(out.len() + length) };
        if special.is_none() {
            return;
        }
    }
}

/// Moves bytes to `room` up to the next special one, which it takes and returns.
#[inline(always)]
fn copy_plain(rest: &mut &[u8], room: &mut [MaybeUninit<u8>], length: &mut usize) -> Option<u8> {
    loop {
        let bytes = window(rest);
        let plain = plain_length(&bytes);
        put(room, *length, bytes);
        (*rest, *length) = (&rest[plain..], *length + plain);
        if plain < SLACK {
            return rest.split_off_first().copied();
        }
    }
}

/// Returns how many bytes it wrote.
#[inline(always)]
fn put<const N: usize>(room: &mut [MaybeUninit<u8>], start: usize, bytes: [u8; N]) -> usize {
    room[start..start + N].write_copy_of_slice(&bytes).len()
}

/// The first bytes, filled up with zeros, which are special. Fewer are put together in registers,
/// as two reads that overlap: reading a vector just after writing parts of it would stall.
#[inline(always)]
fn window(bytes: &[u8]) -> [u8; SLACK] {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> [u64; 2] {
        [0, bytes.len() - N].map(|start| {
            let mut word = [0; 8];
            word[..N].copy_from_slice(&bytes[start..start + N]);
            u64::from_le_bytes(word)
        })
    }
    let joined = |[head, tail]: [u64; 2], width| (head | tail << (8 * (bytes.len() - width)), 0);
    let (low, high) = match bytes.len() {
        SLACK.. => return *bytes.first_chunk().expect("it is long enough"),
        length @ 9.. => (ends::<8>(bytes)[0], ends::<8>(bytes)[1] >> (8 * (SLACK - length))),
        4.. => joined(ends::<4>(bytes), 4),
        2.. => joined(ends::<2>(bytes), 2),
        1 => (bytes[0].into(), 0),
        0 => (0, 0),
    };
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

/// Takes what follows a `\u`, with the second half if it is a pair.
fn character(rest: &mut &[u8]) -> Option<char> {
    let unit = |bytes: &[u8]| {
        let mut digits = bytes.first_chunk::<4>()?.iter();
        digits.try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))
    };
    let mut code = unit(rest)?;
    *rest = &rest[4..];
    if (0xd800..0xdc00).contains(&code)
        && let Some(low @ 0xdc00..0xe000) = rest.strip_prefix(br"\u").and_then(unit)
    {
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        *rest = &rest[6..];
    }
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_character_at_every_offset_agrees_with_serde_json() {
        let others = ['"', '\\', '/', '\u{7f}', 'é', '翻', '😀'];
        for character in ('\0'..=' ').chain(others) {
            for (before, after) in (0..70).flat_map(|before| [(before, 0), (before, 70 - before)]) {
                let text = format!("{}{character}{}", "a".repeat(before), "é".repeat(after));
                let mut ours = String::new();
                push_quoted(&mut ours, &text);
                assert_eq!(serde_json::from_str::<String>(&ours).unwrap(), text);
                let theirs = serde_json::to_string(&text).unwrap();
                let all_units: String =
                    text.encode_utf16().map(|it| format!(r"\u{it:04X}")).collect();
                for spelling in [&theirs[1..theirs.len() - 1], &all_units] {
                    assert_eq!(unescape(spelling).unwrap(), text);
                }
            }
        }
    }

    #[test]
    fn half_a_pair_is_replaced_and_a_broken_escape_refused() {
        assert_eq!(unescape(r"\ud83d\u0041\ude00\/").unwrap(), "\u{fffd}A\u{fffd}/");
        for broken in [r"\", r"\x", r"\u12", r"\u12é", r"\u+123", r"\ud83d\u12"] {
            for before in [0, WIDTH - 1, WIDTH] {
                assert_eq!(unescape(&format!("{:before$}{broken}", "")), None, "{broken}");
            }
        }
    }
}
