//! The records that are not in the database yet. Searches read them too.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::record::{self, Detail, Head};
use crate::thread_index;

const SHARDS: usize = 64;
/// A thread hands its records over when it has this many bytes of them.
const CHUNK_BYTES: usize = 32 << 10;
/// What waits while the database is away: about 100,000 requests.
const MAX_WAITING_BYTES: usize = 32 << 20;
/// What is remembered while the log is off: about 3,000 requests.
const MAX_REMEMBERED_BYTES: usize = 1 << 20;
/// One transaction writes about this much at most.
const MAX_WRITE_BYTES: usize = 4 << 20;

/// Whole frames.
pub type Chunk = Arc<[u8]>;

pub struct Queue {
    shards: [Shard; SHARDS],
    shared: Mutex<Shared>,
}

/// One thread's newest frames, in a cache line of their own.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Vec<u8>>);

#[derive(Default)]
struct Shared {
    /// These stay until their write has succeeded, so that a search never misses them.
    writing: Vec<Chunk>,
    waiting: VecDeque<Chunk>,
    waiting_bytes: usize,
    is_stored: bool,
    lost: u64,
}

impl Queue {
    pub fn new() -> Self {
        Self { shards: std::array::from_fn(|_| Shard::default()), shared: Mutex::default() }
    }

    /// Says whether the records are to be written, so that dropping one is a loss.
    pub fn set_stored(&self, is_stored: bool) {
        self.shared.lock().is_stored = is_stored;
    }

    pub fn push(&self, head: &Head, detail: &Detail) {
        let frames = &mut *self.shards[thread_index() % SHARDS].0.lock();
        record::encode(head, detail, frames);
        if frames.len() >= CHUNK_BYTES {
            self.hand_over(frames);
        }
    }

    /// The caller holds the shard's lock throughout, so no frame is ever out of a search's sight.
    fn hand_over(&self, frames: &mut Vec<u8>) {
        let chunk = Chunk::from(&frames[..]);
        frames.clear();
        frames.shrink_to(2 * CHUNK_BYTES);
        let shared = &mut *self.shared.lock();
        shared.waiting_bytes += chunk.len();
        shared.waiting.push_back(chunk);
        let most = if shared.is_stored { MAX_WAITING_BYTES } else { MAX_REMEMBERED_BYTES };
        while shared.waiting_bytes > most
            && let Some(oldest) = shared.waiting.pop_front()
        {
            shared.waiting_bytes -= oldest.len();
            if shared.is_stored {
                shared.lost += record::frames(&oldest).count() as u64;
            }
        }
    }

    fn collect(&self) {
        for shard in &self.shards {
            let frames = &mut *shard.0.lock();
            if !frames.is_empty() {
                self.hand_over(frames);
            }
        }
    }

    /// Every record in memory, the oldest chunk first.
    pub fn all(&self) -> Vec<Chunk> {
        self.collect();
        let shared = self.shared.lock();
        shared.writing.iter().chain(&shared.waiting).cloned().collect()
    }

    /// The oldest frames, and whether more are waiting. They stay until [`Self::written`].
    pub fn next_write(&self) -> (Vec<u8>, bool) {
        self.collect();
        let mut shared = self.shared.lock();
        let mut bytes: usize = shared.writing.iter().map(|chunk| chunk.len()).sum();
        while bytes < MAX_WRITE_BYTES
            && let Some(chunk) = shared.waiting.pop_front()
        {
            bytes += chunk.len();
            shared.waiting_bytes -= chunk.len();
            shared.writing.push(chunk);
        }
        let (chunks, has_more) = (shared.writing.clone(), !shared.waiting.is_empty());
        drop(shared);
        (chunks.concat(), has_more)
    }

    pub fn written(&self) {
        self.shared.lock().writing.clear();
    }

    pub fn lost(&self) -> u64 {
        self.shared.lock().lost
    }
}
