//! Writing several buffers to a socket.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::task::{Context, Poll};

use smallvec::SmallVec;
use tokio::io::AsyncWrite;

/// Short slices are written as one. Linux takes a longer way to a socket with several, which
/// costs more than the copy.
pub fn poll_write_slices(
    socket: &mut (impl AsyncWrite + Unpin),
    context: &mut Context,
    slices: &[IoSlice],
) -> Poll<Result<usize>> {
    let mut joined = SmallVec::<[u8; 4096]>::new();
    if slices.iter().map(|slice| slice.len()).sum::<usize>() > joined.capacity() {
        return Pin::new(socket).poll_write_vectored(context, slices);
    }
    slices.iter().for_each(|slice| joined.extend_from_slice(slice));
    Pin::new(socket).poll_write(context, &joined)
}
