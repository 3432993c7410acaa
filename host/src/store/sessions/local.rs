//! Logs in SQLite.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::Transaction;

use super::Write;
use crate::store::{Database, Digest, sqlite};

/// Expiry has a table of its own so that extending it rewrites no entry.
const MIGRATIONS: &sqlite::Migrations = &["
    CREATE TABLE logs (key BLOB PRIMARY KEY, expires_ms INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX logs_by_expiry ON logs (expires_ms);
    CREATE TABLE entries (
        position INTEGER PRIMARY KEY,
        log BLOB NOT NULL REFERENCES logs ON DELETE CASCADE,
        entry BLOB NOT NULL
    );
    CREATE INDEX entries_by_log ON entries (log);"];

/// Requests get their turn between batches of this many logs.
const SWEEP_BATCH: u16 = 200;

#[derive(Clone)]
pub struct LocalLogs(Database);

impl LocalLogs {
    pub fn new(path: PathBuf) -> Self {
        Self(Database::new(path, MIGRATIONS, "foreign_keys"))
    }

    pub async fn read(&self, log: Digest, ttl_seconds: u64) -> Result<Vec<Vec<u8>>> {
        let reading = move |transaction: &Transaction| {
            remove_if_expired(transaction, &log, now_ms())?;
            transaction
                .prepare_cached("UPDATE logs SET expires_ms = ?2 WHERE key = ?1")?
                .execute((log, expiry(ttl_seconds)))?;
            let mut select = transaction
                .prepare_cached("SELECT entry FROM entries WHERE log = ?1 ORDER BY position")?;
            Ok(select.query_map([log], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        self.0.transact_if_any(reading).await
    }

    pub async fn write(&self, writes: Vec<Write>, ttl_seconds: u64) -> Result<()> {
        let writing = move |transaction: &Transaction| {
            Ok(writes.iter().try_for_each(|write| apply(transaction, write, ttl_seconds))?)
        };
        self.0.transact(writing).await
    }

    pub async fn sweep(&self) -> Result<()> {
        let batch = |transaction: &Transaction| {
            let delete = "DELETE FROM logs WHERE key IN
                (SELECT key FROM logs WHERE expires_ms <= ?1 LIMIT ?2)";
            Ok(transaction.execute(delete, (now_ms(), SWEEP_BATCH))?)
        };
        while self.0.transact_if_any(batch).await? == usize::from(SWEEP_BATCH) {}
        Ok(())
    }
}

fn apply(transaction: &Transaction, write: &Write, ttl_seconds: u64) -> rusqlite::Result<()> {
    let Write { log, clear, forget, append } = write;
    remove_if_expired(transaction, log, if *clear { i64::MAX } else { now_ms() })?;
    transaction
        .prepare_cached(
            "INSERT INTO logs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET expires_ms = ?2",
        )?
        .execute((log, expiry(ttl_seconds)))?;
    let mut delete = transaction.prepare_cached(
        "DELETE FROM entries WHERE position =
            (SELECT position FROM entries WHERE log = ?1 AND entry = ?2 LIMIT 1)",
    )?;
    forget.iter().try_for_each(|entry| delete.execute((log, &entry[..])).map(drop))?;
    let mut insert =
        transaction.prepare_cached("INSERT INTO entries (log, entry) VALUES (?1, ?2)")?;
    append.iter().try_for_each(|entry| insert.execute((log, &entry[..])).map(drop))
}

fn remove_if_expired(transaction: &Transaction, log: &Digest, at_ms: i64) -> rusqlite::Result<()> {
    let mut delete =
        transaction.prepare_cached("DELETE FROM logs WHERE key = ?1 AND expires_ms <= ?2")?;
    delete.execute((log, at_ms)).map(drop)
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn expiry(ttl_seconds: u64) -> i64 {
    now_ms().saturating_add_unsigned(ttl_seconds * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sweep_removes_the_entries_of_expired_logs_only_and_makes_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sessions.sqlite");
        let logs = LocalLogs::new(path.clone());
        logs.sweep().await.unwrap();
        assert!(!path.exists());
        for number in 0..=255 {
            let write = Write { log: [number; 32], append: vec!["x".into()], ..Write::default() };
            logs.write(vec![write], if number == 7 { 60 } else { 0 }).await.unwrap();
        }

        // As in a later run, which may keep no history itself.
        LocalLogs::new(path).sweep().await.unwrap();

        let count = logs.0.transact(|transaction| {
            let count = "SELECT count(*) FROM entries";
            Ok(transaction.query_row(count, [], |row| row.get::<_, u32>(0))?)
        });
        assert_eq!(count.await.unwrap(), 1);
        assert_eq!(logs.read([7; 32], 60).await.unwrap(), [b"x"]);
    }
}
