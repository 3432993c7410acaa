//! Finding a reply's body in the bytes of its connection.

use httparse::Status;

use super::head::MAX_HEADERS;
use crate::upstream::connect::BoxError;

/// What comes next.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    /// The rest of an announced length, which is never 0.
    Rest(u64),
    UntilClose,
    ChunkSize,
    /// The rest of a chunk's data, which is never 0.
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Ended,
}

impl Body {
    pub fn of_length(length: u64) -> Self {
        if length == 0 { Self::Ended } else { Self::Rest(length) }
    }

    /// Appends the body's bytes in `input`, and returns how much of that it used.
    pub fn read(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<usize, BoxError> {
        let mut used = 0;
        while used < input.len()
            && let Some((length, next)) = self.step(&input[used..], out)?
        {
            (used, *self) = (used + length, next);
        }
        Ok(used)
    }

    /// How much it used and what follows; none if `input` is too little, or no longer the body's.
    fn step(self, input: &[u8], out: &mut Vec<u8>) -> Result<Option<(usize, Self)>, BoxError> {
        let mut take = |left: u64, goes_on: fn(u64) -> Self, ends: Self| {
            let length = input.len().min(left.try_into().unwrap_or(usize::MAX));
            out.extend_from_slice(&input[..length]);
            let left = left - length as u64;
            Some((length, if left == 0 { ends } else { goes_on(left) }))
        };
        let broken = || BoxError::from("its chunks are malformed");
        Ok(match self {
            Self::Rest(left) => take(left, Self::Rest, Self::Ended),
            Self::UntilClose => take(u64::MAX, |_| Self::UntilClose, Self::UntilClose),
            Self::Chunk(left) => take(left, Self::Chunk, Self::ChunkEnd),
            // The parser takes an empty line for a size of 0, which would end the body.
            Self::ChunkSize if !input[0].is_ascii_hexdigit() => return Err(broken()),
            Self::ChunkSize => match httparse::parse_chunk_size(input).map_err(|_| broken())? {
                Status::Complete((used, 0)) => Some((used, Self::Trailers)),
                Status::Complete((used, size)) => Some((used, Self::Chunk(size))),
                Status::Partial => None,
            },
            Self::ChunkEnd => match input {
                [b'\r', b'\n', ..] => Some((2, Self::ChunkSize)),
                [b'\r'] => None,
                _ => return Err(broken()),
            },
            Self::Trailers => {
                match httparse::parse_headers(input, &mut [httparse::EMPTY_HEADER; MAX_HEADERS])? {
                    Status::Complete((used, _)) => Some((used, Self::Ended)),
                    Status::Partial => None,
                }
            }
            Self::Ended => None,
        })
    }
}
