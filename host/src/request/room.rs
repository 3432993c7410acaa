//! The memory that all large bodies share. A body takes room as its bytes arrive, so announcing
//! a length reserves nothing, and nobody waits for room while holding some.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// This much of every body needs no room.
pub const FREE_BYTES: usize = 1 << 20;
/// An upload that has held room for this long gives way to a later one that finds none.
const SLOW_UPLOAD: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Room(Mutex<State>);

#[derive(Default)]
struct State {
    taken: usize,
    tickets: u64,
    /// By ticket, so the oldest first.
    holders: BTreeMap<u64, Holder>,
}

struct Holder {
    bytes: usize,
    /// None once the upload is complete.
    arriving_since: Option<Instant>,
    evicted: CancellationToken,
}

/// One body's part of the room, given back on drop.
pub struct Share {
    room: Arc<Room>,
    limit: usize,
    ticket: u64,
    evicted: CancellationToken,
}

struct Housed {
    body: Bytes,
    _share: Arc<Share>,
}

impl Room {
    /// `limit` is on all shares together.
    pub fn enter(self: &Arc<Self>, limit: usize) -> Share {
        let (mut state, evicted) = (self.0.lock(), CancellationToken::new());
        state.tickets += 1;
        let ticket = state.tickets;
        let arriving_since = Some(Instant::now());
        state.holders.insert(ticket, Holder { bytes: 0, arriving_since, evicted: evicted.clone() });
        Share { room: self.clone(), limit, ticket, evicted }
    }
}

impl State {
    fn release(&mut self, ticket: u64) {
        if let Some(holder) = self.holders.remove(&ticket) {
            self.taken -= holder.bytes;
            holder.evicted.cancel();
        }
    }

    fn slow_upload_before(&self, ticket: u64) -> Option<u64> {
        let is_slow = |since: Instant| since.elapsed() >= SLOW_UPLOAD;
        let mut earlier = self.holders.range(..ticket);
        earlier
            .find(|(_, holder)| holder.arriving_since.is_some_and(is_slow))
            .map(|(slow, _)| *slow)
    }
}

impl Share {
    /// Makes room for a body of `length`. One that is alone always fits.
    pub fn resize(&self, length: usize) -> Result<()> {
        let (mut state, wanted) = (self.room.0.lock(), length.saturating_sub(FREE_BYTES));
        let held = state.holders.get(&self.ticket).ok_or_else(no_room)?.bytes;
        while wanted > held && state.taken > held && state.taken - held + wanted > self.limit {
            let Some(slow) = state.slow_upload_before(self.ticket) else {
                // At once, or bodies that grow side by side could all be refused together.
                state.release(self.ticket);
                return Err(no_room());
            };
            state.release(slow);
        }
        state.taken = state.taken - held + wanted;
        state.holders.entry(self.ticket).and_modify(|holder| holder.bytes = wanted);
        Ok(())
    }

    /// Waits for more of the upload, unless it has to give way.
    pub async fn unless_evicted<T>(&self, arriving: impl Future<Output = T>) -> Result<T> {
        self.evicted.run_until_cancelled(arriving).await.ok_or_else(no_room)
    }

    pub fn arrived(&self) -> Result<()> {
        let mut state = self.room.0.lock();
        state.holders.get_mut(&self.ticket).ok_or_else(no_room)?.arriving_since = None;
        Ok(())
    }

    /// Keeps the room for as long as any part of `body` is in use.
    pub fn house(self: &Arc<Self>, body: Bytes) -> Result<Bytes> {
        self.resize(body.len())?;
        Ok(Bytes::from_owner(Housed { body, _share: self.clone() }))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.room.0.lock().release(self.ticket);
    }
}

impl AsRef<[u8]> for Housed {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

fn no_room() -> Error {
    let message = "The gateway holds as many large bodies as it may \
        (`server.max_total_body_bytes`). Try again shortly.";
    Error::refused(StatusCode::SERVICE_UNAVAILABLE, "gateway_busy", message)
}
