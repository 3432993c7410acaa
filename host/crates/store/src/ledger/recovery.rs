//! Charging what a killed gateway had not yet written to the ledger's file.
//!
//! Its last flush listed the calls under way in the table `open_calls`, where they count for nothing,
//! and its journal has what happened since. Calls that ended get their charges, and the others their
//! estimates.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Transaction};

use super::file::{self, Listed};
use super::journal::{self, Position};
use super::run_lock;
use super::tally::Tally;

/// Opens the file if there is one, or if a run was killed before it could make one.
pub fn open_if_needed(ledger: &Path) -> Result<Option<Connection>> {
    let has_calls = |run: &String| {
        fs::read_dir(journal::root(ledger).join(run)).is_ok_and(|mut files| files.next().is_some())
            && run_lock::is_free(ledger, run)
    };
    let is_needed = ledger.try_exists()? || runs_with_journals(ledger).iter().any(has_calls);
    is_needed.then(|| file::open(ledger)).transpose()
}

/// Charges the calls of every dead run. Returns whether there was such a run.
pub fn recover(connection: &mut Connection, ledger: &Path) -> Result<bool> {
    if dead_runs(connection, ledger)?.is_empty() {
        return Ok(false);
    }
    // The runs are found again in a transaction, so that no two gateways recover the same one.
    let transaction = file::begin(connection)?;
    let dead = dead_runs(&transaction, ledger)?;
    dead.iter().try_for_each(|run| recover_run(&transaction, ledger, run))?;
    transaction.commit()?;
    for run in &dead {
        _ = fs::remove_dir_all(journal::root(ledger).join(run));
        run_lock::remove(ledger, run);
    }
    Ok(true)
}

/// The run's row in `journals` stays for good, with no position, so that nothing is replayed twice.
fn recover_run(file: &Transaction, ledger: &Path, run: &str) -> Result<()> {
    let stored = |sql| file.query_row(sql, [run], |row| row.get::<_, Option<String>>(0)).optional();
    let (mut open, mut ended) = (HashMap::new(), HashMap::new());
    if let Some(Some(list)) = stored("SELECT lines FROM open_calls WHERE run = ?1")? {
        add(&mut open, serde_json::from_str(&list)?, 1);
    }
    let covered = stored("SELECT covered FROM journals WHERE run = ?1")?;
    if let Some(covered) = covered.unwrap_or(Some("[]".into())) {
        let covered: Vec<Position> = serde_json::from_str(&covered)?;
        journal::replay(
            &journal::root(ledger).join(run),
            &covered,
            |[opened, closed, charged]| {
                add(&mut open, opened, 1);
                add(&mut open, closed, -1);
                add(&mut ended, charged, 1);
            },
        )?;
    }
    // Charges stay with their run, under whose name Redis has counted them already.
    for (run, lines) in [(run.to_owned(), ended), (format!("{run}-killed"), open)] {
        for (line, Tally(sums)) in lines.into_iter().filter(|(_, tally)| tally.0[0] > 0) {
            file.execute(
                "INSERT INTO usage_parts VALUES (?1, ?2, ?3)
                 ON CONFLICT DO UPDATE SET requests = requests + ?3",
                (&run, &line.0, sums[0]),
            )?;
            file::add_row(file, &run, &line, &sums)?;
        }
    }
    file.execute("DELETE FROM open_calls WHERE run = ?1", [run])?;
    file.execute("REPLACE INTO journals VALUES (?1, NULL)", [run])?;
    Ok(())
}

/// The keys of `sums` are lines with no counts.
fn add(sums: &mut HashMap<Listed, Tally>, lines: Vec<Listed>, sign: i64) {
    for mut line in lines {
        let tally = Tally(std::mem::take(&mut line.4).map(|count| count.saturating_mul(sign)));
        sums.entry(line).or_default().add(&tally);
    }
}

fn dead_runs(connection: &Connection, ledger: &Path) -> Result<BTreeSet<String>> {
    let mut runs = runs_with_journals(ledger);
    let mut query = connection.prepare("SELECT run FROM open_calls")?;
    for run in query.query_map([], |row| row.get(0))? {
        runs.insert(run?);
    }
    runs.retain(|run| run_lock::is_free(ledger, run));
    Ok(runs)
}

fn runs_with_journals(ledger: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(journal::root(ledger)).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|folder| folder.file_name().into_string().ok()).collect()
}
