//! Checking a JSON string, with the widest registers that the CPU has.

use super::quotes::{Block, Lanes, Portable, string_end_if, word_end};

/// The position after the string that opens at `quote`, if it is valid.
#[inline(always)]
pub fn checked_string_end(json: &[u8], quote: usize) -> Option<usize> {
    word_end(json, quote).or_else(|| long_string_end(json, quote))
}

#[inline(never)]
fn long_string_end(json: &[u8], quote: usize) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has the feature.
        return unsafe { avx2::string_end(json, quote) };
    }
    checked::<Portable>(json, quote)
}

#[inline(always)]
fn checked<L: Lanes>(json: &[u8], quote: usize) -> Option<usize> {
    string_end_if(
        json,
        quote,
        #[inline(always)]
        |block: &Block<L>| is_well_spelt(json, block),
    )
}

#[inline(always)]
fn is_well_spelt(json: &[u8], Block { start, bytes, inside, escaped }: &Block<impl Lanes>) -> bool {
    let usual = bytes.equal_to(b'n') | bytes.equal_to(b't');
    let mut others = escaped & !(usual | bytes.equal_to(b'"') | bytes.equal_to(b'\\'));
    while others != 0 {
        match json.get(start + others.trailing_zeros() as usize..) {
            Some([b'r' | b'/' | b'b' | b'f', ..]) => {}
            Some([b'u', a, b, c, d, ..])
                if [a, b, c, d].map(|it| HEX[usize::from(*it)]) == [true; 4] => {}
            _ => return false,
        }
        others &= others - 1;
    }
    bytes.at_most(0x1f) & inside == 0
}

/// A table, because a branch on each digit of escaped Chinese text would be a guess.
const HEX: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_hexdigit();
        byte += 1;
    }
    table
};

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::super::quotes::{Lanes, WIDTH};

    #[target_feature(enable = "avx2")]
    pub fn string_end(json: &[u8], quote: usize) -> Option<usize> {
        super::checked::<Halves>(json, quote)
    }

    #[derive(Clone, Copy)]
    struct Halves([__m256i; 2]);

    // SAFETY, in each method: the type is private, and used only where AVX2 is enabled.
    impl Halves {
        #[inline(always)]
        fn equal(self, Self([low, high]): Self) -> u64 {
            let low = unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0[0], low)) };
            let high = unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(self.0[1], high)) };
            u64::from(low as u32) | u64::from(high as u32) << 32
        }
    }

    impl Lanes for Halves {
        #[inline(always)]
        fn load(bytes: &[u8; WIDTH]) -> Self {
            Self(unsafe { bytes.as_ptr().cast::<[__m256i; 2]>().read_unaligned() })
        }

        #[inline(always)]
        fn equal_to(self, byte: u8) -> u64 {
            self.equal(Self([unsafe { _mm256_set1_epi8(byte as i8) }; 2]))
        }

        #[inline(always)]
        fn at_most(self, byte: u8) -> u64 {
            let (Self([low, high]), bound) = (self, unsafe { _mm256_set1_epi8(byte as i8) });
            self.equal(Self(unsafe { [_mm256_min_epu8(low, bound), _mm256_min_epu8(high, bound)] }))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_accepts_what_serde_json_does() {
        let odd = (0..=0x7f_u8).flat_map(|byte| {
            let character = char::from(byte);
            [format!("{character}"), format!("\\{character}"), format!("\\u00{character}0")]
        });
        for odd in odd {
            for offset in [0, 15, 16, 31, 32, 62, 63, 64] {
                let json = format!("\"{}{odd}翻\"", "a".repeat(offset));
                let is_valid = serde_json::from_str::<String>(&json).is_ok();
                let padded = format!("{json}{:16}", "");
                for end in [checked_string_end, checked::<Portable>] {
                    assert_eq!(end(padded.as_bytes(), 0) == Some(json.len()), is_valid, "{json}");
                }
            }
        }
    }
}
