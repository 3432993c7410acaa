//! History in SQLite. Every statement runs on a blocking thread, never on a worker.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::Write;
use crate::store::{Digest, sqlite};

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
pub struct Database(Arc<Mutex<Connection>>);

impl Database {
    pub async fn open(path: PathBuf) -> Result<Self> {
        spawn_blocking(move || {
            let connection = sqlite::open(&path, MIGRATIONS)?;
            connection.pragma_update(None, "foreign_keys", true)?;
            Ok(Self(Arc::new(Mutex::new(connection))))
        })
        .await?
    }

    pub async fn read(&self, log: Digest, ttl_seconds: u64) -> Result<Vec<Vec<u8>>> {
        self.transact(move |transaction, now_ms| {
            remove_if_expired(transaction, &log, now_ms)?;
            transaction
                .prepare_cached("UPDATE logs SET expires_ms = ?2 WHERE key = ?1")?
                .execute((log, expiry(now_ms, ttl_seconds)))?;
            transaction
                .prepare_cached("SELECT entry FROM entries WHERE log = ?1 ORDER BY position")?
                .query_map([log], |row| row.get(0))?
                .collect()
        })
        .await
    }

    pub async fn write(&self, write: Write, ttl_seconds: u64) -> Result<()> {
        let Write { log, clear, forget, append } = write;
        self.transact(move |transaction, now_ms| {
            remove_if_expired(transaction, &log, if clear { i64::MAX } else { now_ms })?;
            transaction
                .prepare_cached(
                    "INSERT INTO logs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET expires_ms = ?2",
                )?
                .execute((log, expiry(now_ms, ttl_seconds)))?;
            let mut delete = transaction.prepare_cached(
                "DELETE FROM entries WHERE position =
                    (SELECT position FROM entries WHERE log = ?1 AND entry = ?2 LIMIT 1)",
            )?;
            forget.iter().try_for_each(|entry| delete.execute((log, &entry[..])).map(drop))?;
            let mut insert =
                transaction.prepare_cached("INSERT INTO entries (log, entry) VALUES (?1, ?2)")?;
            append.iter().try_for_each(|entry| insert.execute((log, &entry[..])).map(drop))
        })
        .await
    }

    pub async fn sweep(&self) -> Result<()> {
        let batch = |transaction: &Transaction, now_ms: i64| {
            transaction.execute(
                "DELETE FROM logs WHERE key IN
                    (SELECT key FROM logs WHERE expires_ms <= ?1 LIMIT ?2)",
                (now_ms, SWEEP_BATCH),
            )
        };
        while self.transact(batch).await? == usize::from(SWEEP_BATCH) {}
        Ok(())
    }

    /// Waiting for the connection takes no thread.
    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction, i64) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut connection = self.0.clone().lock_owned().await;
        spawn_blocking(move || {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            sqlite::version(&transaction, MIGRATIONS)?;
            let outcome = work(&transaction, Timestamp::now().as_millisecond())?;
            transaction.commit()?;
            Ok(outcome)
        })
        .await?
    }
}

fn remove_if_expired(transaction: &Transaction, log: &Digest, at_ms: i64) -> rusqlite::Result<()> {
    let mut delete =
        transaction.prepare_cached("DELETE FROM logs WHERE key = ?1 AND expires_ms <= ?2")?;
    delete.execute((log, at_ms)).map(drop)
}

fn expiry(now_ms: i64, ttl_seconds: u64) -> i64 {
    now_ms.saturating_add_unsigned(ttl_seconds * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_sweep_removes_the_entries_of_expired_logs_only() {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path().join("sessions.sqlite")).await.unwrap();
        for number in 0..=255 {
            let write = Write { log: [number; 32], append: vec!["x".into()], ..Write::default() };
            database.write(write, if number == 7 { 60 } else { 0 }).await.unwrap();
        }

        database.sweep().await.unwrap();

        let count = database.transact(|transaction, _| {
            transaction.query_row("SELECT count(*) FROM entries", [], |row| row.get::<_, u32>(0))
        });
        assert_eq!(count.await.unwrap(), 1);
        assert_eq!(database.read([7; 32], 60).await.unwrap(), [b"x"]);
    }
}
