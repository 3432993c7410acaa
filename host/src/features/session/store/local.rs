//! The session store in SQLite.

use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::write::Write;
use crate::store::Digest;
use crate::store::sql::{Database, Migration, Schema, Transaction, values};

static SCHEMA: Schema = Schema {
    name: "sessions",
    migrations: &[Migration::sqlite(VERSION_1), Migration::sqlite(VERSION_2)],
};

/// Expiry has a table of its own so that extending it rewrites no entry.
const VERSION_1: &str = "
    CREATE TABLE logs (key BLOB PRIMARY KEY, expires_ms INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX logs_by_expiry ON logs (expires_ms);
    CREATE TABLE entries (
        position INTEGER PRIMARY KEY,
        log BLOB NOT NULL REFERENCES logs ON DELETE CASCADE,
        entry BLOB NOT NULL
    );
    CREATE INDEX entries_by_log ON entries (log);";

/// SQLite moves rows between pages and can leave copies behind, which `secure_delete` misses. Only
/// the start of a row lies on such a page; the rest has pages of its own, which are zeroed when the
/// row goes. So a page of padding comes before each entry that holds a conversation's text.
const VERSION_2: &str = "
    CREATE TABLE padded (
        position INTEGER PRIMARY KEY,
        log BLOB NOT NULL REFERENCES logs ON DELETE CASCADE,
        padding BLOB NOT NULL,
        entry BLOB NOT NULL
    );
    INSERT INTO padded
        SELECT position, log, zeroblob(iif(instr(entry, x'0a'), 4096, 0)), entry FROM entries;
    DROP TABLE entries;
    ALTER TABLE padded RENAME TO entries;
    CREATE INDEX entries_by_log ON entries (log);
    CREATE TABLE keys (
        key BLOB PRIMARY KEY,
        value TEXT NOT NULL,
        expires_ms INTEGER NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX keys_by_expiry ON keys (expires_ms);";

/// SQLite's default page size.
const PADDING_BYTES: u16 = 4096;

/// Requests get their turn between batches of this many deletions.
const SWEEP_BATCH: u16 = 200;

#[derive(Clone)]
pub struct LocalLogs(Database);

impl LocalLogs {
    pub fn new(path: PathBuf) -> Self {
        Self(Database::in_file(path, &SCHEMA).erasing())
    }

    pub async fn read(&self, log: Digest, ttl_seconds: u64) -> Result<Vec<Vec<u8>>> {
        let reading = move |transaction: &Transaction| {
            remove_if_expired(transaction, &log, now_ms())?;
            let extend = "UPDATE logs SET expires_ms = $2 WHERE key = $1";
            transaction.execute(extend, &values![&log, expiry(ttl_seconds)])?;
            let select = "SELECT entry FROM entries WHERE log = $1 ORDER BY position";
            transaction.query(select, &values![&log])?.into_iter().map(|row| row.get(0)).collect()
        };
        self.0.transact_if_any(reading).await
    }

    pub async fn write(&self, writes: Vec<Write>, ttl_seconds: u64) -> Result<()> {
        let writing = move |transaction: &Transaction| {
            writes.iter().try_for_each(|write| apply(transaction, write, ttl_seconds))
        };
        self.0.transact(writing).await
    }

    pub async fn get(&self, keys: Vec<Digest>) -> Result<Vec<Option<String>>> {
        let reading = move |transaction: &Transaction| {
            let (select, now) =
                ("SELECT value FROM keys WHERE key = $1 AND expires_ms > $2", now_ms());
            let value = |key: &Digest| -> Result<Option<String>> {
                transaction.query_row(select, &values![key, now])?.map(|row| row.get(0)).transpose()
            };
            keys.iter().map(value).collect()
        };
        self.0.transact_if_any(reading).await
    }

    pub async fn put(&self, entries: Vec<(Digest, String, u64)>) -> Result<()> {
        let writing = move |transaction: &Transaction| {
            let insert = "REPLACE INTO keys VALUES ($1, $2, $3)";
            for (key, value, seconds) in entries {
                transaction.execute(insert, &values![&key, value, expiry(seconds)])?;
            }
            Ok(())
        };
        self.0.transact(writing).await
    }

    /// Deletes what has expired, and erases all that has been deleted since the last sweep.
    pub async fn sweep(&self) -> Result<()> {
        for table in ["logs", "keys"] {
            let batch = move |transaction: &Transaction| {
                let delete = format!(
                    "DELETE FROM {table} WHERE key IN
                    (SELECT key FROM {table} WHERE expires_ms <= $1 LIMIT $2)"
                );
                transaction.execute(&delete, &values![now_ms(), SWEEP_BATCH])
            };
            while self.0.transact_if_any(batch).await? == u64::from(SWEEP_BATCH) {}
        }
        self.0.erase_deleted(false).await
    }
}

fn apply(transaction: &Transaction, write: &Write, ttl_seconds: u64) -> Result<()> {
    let Write { log, clear, forget, append, is_note } = write;
    remove_if_expired(transaction, log, if *clear { i64::MAX } else { now_ms() })?;
    let extend = "INSERT INTO logs VALUES ($1, $2) ON CONFLICT DO UPDATE SET expires_ms = $2";
    transaction.execute(extend, &values![log, expiry(ttl_seconds)])?;
    let delete = "DELETE FROM entries WHERE position =
        (SELECT position FROM entries WHERE log = $1 AND entry = $2 LIMIT 1)";
    for entry in forget {
        transaction.execute(delete, &values![log, &entry[..]])?;
    }
    let insert = "INSERT INTO entries (log, padding, entry) VALUES ($1, zeroblob($2), $3)";
    let padding = if *is_note { 0 } else { PADDING_BYTES };
    for entry in append {
        transaction.execute(insert, &values![log, padding, &entry[..]])?;
    }
    Ok(())
}

fn remove_if_expired(transaction: &Transaction, log: &Digest, at_ms: i64) -> Result<()> {
    let delete = "DELETE FROM logs WHERE key = $1 AND expires_ms <= $2";
    transaction.execute(delete, &values![log, at_ms]).map(drop)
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
            transaction.query(count, &[])?[0].get::<u32>(0)
        });
        assert_eq!(count.await.unwrap(), 1);
        assert_eq!(logs.read([7; 32], 60).await.unwrap(), [b"x"]);
    }

    /// Interleaved logs make SQLite move rows between pages, which is what leaves copies behind.
    #[tokio::test]
    async fn no_copy_of_a_deleted_entry_stays_in_the_files() {
        let folder = tempfile::tempdir().unwrap();
        let logs = LocalLogs::new(folder.path().join("sessions.sqlite"));
        let mut random = fastrand::Rng::with_seed(3);
        let (mut live, mut deleted): (Vec<u8>, Vec<u8>) = ((0..30).collect(), Vec::new());
        for newcomer in 30..=255 {
            let mut writes = Vec::new();
            for _ in 0..10 {
                let number = live[random.usize(..30)];
                let text = format!("<word {number}>").repeat(random.usize(5..200));
                let append = vec![text.into()];
                writes.push(Write { log: [number; 32], append, ..Write::default() });
            }
            let gone = std::mem::replace(&mut live[random.usize(..30)], newcomer);
            writes.push(Write { log: [gone; 32], clear: true, ..Write::default() });
            deleted.push(gone);
            logs.write(writes, 60).await.unwrap();
            if newcomer % 15 == 0 {
                logs.sweep().await.unwrap();
                let files = std::fs::read_dir(folder.path()).unwrap();
                let bytes = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
                let bytes = bytes.collect::<Vec<_>>().concat();
                let words = deleted.iter().map(|number| format!("<word {number}>"));
                assert!(!aho_corasick::AhoCorasick::new(words).unwrap().is_match(&bytes));
            }
        }
    }
}
