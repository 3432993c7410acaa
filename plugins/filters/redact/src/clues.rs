//! Picks the few lines of a text that could hold a credential, so that the formats need not be
//! tried on the rest. It classifies 64 bytes at a time into masks, in which bit `n` is byte `n`.

use std::ops::Range;

use wide::u8x16;

const BLOCK: usize = 64;
/// Every token has a run of at least this many letters, digits and `_+/-`.
pub const RUN: usize = 20;
/// The last two letters of the names in lower case that `formats.txt` has before an `=`.
const ENDINGS: [[u8; 2]; 5] = [*b"rd", *b"wd", *b"et", *b"ey", *b"en"];

/// The lines that have a long run, an `@`, an `=` or `:` just after a name in capitals, or an `=`
/// straight after a capital, a digit, an underscore or one of [`ENDINGS`].
pub fn lines_with_clues(text: &str) -> Vec<Range<usize>> {
    let (bytes, mut lines, mut start) = (text.as_bytes(), Vec::new(), 0);
    while start < bytes.len() {
        let (rest, mut padded) = (&bytes[start..], [b' '; BLOCK]);
        let block = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let clues = clues_in(block);
        if clues == 0 {
            // Blocks overlap, so that a clue which one of them cuts is whole in the next.
            start += if rest.len() <= BLOCK { BLOCK } else { BLOCK + 1 - RUN };
            continue;
        }
        let clue = start + clues.trailing_zeros() as usize;
        let first = memchr::memrchr(b'\n', &bytes[..clue]).map_or(0, |newline| newline + 1);
        start = memchr::memchr(b'\n', &bytes[clue..]).map_or(bytes.len(), |length| clue + length);
        lines.push(first..start);
    }
    lines
}

/// Whether each line that holds `value` has a clue.
pub fn is_a_clue(value: &str) -> bool {
    let is_in_run = |it: char| it.is_ascii_alphanumeric() || "_+/-".contains(it);
    !value.contains('\n') && value.split(|it| !is_in_run(it)).any(|run| run.len() >= RUN)
}

#[inline]
fn clues_in(block: &[u8; BLOCK]) -> u64 {
    let is = |byte: u8| mask(block, |it| it.simd_eq(u8x16::splat(byte)));
    let in_run = mask(block, |it| {
        let signs = [b'_', b'+', b'-'].map(|sign| it.simd_eq(u8x16::splat(sign)));
        // The slash comes just before the digits.
        let others = within(it | u8x16::splat(0x20), b'a', b'z') | within(it, b'/', b'9');
        others | signs[0] | signs[1] | signs[2]
    });
    let runs = [1, 2, 4, 8, RUN - 16].into_iter().fold(in_run, |runs, more| runs & runs >> more);
    let (equals, colons) = (is(b'='), is(b':'));
    if equals | colons == 0 {
        return runs | is(b'@');
    }
    let capitals = mask(block, |it| within(it, b'A', b'Z'));
    let in_name = capitals | is(b'_') | mask(block, |it| within(it, b'0', b'9'));
    let has_capital = capitals | capitals << 1 | capitals << 2 | capitals << 3;
    let names = in_name & in_name << 1 & in_name << 2 & has_capital;
    let is_letter =
        |letter| mask(block, |it| (it | u8x16::splat(0x20)).simd_eq(u8x16::splat(letter)));
    let mut assigned = equals & in_run << 1;
    if assigned != 0 {
        let endings =
            ENDINGS.iter().fold(0, |all, [a, b]| all | is_letter(*a) << 1 & is_letter(*b));
        assigned &= (endings | in_name) << 1;
    }
    runs | is(b'@') | assigned | (equals | colons) & (names << 1 | names << 2)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clue_is_found_at_any_offset_and_a_shorter_run_is_not() {
        for offset in 0..200 {
            let line = |clue: &str| format!("first\n{}{clue}", " ".repeat(offset));
            for clue in [
                &"a".repeat(RUN),
                "a@b",
                "key=1",
                "KEY_12=1",
                "Pwd=1",
                "KEY = 1",
                "KEY: 1",
                "KEY_1: 1",
            ] {
                let text = line(clue);
                assert_eq!(lines_with_clues(&text).pop(), Some(6..text.len()), "{text}");
            }
            assert!(
                lines_with_clues(&line(&format!("{} = b: c size=1 C: 120:", "a".repeat(RUN - 1))))
                    .is_empty()
            );
        }
    }
}
