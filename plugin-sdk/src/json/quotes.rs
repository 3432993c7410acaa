//! Finding where a JSON string ends, a block at a time. Source code in a prompt has an escape
//! every few bytes, and general parsers branch on each. The host compiles this file too.

use sonic_simd::{Mask, Simd, u8x64};

const WIDTH: usize = 64;

/// Some bytes of a string. In each mask, bit `n` stands for the byte at `start + n`.
pub struct Block {
    pub start: usize,
    pub bytes: u8x64,
    /// The bytes before the closing quote.
    pub inside: u64,
    /// Those of them that follow an escaping backslash.
    pub escaped: u64,
}

impl Block {
    #[inline(always)]
    pub fn equal_to(&self, byte: u8) -> u64 {
        self.bytes.eq(&u8x64::splat(byte)).bitmask()
    }
}

/// The position after the string that opens at `quote`; none if it never closes, or if `accept`
/// refuses one of its blocks.
#[inline(always)]
pub fn string_end(
    json: &[u8],
    quote: usize,
    mut accept: impl FnMut(&Block) -> bool,
) -> Option<usize> {
    let (mut start, mut carry) = (quote + 1, false);
    loop {
        let rest = json.get(start..)?;
        let bytes = rest.first_chunk().map_or_else(|| load(&padded(rest)), load);
        let mut block = Block { start, bytes, inside: u64::MAX, escaped: 0 };
        (block.escaped, carry) = escaped(block.equal_to(b'\\'), carry);
        let closing = block.equal_to(b'"') & !block.escaped;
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

#[inline(always)]
fn load(bytes: &[u8; WIDTH]) -> u8x64 {
    // SAFETY: it reads `WIDTH` bytes, at any alignment.
    unsafe { u8x64::from_slice_unaligned_unchecked(bytes) }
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
    fn any_run_of_backslashes_at_any_offset_is_counted() {
        for offset in 0..135 {
            for run in 0..135 {
                let json = format!("\"{}{}\"x\"", "a".repeat(offset), "\\".repeat(run));
                let end = if run % 2 == 0 { json.len() - 2 } else { json.len() };
                assert_eq!(string_end(json.as_bytes(), 0, |_| true), Some(end), "{json}");
                assert_eq!(string_end(&json.as_bytes()[..end - 1], 0, |_| true), None, "{json}");
            }
        }
    }
}
