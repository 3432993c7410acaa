//! The record of what was used, by day, key, team and model. Calls add to tallies in memory, which
//! [`Ledger::flush`] writes out, so no request waits for the disk. A journal covers the time between
//! two flushes. With `[database]`, what is on disk is then sent to PostgreSQL.

mod csv;
mod file;
mod journal;
mod query;
mod recovery;
mod report;
mod run_lock;
mod schema;
mod sender;
mod shared;
mod spending;
mod tally;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};

use agentrouter_config::Config;
use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;

pub use query::{UsageBy, UsageQuery};
pub use report::UsageRow;
pub use tally::{Entry, Line};

use self::journal::{Appender, Journal};
use self::run_lock::RunLock;
use self::schema::SCHEMA;
use self::shared::Shared;
use self::tally::Tallies;
use self::writer::Writer;
use super::limits::Spending;
use super::period::earliest_today;
use super::sql::{Database, TooNew, Transaction};

const SHARDS: usize = 64;

pub struct Ledger {
    path: PathBuf,
    /// A random name for this process. Its rows carry it, so that any gateway can tell them from
    /// those of others.
    pub run: String,
    /// Each thread keeps to one shard, so recording seldom waits for another thread.
    shards: Box<[Mutex<Shard>]>,
    writer: Mutex<Writer>,
    journal: Journal,
    read_fault: Mutex<Option<String>>,
    write_fault: Mutex<Option<String>>,
    shared: Option<Shared>,
}

/// A call moves from `open` to `recent` under one lock, so a flush finds it in exactly one.
#[derive(Default)]
#[repr(align(128))]
struct Shard {
    recent: Tallies,
    /// The estimates of the calls under way.
    open: HashMap<u64, Entry>,
    appender: Appender,
    /// Room for the entries of the call that is being recorded.
    entries: Vec<Entry>,
    next_id: u64,
}

/// A call under way. It must be handed back to [`Ledger::record`].
pub struct OpenCall {
    shard: usize,
    id: u64,
}

impl Ledger {
    /// Makes a ledger in `data_dir`, without opening or creating its file yet.
    pub fn new(data_dir: &Path) -> Result<Self> {
        let (path, run) = (
            SCHEMA.file(data_dir),
            format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?),
        );
        Ok(Self {
            journal: Journal::new(&path, &run),
            path,
            run,
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            writer: Mutex::default(),
            read_fault: Mutex::default(),
            write_fault: Mutex::default(),
            shared: None,
        })
    }

    /// Makes the config's ledger, without opening its file or connecting to its PostgreSQL yet.
    pub fn of(config: &Config) -> Result<Self> {
        let database = config.database.url.as_ref().map(|_| Database::new(config, &SCHEMA));
        let shared = database.transpose()?.map(|database| Shared {
            database,
            sender: Mutex::default(),
            fault: Mutex::default(),
        });
        Ok(Self { shared, ..Self::new(&config.server.data_dir)? })
    }

    /// Has each call from now on survive a kill. If that fails, a later flush tries again.
    pub fn start_journal(&self) {
        _ = self.journal.start(&self.path, &self.run);
    }

    /// Notes a call that is going out. If the process dies before the call is recorded, `estimate`
    /// becomes its entry.
    pub fn open_call(&self, estimate: Entry) -> OpenCall {
        let index = own_shard();
        let mut shard = self.shards[index].lock();
        shard.next_id += 1;
        let id = shard.next_id;
        shard.open.insert(id, estimate);
        shard.appender.append(&self.journal, index, [&[estimate], &[], &[]]);
        OpenCall { shard: index, id }
    }

    /// Records what a call is charged, in place of its estimate.
    pub fn record(&self, call: Option<OpenCall>, entries: impl IntoIterator<Item = Entry>) {
        let index = call.as_ref().map_or_else(own_shard, |it| it.shard);
        let shard = &mut *self.shards[index].lock();
        let estimate = call.and_then(|call| shard.open.remove(&call.id));
        shard.entries.clear();
        shard.entries.extend(entries);
        shard.entries.iter().for_each(|entry| entry.add_to(&mut shard.recent));
        if estimate.is_some() || !shard.entries.is_empty() {
            shard.appender.append(&self.journal, index, [&[], estimate.as_slice(), &shard.entries]);
        }
    }

    /// Keeps spending that is in none of this ledger's rows, to be saved by the next flush.
    pub fn carry(&self, spending: Vec<Spending>) {
        let mut writer = self.writer.lock();
        writer.changed += usize::from(!spending.is_empty());
        for Spending { payer, period, since, source, cost } in spending {
            writer.carried.insert((payer, period, since, source), cost);
        }
    }

    /// Why the file could not be read, written or sent when that was last tried.
    pub fn fault(&self) -> Option<String> {
        let reading = self.read_fault.lock().clone();
        let sending = || {
            let cause = self.shared.as_ref()?.fault.lock().clone()?;
            Some(format!("charges wait on disk for PostgreSQL: {cause}"))
        };
        reading.or_else(|| self.write_fault.lock().clone()).or_else(sending)
    }

    /// Refuses a file that a later release wrote. Any other trouble must not stop start-up.
    pub fn check_version(&self) -> Result<()> {
        match file::open_existing(&self.path) {
            Err(error) if error.is::<TooNew>() => Err(error),
            _ => Ok(()),
        }
    }

    /// Writes what has been recorded, blocking the thread. On a failure it keeps that for the next
    /// flush, and returns false.
    pub fn flush(&self) -> bool {
        let (writer, mut open) = (&mut *self.writer.lock(), Tallies::default());
        let mut covered = Vec::with_capacity(SHARDS);
        for shard in &self.shards {
            let mut shard = shard.lock();
            let fresh = Tallies::with_capacity_and_hasher(shard.recent.len(), Default::default());
            let taken = std::mem::replace(&mut shard.recent, fresh);
            shard.open.values().for_each(|estimate| estimate.add_to(&mut open));
            covered.push(shard.appender.mark());
            drop(shard);
            writer.add(taken);
        }
        let has_moved = !writer.covered.is_empty() && covered != writer.covered;
        writer.changed += usize::from(has_moved || open != writer.open);
        (writer.open, writer.covered) = (open, covered);
        if writer.changed == 0 {
            return true;
        }
        let fault = writer
            .write(&self.path, &self.run, &self.journal, false)
            .err()
            .map(|error| format!("{error:#}"));
        match (&fault, std::mem::replace(&mut *self.write_fault.lock(), fault.clone())) {
            (Some(cause), None) => tracing::error!(
                cause,
                "cannot write the ledger; usage is kept in memory until that works again"
            ),
            (None, Some(_)) => tracing::warn!("the ledger is written again, with nothing lost"),
            _ => {}
        }
        fault.is_none()
    }

    /// Folds SQLite's write-ahead log into the file, so that a copy of the file alone is whole.
    pub fn close(&self) {
        let is_written = self.flush();
        let writer = &mut *self.writer.lock();
        if writer.connection.is_some() && !writer.pending.is_empty() {
            // If this fails, the lines stay in the run's list, where they count as well.
            _ = writer.write(&self.path, &self.run, &self.journal, true);
        }
        if is_written
            && writer.open.is_empty()
            && self.journal.stop().is_ok()
            && let Some(file) = &writer.connection
        {
            _ = file.execute("DELETE FROM journals WHERE run = ?1", [&self.run]);
        }
        writer.connection = None;
    }

    /// Reads the usage so far, blocking the thread. It covers all gateways on this PostgreSQL, or
    /// else all with this `data_dir`.
    pub fn report(&self, query: &UsageQuery) -> Result<Vec<UsageRow>> {
        query.check()?;
        self.flush();
        self.recover()?;
        let Some(shared) = &self.shared else {
            return file::read(&self.path, |tables| report::read(tables, query));
        };
        self.send(None)?;
        shared.database.blocking_read(|tables| report::read(tables, query))
    }

    /// Reads the current periods' spending, less this run's own rows, blocking the thread. Returns
    /// `None` if the file cannot be read, or if it `must_be_writable` and is not; [`Self::fault`]
    /// then says why.
    pub fn read_spending(&self, must_be_writable: bool) -> Option<Vec<Spending>> {
        let reading = || -> Result<_> {
            if must_be_writable {
                RunLock::take(&self.path, &format!("{}-probe", self.run))?;
            }
            let Some(mut file) = recovery::open_if_needed(&self.path)? else {
                return Ok(Vec::new());
            };
            if must_be_writable {
                file::check_writable(&mut file)?;
            }
            recovery::recover(&mut file, &self.path)?;
            let tables = file.transaction()?;
            spending::read(&Transaction::on_file(&tables), &self.run, earliest_today())
        };
        let outcome = reading().map_err(|error| format!("{error:#}"));
        let fault = outcome.as_ref().err().cloned();
        if fault.is_some() {
            // The file may be replaced by a sound one, which a kept connection would not follow.
            self.writer.lock().connection = None;
        }
        match (&outcome, std::mem::replace(&mut *self.read_fault.lock(), fault)) {
            (Err(cause), None) => tracing::error!(cause, "cannot use the ledger for budgets"),
            (Ok(_), Some(_)) => tracing::warn!("the ledger is read again"),
            _ => {}
        }
        outcome.ok()
    }

    /// Reads a number that changes when another process writes to the file or dies with calls open,
    /// blocking the thread.
    pub fn revision(&self) -> Result<Option<i64>> {
        let writer = &mut *self.writer.lock();
        // A failure drops the connection, so that a repaired or new file is found.
        let kept = writer
            .connection
            .take()
            .map_or_else(|| recovery::open_if_needed(&self.path), |it| Ok(Some(it)));
        let Some(mut file) = kept? else { return Ok(None) };
        writer.recoveries += i64::from(recovery::recover(&mut file, &self.path)?);
        let version: i64 = file.pragma_query_value(None, "data_version", |row| row.get(0))?;
        writer.connection = Some(file);
        Ok(Some(version + writer.recoveries))
    }

    fn recover(&self) -> Result<()> {
        let Some(mut file) = recovery::open_if_needed(&self.path)? else { return Ok(()) };
        recovery::recover(&mut file, &self.path).map(drop)
    }
}

fn own_shard() -> usize {
    crate::thread_index() % SHARDS
}
