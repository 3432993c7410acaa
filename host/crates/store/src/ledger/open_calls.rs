//! Charging the calls that were under way when a gateway was killed.
//!
//! A gateway lists its open calls in the table `open_calls`, where they count for nothing, and holds
//! a file lock for as long as it has any there. The system drops the lock when the process dies.
//! Whoever then finds the list without its lock makes the estimates part of the ledger.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::Connection;

use super::file;

/// Shows that a run is alive. Its file is removed on drop.
pub struct RunLock {
    path: PathBuf,
    _file: File,
}

impl RunLock {
    pub fn take(ledger: &Path, run: &str) -> Result<Self> {
        let path = lock_path(ledger, run);
        let locking = || -> std::io::Result<File> {
            path.parent().map(fs::create_dir_all).transpose()?;
            let file = File::create(&path)?;
            file.lock().map(|()| file)
        };
        let file =
            locking().with_context(|| format!("cannot write beside {}", ledger.display()))?;
        Ok(Self { path, _file: file })
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

/// Charges the open calls of every dead run. Returns whether there were any.
pub fn recover(connection: &mut Connection, ledger: &Path) -> Result<bool> {
    if dead_runs(connection, ledger)?.is_empty() {
        return Ok(false);
    }
    // The lists are read again in a transaction, so that none can change before its lock is tested.
    let transaction = file::begin(connection)?;
    let dead = dead_runs(&transaction, ledger)?;
    for run in &dead {
        transaction.execute(
            "REPLACE INTO pending SELECT run || '-killed', lines FROM open_calls WHERE run = ?1",
            [run],
        )?;
        transaction.execute(
            "REPLACE INTO usage_parts SELECT run, day, sum(requests) FROM all_usage
             WHERE run = ?1 || '-killed' AND day IN
                 (SELECT value ->> 0 FROM open_calls, json_each(lines) WHERE run = ?1)
             GROUP BY day",
            [run],
        )?;
        transaction.execute("DELETE FROM open_calls WHERE run = ?1", [run])?;
    }
    transaction.commit()?;
    dead.iter().for_each(|run| _ = fs::remove_file(lock_path(ledger, run)));
    Ok(true)
}

fn dead_runs(connection: &Connection, ledger: &Path) -> Result<Vec<String>> {
    let mut query = connection.prepare("SELECT run FROM open_calls")?;
    let mut runs: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    runs.retain(|run| match File::open(lock_path(ledger, run)) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    });
    Ok(runs)
}

fn lock_path(ledger: &Path, run: &str) -> PathBuf {
    ledger.with_file_name(format!("ledger.{run}.lock"))
}
