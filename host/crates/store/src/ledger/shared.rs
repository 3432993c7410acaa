//! The ledger that gateways share in PostgreSQL. Charges go to each one's own file
//! first, and wait there for as long as PostgreSQL is away.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::sender::{Round, Sender};
use super::{Ledger, file, spending};
use crate::limits::Spending;
use crate::period::earliest_today;
use crate::sql::Database;

/// How long to wait for another thread's round, which is slow only if PostgreSQL is.
const TURN_TIME: Duration = Duration::from_secs(10);

pub(super) struct Shared {
    pub database: Database,
    pub sender: Mutex<Sender>,
    pub fault: Mutex<Option<String>>,
}

impl Ledger {
    pub fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    pub fn has_file(&self) -> bool {
        self.path.exists() || super::journal::root(&self.path).exists()
    }

    /// Connects to PostgreSQL and brings its tables up to date, blocking the thread.
    pub fn check_database(&self) -> Result<()> {
        self.shared.as_ref().map_or(Ok(()), |shared| shared.database.blocking_read(|_| Ok(())))
    }

    /// Sends PostgreSQL what it lacks of the file, blocking the thread until that is done, or until
    /// soon after `deadline`.
    pub fn send(&self, deadline: Option<Instant>) -> Result<Round> {
        let Some(shared) = &self.shared else { return Ok(Round::default()) };
        let mut sender = shared.sender.try_lock_for(TURN_TIME).context("PostgreSQL is slow")?;
        sender.send((&self.path, &self.run), &shared.database, deadline)
    }

    /// As [`send`](Self::send), for all of the file, the calls open at a kill included.
    pub fn send_all(&self) -> Result<Round> {
        self.recover()?;
        if let Some(mut sender) =
            self.shared.as_ref().and_then(|it| it.sender.try_lock_for(TURN_TIME))
        {
            sender.reviewed_at = None;
        }
        self.send(None)
    }

    /// Reads the current periods' spending from PostgreSQL, less this run's rows, blocking the thread.
    pub fn read_shared_spending(&self) -> Result<Vec<Spending>> {
        let Some(shared) = &self.shared else { return Ok(Vec::new()) };
        shared.database.blocking_read(|tables| spending::read(tables, &self.run, earliest_today()))
    }

    /// Has the next flush note that the file holds the spending that PostgreSQL told of.
    pub fn note_shared_spending(&self) {
        let writer = &mut *self.writer.lock();
        writer.changed += usize::from(!std::mem::replace(&mut writer.has_shared_spending, true));
    }

    /// Whether the file has ever had that note.
    pub fn has_shared_spending(&self) -> bool {
        file::read(&self.path, file::has_shared_spending).unwrap_or(false)
    }

    /// Keeps the outcome of the background work on PostgreSQL for [`Self::fault`], and logs changes.
    pub fn note_database(&self, failure: Option<&anyhow::Error>) {
        let Some(shared) = &self.shared else { return };
        let fault = failure.map(|error| format!("{error:#}"));
        match (&fault, std::mem::replace(&mut *shared.fault.lock(), fault.clone())) {
            (Some(cause), None) => tracing::error!(
                cause,
                "cannot send the ledger to PostgreSQL; charges wait on disk until that works again"
            ),
            (None, Some(_)) => tracing::warn!("the ledger reaches PostgreSQL again"),
            _ => {}
        }
    }
}
