//! Captured prompts and replies.
//!
//! A request's body is cut into parts, such as its messages, and each part is stored under its hash.
//! A later turn of the conversation thus adds only what is new. The list of a body's hashes is cut
//! into pages that are stored in the same way, or those lists would outgrow the messages.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use agentrouter_config::Scrubber;
use anyhow::Result;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use zstd::bulk::Compressor;

use super::batches::{bytes, decompress, parameters};
use super::now;
use crate::sql::{Row, Transaction, Value, values};

/// What waits while the database is away or behind.
const MAX_WAITING_BYTES: usize = 64 << 20;
/// One transaction writes about this much at most.
const MAX_WRITE_BYTES: usize = 8 << 20;
const HASHES_PER_PAGE: usize = 16;
const HASHES_PER_STATEMENT: usize = 500;
/// About what a row takes beside its content, with its index entries.
const ROW_BYTES: usize = 100;

/// Half of a SHA-256, which is plenty among the parts of one owner.
type Hash = [u8; 16];

pub struct Captured {
    /// Whatever is to be kept beside the body, such as the reply. It has been scrubbed.
    pub about: String,
    pub body: String,
    /// The offsets at which the body is cut into parts, in order.
    pub cuts: Vec<usize>,
}

pub struct Waiting {
    id: String,
    scope: String,
    text: Captured,
    scrubber: Arc<Scrubber>,
}

/// The captures that are not in the database yet.
#[derive(Default)]
pub struct Backlog(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: VecDeque<Arc<Waiting>>,
    bytes: usize,
    lost: u64,
}

impl Waiting {
    fn bytes(&self) -> usize {
        let Captured { about, body, cuts } = &self.text;
        ROW_BYTES + size_of::<Self>() + about.len() + body.len() + size_of_val(&cuts[..])
    }

    fn parts(&self) -> impl Iterator<Item = &str> {
        let (Captured { body, cuts, .. }, mut start) = (&self.text, 0);
        let ends = cuts.iter().copied().chain([body.len()]);
        ends.map(move |end| &body[std::mem::replace(&mut start, end)..end])
    }

    fn hash(&self, content: &[u8]) -> Hash {
        let scoped = Sha256::new().chain_update(&self.scope).chain_update([0]);
        *scoped.chain_update(content).finalize().first_chunk().expect("it has 32 bytes")
    }
}

impl Backlog {
    pub fn push(&self, id: &str, scope: &str, text: Captured, scrubber: Arc<Scrubber>) -> bool {
        let new = Arc::new(Waiting { id: id.to_owned(), scope: scope.to_owned(), text, scrubber });
        let state = &mut *self.0.lock();
        if state.bytes + new.bytes() > MAX_WAITING_BYTES {
            state.lost += 1;
            return false;
        }
        state.bytes += new.bytes();
        state.waiting.push_back(new);
        true
    }

    pub fn fills_a_write(&self) -> bool {
        self.0.lock().bytes >= MAX_WRITE_BYTES
    }

    /// The oldest captures, and whether more are waiting. They stay until [`Self::written`].
    pub fn next_write(&self) -> (Vec<Arc<Waiting>>, bool) {
        let (state, mut bytes) = (self.0.lock(), 0);
        let has_room = |next: &&Arc<Waiting>| {
            bytes += next.bytes();
            bytes - next.bytes() < MAX_WRITE_BYTES
        };
        let taken: Vec<_> = state.waiting.iter().take_while(has_room).cloned().collect();
        let has_more = taken.len() < state.waiting.len();
        (taken, has_more)
    }

    pub fn written(&self, count: usize) {
        let state = &mut *self.0.lock();
        state.bytes -= state.waiting.drain(..count).map(|it| it.bytes()).sum::<usize>();
    }

    pub fn find(&self, id: &str) -> Option<(String, String)> {
        let found = self.0.lock().waiting.iter().rfind(|it| it.id == id)?.clone();
        Some((found.text.about.clone(), found.scrubber.scrub(&found.text.body).into_owned()))
    }

    pub fn lost(&self) -> u64 {
        self.0.lock().lost
    }
}

enum Part<'a> {
    /// It is scrubbed only if it has to be stored, which few parts of a turn do.
    Text(&'a str, &'a Scrubber),
    Page(Vec<u8>),
}

/// Returns how many bytes it has stored.
pub fn write(tx: &Transaction, captures: &[Arc<Waiting>], slack: i64) -> Result<u64> {
    if captures.is_empty() {
        return Ok(0);
    }
    // Gateways that insert the same parts lock them in the same order, which avoids a deadlock.
    let mut parts = BTreeMap::<Hash, Part>::new();
    let (now, mut compressor, mut stored) = (now(), Compressor::new(1)?, 0);
    let mut compress = |content: &[u8]| {
        let compressed = compressor.compress(content)?;
        stored += ROW_BYTES + compressed.len();
        anyhow::Ok(compressed)
    };
    let mut rows = Vec::new();
    for capture in captures {
        let (mut hashes, mut pages) = (Vec::new(), Vec::new());
        for text in capture.parts() {
            let hash = capture.hash(text.as_bytes());
            parts.insert(hash, Part::Text(text, &capture.scrubber));
            hashes.push(hash);
        }
        for page in hashes.chunks(HASHES_PER_PAGE).map(<[Hash]>::concat) {
            let hash = capture.hash(&page);
            parts.insert(hash, Part::Page(page));
            pages.push(hash);
        }
        let content = postcard::to_stdvec(&(&capture.text.about, pages))?;
        rows.push(values![&capture.id, now, compress(&content)?]);
    }

    // Retention cuts where the size was counted, or `slack` behind the oldest request that it keeps.
    // A part that was used since both of those needs no newer time.
    let last_count = tx.query_row("SELECT max(stored) FROM request_sizes", &[])?;
    let last_count = last_count.map_or(Ok(None), |row| row.get::<Option<i64>>(0))?;
    let (recent, mut stale) = (last_count.unwrap_or(0).max(now - slack), Vec::new());
    let hashes = Vec::from_iter(parts.keys().copied());
    for_each_part(tx, ["SELECT hash, used FROM request_parts", ""], &hashes, |hash, row| {
        match row.get::<i64>(1)? > recent {
            true => _ = parts.remove(&hash),
            false => stale.push(hash),
        }
        Ok(())
    })?;
    let renewal = format!("UPDATE request_parts SET used = {now}");
    for_each_part(tx, [&renewal, "RETURNING hash"], &stale, |hash, _| {
        parts.remove(&hash);
        Ok(())
    })?;
    let mut new_parts = Vec::new();
    for (hash, part) in parts {
        let content = match part {
            Part::Text(text, scrubber) => compress(scrubber.scrub(text).as_bytes())?,
            Part::Page(page) => compress(&page)?,
        };
        new_parts.push(values![&hash[..], now, content]);
    }
    tx.insert(
        "request_parts",
        &new_parts,
        "ON CONFLICT (hash) DO UPDATE SET used = excluded.used",
    )?;
    tx.insert("request_captures", &rows, "ON CONFLICT DO NOTHING")?;
    Ok(stored as u64)
}

pub fn read(tx: &Transaction, id: &str) -> Result<Option<(String, Option<String>)>> {
    let row = tx.query_row("SELECT content FROM request_captures WHERE id = $1", &values![id])?;
    let Some(row) = row else { return Ok(None) };
    let (about, pages): (String, Vec<Hash>) = postcard::from_bytes(&decompress(bytes(&row, 0)?)?)?;
    let body = match join(tx, &pages)? {
        Some(hashes) => join(tx, hashes.as_chunks().0)?,
        None => None,
    };
    Ok(Some((about, body.map(String::from_utf8).transpose()?)))
}

/// The contents of these parts, run together. None if any of them has been erased.
fn join(tx: &Transaction, hashes: &[Hash]) -> Result<Option<Vec<u8>>> {
    let mut contents = HashMap::new();
    for_each_part(tx, ["SELECT hash, content FROM request_parts", ""], hashes, |hash, row| {
        contents.insert(hash, decompress(bytes(row, 1)?)?);
        Ok(())
    })?;
    let in_order = hashes.iter().map(|hash| contents.get(hash).map(Vec::as_slice));
    Ok(in_order.collect::<Option<Vec<_>>>().map(|all| all.concat()))
}

/// Runs a statement on those of the parts that are stored. Its rows must start with the hash.
fn for_each_part(
    tx: &Transaction,
    [start, end]: [&str; 2],
    hashes: &[Hash],
    mut visit: impl FnMut(Hash, &Row) -> Result<()>,
) -> Result<()> {
    for hashes in hashes.chunks(HASHES_PER_STATEMENT) {
        let list = parameters(1, hashes.len());
        let sql = format!("{start} WHERE hash IN ({list}) {end}");
        let values = Vec::from_iter(hashes.iter().map(|hash| Value::from(&hash[..])));
        tx.for_each(&sql, &values, |row| visit(bytes(row, 0)?.try_into()?, row))?;
    }
    Ok(())
}
