//! What waits to be written to the ledger's file, and the transaction that writes it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use agentrouter_config::Period;
use anyhow::Result;
use foldhash::HashMap;
use jiff::civil::Date;
use rusqlite::{Connection, Transaction};

use super::file;
use super::journal::{Journal, Position};
use super::tally::Tallies;
use crate::limits::Payer;
use crate::money::Nanodollars;

/// Updating a row costs about as much as writing this many lines of a list.
const LINES_PER_ROW: usize = 16;
/// A write of no more lines than this is cheap either way.
const FEW_LINES: usize = 256;

#[derive(Default)]
pub struct Writer {
    pub connection: Option<Connection>,
    /// The tallies that have not been added to the table `usage` yet.
    pub pending: Tallies,
    /// The tallies of the last two days that have been added, in case the file loses them.
    added: Tallies,
    /// The run's requests on each day: all of them, and those that have been written.
    requests: BTreeMap<Date, i64>,
    written: BTreeMap<Date, i64>,
    /// The spending that PostgreSQL has told of is in `carried`, or in the file already.
    pub has_shared_spending: bool,
    /// The estimates of the calls that were under way at the last flush.
    pub open: Tallies,
    pub carried: HashMap<(Payer, Period, Date, Arc<str>), Nanodollars>,
    /// How many lines of `pending`, `open` and `carried` have changed since the last write.
    pub changed: usize,
    /// How far `pending` and `open` cover each shard's journal, and how far the file does.
    pub covered: Vec<Position>,
    covered_in_file: Vec<Position>,
    /// How often this run has taken over the open calls of a dead one.
    pub recoveries: i64,
}

impl Writer {
    pub fn add(&mut self, tallies: Tallies) {
        self.changed += tallies.len();
        for (line, tally) in tallies {
            *self.requests.entry(line.day).or_default() += tally.0[0];
            self.pending.entry(line).or_default().add(&tally);
        }
    }

    /// Writes everything in one transaction, so that a crash leaves each call either open or charged.
    pub fn write(
        &mut self,
        path: &Path,
        run: &str,
        journal: &Journal,
        is_closing: bool,
    ) -> Result<()> {
        // A failure drops the connection, as does a file that was removed, so that a repaired or
        // new file is found.
        let kept = self.connection.take().filter(|_| path.exists());
        let mut connection = kept.map_or_else(|| file::open(path), Ok)?;
        if !self.open.is_empty() {
            // Calls that are listed without the run's lock would be taken for a dead run's.
            journal.start(path, run)?;
        }
        let is_busy =
            !is_closing && self.changed > FEW_LINES.max(self.pending.len() / LINES_PER_ROW);
        let (transaction, none) = (file::begin(&mut connection)?, Tallies::default());
        let is_lost = file::requests(&transaction, run)? < self.written.values().sum();
        if is_lost {
            self.start_again(&transaction, run)?;
        }
        for (day, requests) in &self.requests {
            if is_lost || self.written.get(day) != Some(requests) {
                file::set_requests(&transaction, run, *day, *requests)?;
            }
        }
        let (listed, added) = if is_busy { (&self.pending, &none) } else { (&none, &self.pending) };
        file::replace_list(&transaction, "pending", run, listed)?;
        file::add_rows(&transaction, run, added)?;
        file::replace_list(&transaction, "open_calls", run, &self.open)?;
        for ((payer, period, since, source), cost) in &self.carried {
            file::carry(&transaction, payer, (*period, *since), source, *cost)?;
        }
        if self.has_shared_spending && !is_lost {
            file::note_shared_spending(&transaction)?;
        }
        if self.covered.iter().any(|position| *position != Position::default()) {
            let covered = serde_json::to_string(&self.covered)?;
            transaction.execute("REPLACE INTO journals VALUES (?1, ?2)", [run, &covered])?;
        }
        transaction.commit()?;
        journal.remove_covered(&self.covered_in_file, &self.covered);
        self.covered_in_file.clone_from(&self.covered);
        if !is_busy {
            for (line, tally) in self.pending.drain() {
                self.added.entry(line).or_default().add(&tally);
            }
        }
        if self.written.len() != self.requests.len() {
            let kept = self.last_two_days();
            self.added.retain(|line, _| kept.contains(&line.day));
        }
        self.has_shared_spending &= !is_lost;
        self.written.clone_from(&self.requests);
        self.carried.clear();
        (self.connection, self.changed) = (Some(connection), 0);
        Ok(())
    }

    /// Has the run's recent rows written whole, to a file that was removed or put back from a backup.
    /// PostgreSQL would take totals that began again from zero for old ones, and ignore them.
    fn start_again(&mut self, file: &Transaction, run: &str) -> Result<()> {
        let days = self.last_two_days();
        days.iter().try_for_each(|day| file::remove_rows(file, run, *day))?;
        for (line, tally) in self.added.drain().filter(|(line, _)| days.contains(&line.day)) {
            self.pending.entry(line).or_default().add(&tally);
        }
        Ok(())
    }

    fn last_two_days(&self) -> Vec<Date> {
        self.requests.keys().rev().take(2).copied().collect()
    }
}
