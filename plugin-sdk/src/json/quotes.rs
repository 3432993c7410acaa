//! Finding where a JSON string ends, a block at a time. Source code in a prompt has an escape
//! every few bytes, and general parsers branch on each. The host compiles this file too.

use sonic_simd::{Mask, Simd, u8x16, u8x64};

pub const WIDTH: usize = 64;

/// A block's bytes, in vector registers. In each mask, bit `n` stands for byte `n`.
pub trait Lanes: Copy {
    fn load(bytes: &[u8; WIDTH]) -> Self;
    fn equal_to(self, byte: u8) -> u64;
    fn at_most(self, byte: u8) -> u64;
}

/// The registers that every CPU of the target has.
#[derive(Clone, Copy)]
pub struct Portable([u8; WIDTH]);

impl Portable {
    #[inline(always)]
    fn vector(self) -> u8x64 {
        // SAFETY: it reads `WIDTH` bytes, at any alignment.
        unsafe { u8x64::from_slice_unaligned_unchecked(&self.0) }
    }
}

impl Lanes for Portable {
    #[inline(always)]
    fn load(bytes: &[u8; WIDTH]) -> Self {
        Self(*bytes)
    }

    #[inline(always)]
    fn equal_to(self, byte: u8) -> u64 {
        self.vector().eq(&u8x64::splat(byte)).bitmask()
    }

    #[inline(always)]
    fn at_most(self, byte: u8) -> u64 {
        self.vector().le(&u8x64::splat(byte)).bitmask()
    }
}

/// Some bytes of JSON text, from `start` on.
pub struct Block<L = Portable> {
    pub start: usize,
    pub bytes: L,
    /// The bytes before the string's closing quote.
    pub inside: u64,
    /// Those of them that follow an escaping backslash.
    pub escaped: u64,
}

impl<L: Lanes> Block<L> {
    /// `carry` says whether the block's first byte is escaped, and then whether the next one's is.
    #[inline(always)]
    pub fn read(json: &[u8], start: usize, carry: &mut bool) -> Option<Self> {
        let (rest, tail) = (json.get(start..)?, &mut None);
        let bytes = L::load(rest.first_chunk().unwrap_or_else(|| tail.insert(padded(rest))));
        let (escaped, next_is_escaped) = escaped(bytes.equal_to(b'\\'), *carry);
        *carry = next_is_escaped;
        Some(Self { start, bytes, inside: u64::MAX, escaped })
    }

    /// The quotes that open or close a string.
    #[inline(always)]
    pub fn quotes(&self) -> u64 {
        self.bytes.equal_to(b'"') & !self.escaped
    }
}

/// How many of the first bytes can stand for themselves in a string. The others are special.
#[inline(always)]
pub fn plain_length(bytes: &[u8; 16]) -> usize {
    // SAFETY: it reads 16 bytes, at any alignment.
    let bytes = unsafe { u8x16::from_slice_unaligned_unchecked(bytes) };
    let [quote, backslash] = [b'"', b'\\'].map(|byte| bytes.eq(&u8x16::splat(byte)));
    (quote | backslash | bytes.le(&u8x16::splat(0x1f))).bitmask().trailing_zeros() as usize
}

/// The position after the string that opens at `quote`, if it is short and has no escape, as
/// nearly every key.
#[inline(always)]
pub fn word_end(json: &[u8], quote: usize) -> Option<usize> {
    let bytes = json.get(quote + 1..)?.first_chunk()?;
    let length = plain_length(bytes);
    (*bytes.get(length)? == b'"').then_some(quote + length + 2)
}

/// Finds the ends of plain strings, one after another. It keeps where a block's special bytes
/// are, so that finding one end does not have to wait for a vector after the last.
#[derive(Clone, Copy)]
pub struct Words {
    block: usize,
    special: u64,
}

impl Words {
    pub const NEW: Self = Self { block: usize::MAX, special: 0 };

    /// The position after the string that opens at `quote`, if it has no escape and ends in this
    /// block or the next. `json` is the same in every call.
    #[inline(always)]
    pub fn end(&mut self, json: &[u8], quote: usize) -> Option<usize> {
        let mut from = quote + 1;
        if from / WIDTH != self.block {
            *self = Self::read(json, from / WIDTH);
        }
        let mut ahead = self.special >> (from % WIDTH);
        if ahead == 0 {
            *self = Self::read(json, self.block + 1);
            (from, ahead) = (self.block * WIDTH, self.special);
        }
        let end = from + ahead.trailing_zeros() as usize;
        (*json.get(end)? == b'"').then_some(end + 1)
    }

    #[inline(never)]
    fn read(json: &[u8], block: usize) -> Self {
        let (rest, tail) = (json.get(block * WIDTH..).unwrap_or_default(), &mut None);
        let bytes = Portable::load(rest.first_chunk().unwrap_or_else(|| tail.insert(padded(rest))))
            .vector();
        let [quote, backslash] = [b'"', b'\\'].map(|byte| bytes.eq(&u8x64::splat(byte)));
        Self { block, special: (quote | backslash | bytes.le(&u8x64::splat(0x1f))).bitmask() }
    }
}

/// The position after the string that opens at `quote`; none if it never closes.
#[inline(always)]
pub fn string_end(json: &[u8], quote: usize) -> Option<usize> {
    word_end(json, quote).or_else(|| string_end_if::<Portable>(json, quote, |_| true))
}

/// As [`string_end`], but also none if `accept` refuses one of its blocks.
#[inline(always)]
pub fn string_end_if<L: Lanes>(
    json: &[u8],
    quote: usize,
    mut accept: impl FnMut(&Block<L>) -> bool,
) -> Option<usize> {
    let (mut start, mut carry) = (quote + 1, false);
    loop {
        let mut block = Block::read(json, start, &mut carry)?;
        let closing = block.quotes();
        block.inside = closing.wrapping_sub(1) & !closing;
        block.escaped &= block.inside;
        if !accept(&block) {
            return None;
        }
        if closing != 0 {
            return Some(start + closing.trailing_zeros() as usize + 1);
        }
        start += WIDTH;
    }
}

#[cold]
fn padded(tail: &[u8]) -> [u8; WIDTH] {
    let mut block = [b' '; WIDTH];
    block[..tail.len()].copy_from_slice(tail);
    block
}

/// The escaped bytes, and whether the next block's first is. In a run of backslashes every second
/// byte is escaped. Adding a run's first bit to it clears the run, which tells the runs that start
/// on an odd bit from the others: the method of Langdale and Lemire's simdjson.
#[inline(always)]
fn escaped(backslashes: u64, first_is_escaped: bool) -> (u64, bool) {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let backslashes = backslashes & !u64::from(first_is_escaped);
    let after_backslash = backslashes << 1 | u64::from(first_is_escaped);
    let odd_starts = backslashes & !after_backslash & !EVEN;
    let (even_runs, carry) = backslashes.overflowing_add(odd_starts);
    ((EVEN ^ even_runs << 1) & after_backslash, carry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_ends_where_its_string_does_and_only_if_it_is_plain() {
        for (offset, length) in
            (0..70).flat_map(|offset| (0..200).map(move |length| (offset, length)))
        {
            for (last, is_plain) in [("a", true), ("\\\"", false), ("\n", false)] {
                let json = format!("{:offset$}\"{}{last}\"", "", "a".repeat(length));
                let end = { Words::NEW }.end(json.as_bytes(), offset);
                assert!(end.is_none_or(|end| is_plain && end == json.len()), "{json}");
                assert!(end.is_some() || !is_plain || length > WIDTH - 2, "{json}");
            }
        }
    }

    #[test]
    fn any_run_of_backslashes_at_any_offset_is_counted() {
        for offset in 0..135 {
            for run in 0..135 {
                let json = format!("\"{}{}\"x\"", "a".repeat(offset), "\\".repeat(run));
                let end = if run % 2 == 0 { json.len() - 2 } else { json.len() };
                assert_eq!(string_end(json.as_bytes(), 0), Some(end), "{json}");
                assert_eq!(string_end(&json.as_bytes()[..end - 1], 0), None, "{json}");
            }
        }
    }
}
