//! Writing records to the database, and finding them there.
//!
//! A write too small for a batch goes to the tail, which every search reads whole. Whichever gateway
//! fills the tail makes it into a batch, so batches are full however slowly requests come.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use zstd::bulk::Compressor;

use super::now;
use super::query::Matches;
use super::record::frames;
use super::terms::{BUCKETS, Term, Terms};
use crate::sql::{Engine, Row, Transaction, Value, values};

/// About 900 requests. A search may have to open one batch for each of its results.
const MAX_BATCH_BYTES: usize = 256 << 10;
const MAX_TAIL_BYTES: usize = 192 << 10;
/// A batch's id is the millisecond at which its last request ended, followed by random bits.
const RANDOM_BITS: u32 = 20;
/// A search looks at the newest few batches first, and at ever more if it has to go on.
const FIRST_WINDOW: usize = 16;
const MAX_WINDOW: usize = 16_384;
const BATCHES_PER_READ: usize = 8;

/// The lowest id of a batch whose last request ended at `time` or later.
pub fn first_id(time: i64) -> i64 {
    (time / 1000).max(0).saturating_mul(1 << RANDOM_BITS)
}

fn new_id(time: i64) -> i64 {
    first_id(time) | fastrand::i64(0..1 << RANDOM_BITS)
}

/// No request in the batch ended after this time.
fn latest_end(id: i64) -> i64 {
    (id >> RANDOM_BITS) * 1000 + 999
}

/// Returns how many bytes it has stored in batches.
pub fn write(tx: &Transaction, frames: Vec<u8>, max_span: i64) -> Result<u64> {
    if frames.is_empty() {
        return Ok(0);
    }
    if frames.len() < MAX_TAIL_BYTES {
        let sum = "SELECT CAST(coalesce(sum(length(frames)), 0) AS BIGINT) FROM request_tail";
        let tail = tx.query_row(sum, &[])?.map_or(Ok(0), |row| row.get::<usize>(0))?;
        if tail + frames.len() < MAX_TAIL_BYTES {
            tx.insert("request_tail", &[values![new_id(now()), frames]], "")?;
            return Ok(0);
        }
    }
    seal(tx, frames, max_span)
}

/// Makes batches of the tail and of `new` frames. The requests of a batch ended within `max_span`
/// of its first, so that retention can delete it whole.
pub fn seal(tx: &Transaction, new: Vec<u8>, max_span: i64) -> Result<u64> {
    tx.lock()?;
    let mut tail = tx.query("DELETE FROM request_tail RETURNING id, frames", &[])?;
    tail.sort_by_key(|row| row.get::<i64>(0).ok());
    let mut pieces = tail.iter().map(|row| bytes(row, 1)).collect::<Result<Vec<_>>>()?;
    pieces.push(&new);
    let total: usize = pieces.iter().map(|piece| piece.len()).sum();
    let even_size = total.div_ceil(total.div_ceil(MAX_BATCH_BYTES).max(1));

    let mut rows = Rows::new()?;
    let mut batch = Batch::default();
    for frame in pieces.into_iter().flat_map(frames) {
        let Some(head) = frame.head() else { continue };
        let is_apart = batch.times.is_some_and(|it| (head.ended - it.first_end).abs() > max_span);
        if is_apart || batch.frames.len() >= even_size {
            rows.add(std::mem::take(&mut batch))?;
        }
        let Times { began, ended, .. } = batch.times.get_or_insert(Times {
            began: head.began,
            first_end: head.ended,
            ended: head.ended,
        });
        (*began, *ended) = (head.began.min(*began), head.ended.max(*ended));
        batch.terms.add(&head);
        batch.frames.extend_from_slice(frame.0);
    }
    rows.add(batch)?;
    tx.insert("request_batches", &rows.batches, "")?;
    tx.insert("request_records", &rows.records, "")?;
    tx.insert("request_terms", &rows.terms, "")?;
    Ok(rows.bytes as u64)
}

#[derive(Default)]
struct Batch<'a> {
    frames: Vec<u8>,
    terms: Terms<'a>,
    times: Option<Times>,
}

#[derive(Clone, Copy)]
struct Times {
    began: i64,
    first_end: i64,
    ended: i64,
}

struct Rows {
    compressor: Compressor<'static>,
    batches: Vec<[Value; 2]>,
    records: Vec<[Value; 2]>,
    terms: Vec<[Value; 3]>,
    bytes: usize,
}

impl Rows {
    fn new() -> Result<Self> {
        let (batches, records, terms) = Default::default();
        Ok(Self { compressor: Compressor::new(1)?, batches, records, terms, bytes: 0 })
    }

    fn add(&mut self, batch: Batch) -> Result<()> {
        let Some(Times { began, ended, .. }) = batch.times else { return Ok(()) };
        let (id, compressed) = (new_id(ended), self.compressor.compress(&batch.frames)?);
        self.bytes += compressed.len();
        self.batches.push(values![id, began]);
        self.records.push(values![id, compressed]);
        for (bucket, fingerprints) in batch.terms.into_buckets().into_iter().enumerate() {
            self.bytes += fingerprints.len();
            if !fingerprints.is_empty() {
                self.terms.push(values![bucket, id, fingerprints]);
            }
        }
        Ok(())
    }
}

/// Deletes the oldest batches below `id`, at most `limit` of them. Returns how many.
pub fn delete_below(tx: &Transaction, id: i64, limit: usize) -> Result<usize> {
    tx.execute("DELETE FROM request_tail WHERE id < $1", &values![id])?;
    let oldest = "SELECT id FROM request_batches WHERE id < $1 ORDER BY id LIMIT $2";
    let oldest = ids(tx, oldest, &values![id, limit])?;
    let Some(&last) = oldest.last() else { return Ok(0) };
    let buckets = Vec::from_iter((0..BUCKETS).map(|bucket| bucket.to_string())).join(",");
    for rows in [
        "request_batches WHERE id",
        "request_records WHERE batch",
        &format!("request_terms WHERE bucket IN ({buckets}) AND batch"),
    ] {
        tx.execute(&format!("DELETE FROM {rows} <= $1"), &values![last])?;
    }
    Ok(oldest.len())
}

/// Opens the batches that may hold a match, newest first, until no older one could matter.
pub fn search(
    tx: &Transaction,
    matches: &mut Matches,
    is_abandoned: &dyn Fn() -> bool,
) -> Result<()> {
    tx.for_each("SELECT frames FROM request_tail ORDER BY id DESC", &[], |row| {
        matches.scan(bytes(row, 0)?);
        Ok(())
    })?;
    let (query, terms) = (matches.query, matches.query.terms());
    let (mut below, mut window) = (i64::MAX, FIRST_WINDOW);
    loop {
        let next = "SELECT id FROM request_batches WHERE id < $1 AND id >= $2 AND began <= $3
            ORDER BY id DESC LIMIT $4";
        let lowest = first_id(query.from.unwrap_or(0));
        let mut batches = ids(tx, next, &values![below, lowest, query.latest_start(), window])?;
        let (Some(&newest), Some(&oldest)) = (batches.first(), batches.last()) else {
            return Ok(());
        };
        if !matches.has_room_for(latest_end(newest)) {
            return Ok(());
        }
        for alternatives in &terms {
            let (Some(&high), Some(&low)) = (batches.first(), batches.last()) else { break };
            let mut holding = BTreeSet::new();
            for term in alternatives {
                holding.extend(batches_with(tx, *term, low, high)?);
            }
            batches.retain(|id| holding.contains(id));
        }
        for group in batches.chunks(BATCHES_PER_READ) {
            if is_abandoned() || !matches.has_room_for(latest_end(group[0])) {
                return Ok(());
            }
            open(tx, group, matches)?;
        }
        (below, window) = (oldest, (window * 8).min(MAX_WINDOW));
    }
}

fn batches_with(tx: &Transaction, term: Term, low: i64, high: i64) -> Result<Vec<i64>> {
    let position = match tx.engine() {
        Engine::Sqlite => "instr(fingerprints, $4)",
        Engine::Postgres => "position($4 IN fingerprints)",
    };
    let sql = format!(
        "SELECT batch FROM request_terms
        WHERE bucket = $1 AND batch BETWEEN $2 AND $3 AND {position} > 0"
    );
    ids(tx, &sql, &values![term.bucket(), low, high, &term.fingerprint()[..]])
}

fn open(tx: &Transaction, batches: &[i64], matches: &mut Matches) -> Result<()> {
    let sql = format!(
        "SELECT batch, frames FROM request_records WHERE batch IN ({}) ORDER BY batch DESC",
        parameters(1, batches.len())
    );
    tx.for_each(&sql, &Vec::from_iter(batches.iter().copied().map(Value::from)), |row| {
        let batch = row.get(0)?;
        if matches.has_room_for(latest_end(batch)) {
            match decompress(bytes(row, 1)?) {
                Ok(frames) => matches.scan(&frames),
                Err(_) => tracing::warn!(batch, "a batch of the request log is damaged"),
            }
        }
        Ok(())
    })
}

fn ids(tx: &Transaction, sql: &str, values: &[Value]) -> Result<Vec<i64>> {
    tx.query(sql, values)?.iter().map(|row| row.get(0)).collect()
}

/// A list of `count` parameters, such as `$2,$3`.
pub fn parameters(first: usize, count: usize) -> String {
    Vec::from_iter((first..first + count).map(|number| format!("${number}"))).join(",")
}

pub fn bytes(row: &Row, column: usize) -> Result<&[u8]> {
    match row.0.get(column) {
        Some(Value::Bytes(bytes)) => Ok(bytes),
        _ => bail!("column {column} does not hold bytes"),
    }
}

pub fn decompress(compressed: &[u8]) -> Result<Vec<u8>> {
    // Nothing that the log stores is larger, so a damaged header cannot ask for more.
    const MAX_BYTES: u64 = 256 << 20;
    let size = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten();
    Ok(zstd::bulk::decompress(compressed, size.unwrap_or(0).min(MAX_BYTES) as usize)?)
}
