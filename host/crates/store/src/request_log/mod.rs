//! The request log: each request's record, and its text if that is captured.
//!
//! A request only encodes its record into memory. One task writes what has gathered, as compressed
//! batches with a small index each, since a row and its index entries for every request would cost
//! more than relaying it does.

mod batches;
mod captures;
mod query;
mod queue;
mod record;
mod retention;
mod schema;
mod terms;

use std::sync::Arc;
use std::time::{Duration, Instant};

use agentrouter_config::{self as config, Config, Scrubber};
use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

pub use self::captures::Captured;
pub use self::query::Query;
pub use self::record::{Attempt, Detail, Failure, Head, Record, Span, SpanKind, Spend};

use self::captures::Backlog;
use self::query::Matches;
use self::queue::Queue;
use self::retention::{Cutoff, Retention};
use self::schema::SCHEMA;
use crate::sql::Database;

/// `kill -9` loses the requests of about this long.
const WRITE_INTERVAL: Duration = Duration::from_millis(500);
/// The pause between the steps of a long job, in which another gateway can have the database.
const STEP_INTERVAL: Duration = Duration::from_millis(5);
/// How long a stopping gateway waits for its last write.
const LAST_CHANCE: Duration = Duration::from_secs(5);
/// A sweep comes early once this part of `max_size_mb` has been written since the last.
const SIZE_STEPS: u64 = 16;

pub struct RequestLog {
    database: Database,
    config: Mutex<config::RequestLog>,
    records: Queue,
    captures: Backlog,
    writer: tokio::sync::Mutex<Writer>,
    wake_writer: Notify,
    fault: Mutex<Option<String>>,
}

#[derive(Default)]
struct Writer {
    /// What has been stored since the last sweep began.
    new_bytes: u64,
    swept: Option<Instant>,
    /// Set while a sweep is under way.
    cutoff: Option<Cutoff>,
    /// SQLite's write-ahead log may still hold copies of it.
    has_deleted_text: bool,
    reported_losses: u64,
}

#[derive(PartialEq)]
enum Step {
    /// There was nothing to do, so the database was not asked.
    Idle,
    More,
    Last,
}

pub struct Health {
    /// Why the database could not be used last time.
    pub fault: Option<String>,
    /// These two count what was dropped from memory before it could be written.
    pub lost_records: u64,
    pub lost_captures: u64,
}

impl RequestLog {
    /// Touches no database.
    pub fn new(config: &Config) -> Result<Self> {
        let log = Self {
            database: Database::new(config, &SCHEMA)?.erasing(),
            config: Mutex::default(),
            records: Queue::new(),
            captures: Backlog::default(),
            writer: Default::default(),
            wake_writer: Notify::new(),
            fault: Mutex::default(),
        };
        log.configure(config.request_log);
        Ok(log)
    }

    pub fn configure(&self, config: config::RequestLog) {
        *self.config.lock() = config;
        self.records.set_stored(config.is_on());
    }

    pub fn push(&self, head: &Head, detail: &Detail) {
        self.records.push(head, detail);
    }

    /// Takes the text of the request with this id. Only requests of one `scope` share stored parts.
    /// Returns false if too much is waiting already.
    pub fn capture(&self, id: &str, scope: &str, text: Captured, scrubber: Arc<Scrubber>) -> bool {
        let is_taken = self.captures.push(id, scope, text, scrubber);
        if self.captures.fills_a_write() && self.fault.lock().is_none() {
            self.wake_writer.notify_one();
        }
        is_taken
    }

    /// The newest matches, blocking the thread. With an error, the database could not be read, and
    /// only the matches that were still in memory are certain to be there.
    pub fn search(
        &self,
        mut query: Query,
        is_abandoned: &dyn Fn() -> bool,
    ) -> (Vec<Record>, Result<()>) {
        let retention = self.retention();
        // A batch outlives its oldest records by a little.
        query.from = query.from.max(retention.map(Retention::expired_before));
        let mut matches = Matches::new(&query);
        self.records.all().iter().rev().for_each(|chunk| matches.scan(chunk));
        let outcome = match retention.is_some() && matches.has_room_for(i64::MAX) {
            true => {
                self.database.blocking_read(|tx| batches::search(tx, &mut matches, is_abandoned))
            }
            false => Ok(()),
        };
        (matches.newest_first(), outcome.inspect_err(|error| self.note_fault(error)))
    }

    /// A request's [`Captured::about`], and its body unless a part of that has been erased. This
    /// blocks the thread.
    pub fn capture_of(&self, id: &str) -> Result<Option<(String, Option<String>)>> {
        if let Some((about, body)) = self.captures.find(id) {
            return Ok(Some((about, Some(body))));
        }
        let stored = self.database.blocking_read(|tx| captures::read(tx, id));
        stored.inspect_err(|error| self.note_fault(error))
    }

    pub fn health(&self) -> Health {
        Health {
            fault: self.fault.lock().clone().filter(|_| self.retention().is_some()),
            lost_records: self.records.lost(),
            lost_captures: self.captures.lost(),
        }
    }

    /// Writes and sweeps for as long as the process runs.
    pub async fn keep_writing(self: Arc<Self>) {
        let mut pause = WRITE_INTERVAL;
        loop {
            _ = timeout(pause, self.wake_writer.notified()).await;
            let Some(retention) = self.retention() else { continue };
            let writer = &mut *self.writer.lock().await;
            // Sweeping goes on even if writing fails, because it may free a full disk.
            let written = self.write(writer, retention).await;
            let swept = self.sweep(writer, retention).await;
            let is_behind = [&written, &swept].iter().any(|it| matches!(it, Ok(Step::More)));
            pause = if is_behind { STEP_INTERVAL } else { WRITE_INTERVAL };
            match (written, swept) {
                (Err(error), _) | (_, Err(error)) => self.note_fault(&error),
                (Ok(Step::Idle), Ok(Step::Idle)) => {}
                _ => self.note_success(writer, is_behind),
            }
        }
    }

    /// Writes all that is in memory.
    pub async fn flush(&self) -> Result<()> {
        let Some(retention) = self.retention() else { return Ok(()) };
        let writer = &mut *self.writer.lock().await;
        while self.write(writer, retention).await? == Step::More {}
        let bytes = std::mem::take(&mut writer.new_bytes);
        if bytes > 0 {
            self.database.transact(move |tx| retention::count(tx, bytes)).await?;
        }
        Ok(())
    }

    /// It must be called after the last request has ended.
    pub async fn close(&self) {
        if !matches!(timeout(LAST_CHANCE, self.flush()).await, Ok(Ok(()))) {
            let chunks = self.records.all();
            let records = chunks.iter().flat_map(|chunk| record::frames(chunk)).count();
            if records > 0 {
                tracing::warn!(
                    records,
                    "the request log cannot be written, so its newest are lost"
                );
            }
        }
    }

    /// None while the log is off.
    fn retention(&self) -> Option<Retention> {
        let config = *self.config.lock();
        config.is_on().then(|| Retention::of(&config))
    }

    async fn write(&self, writer: &mut Writer, retention: Retention) -> Result<Step> {
        let (frames, has_more_records) = self.records.next_write();
        let (captures, has_more_captures) = self.captures.next_write();
        if frames.is_empty() && captures.is_empty() {
            return Ok(Step::Idle);
        }
        let count = captures.len();
        let writing = self.database.transact(move |tx| {
            let slack = retention.slack();
            // This order takes the schema's lock before any row's, as a sweep does.
            Ok(batches::write(tx, frames, slack)? + captures::write(tx, &captures, slack)?)
        });
        writer.new_bytes += writing.await?;
        self.records.written();
        self.captures.written(count);
        Ok(if has_more_records || has_more_captures { Step::More } else { Step::Last })
    }

    /// Takes one bounded step of a sweep, if one is due.
    async fn sweep(&self, writer: &mut Writer, retention: Retention) -> Result<Step> {
        let is_due = writer.swept.is_none_or(|time| time.elapsed() >= retention.sweep_interval())
            || writer.new_bytes > retention.max_bytes / SIZE_STEPS;
        let cutoff = match writer.cutoff {
            Some(cutoff) => cutoff,
            None if is_due && self.database.exists() => {
                let bytes = writer.new_bytes;
                let cutoff = self.database.transact(move |tx| retention.begin_sweep(tx, bytes));
                let cutoff = cutoff.await?;
                (writer.new_bytes, writer.swept) = (0, Some(Instant::now()));
                *writer.cutoff.insert(cutoff)
            }
            None => return Ok(Step::Idle),
        };
        let deleted = self.database.transact(move |tx| cutoff.delete_some(tx)).await?;
        writer.cutoff = deleted.has_more.then_some(cutoff);
        writer.has_deleted_text |= deleted.has_deleted_text;
        if writer.has_deleted_text && !deleted.has_more {
            // A long search can prevent this, and the next sweep then tries again.
            writer.has_deleted_text = self.database.erase_deleted(false).await.is_err();
        }
        Ok(if deleted.has_more { Step::More } else { Step::Last })
    }

    fn note_fault(&self, error: &anyhow::Error) {
        let error = format!("{error:#}");
        if self.fault.lock().replace(error.clone()).is_none() {
            tracing::warn!(error, "the request log is failing, and keeps new requests in memory");
        }
    }

    fn note_success(&self, writer: &mut Writer, is_behind: bool) {
        if self.fault.lock().take().is_some() {
            tracing::info!("the request log is being written again");
        }
        let (records, captures) = (self.records.lost(), self.captures.lost());
        if !is_behind && writer.reported_losses < records + captures {
            writer.reported_losses = records + captures;
            tracing::warn!(records, captures, "the request log has lost this much since the start");
        }
    }
}

/// In Unix microseconds, as all of the log's times are.
fn now() -> i64 {
    Timestamp::now().as_microsecond()
}
