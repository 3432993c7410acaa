//! Opening the SQLite files in `data_dir`, which several gateways may use at once.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{Schema, TooNew};

/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens the file and brings it to the latest version, blocking the thread. A new file is readable
/// by its owner only.
pub fn open(path: &Path, schema: &Schema) -> Result<Connection> {
    let opening = || -> Result<Connection> {
        path.parent().map(fs::create_dir_all).transpose()?;
        // If this fails for another reason than that the file exists, SQLite will say why.
        _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // This setting survives any crash of the process without waiting for the disk at each
        // commit.
        connection.pragma_update(None, "synchronous", "normal")?;
        connection.pragma_update(None, "foreign_keys", true)?;
        if version(&connection, schema)? < schema.migrations.len() {
            use_write_ahead_log(&connection)?;
            migrate(&mut connection, schema)?;
        }
        Ok(connection)
    };
    opening().with_context(|| format!("cannot open {}", path.display()))
}

/// Reads the file's version, and fails with [`TooNew`] if it is unknown. Each transaction must
/// check this, since another gateway can upgrade a file that this one has open.
pub fn version(connection: &Connection, schema: &Schema) -> Result<usize> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let (found, known) = (found as usize, schema.migrations.len());
    ensure!(found <= known, TooNew { found, known, setting: "server.data_dir" });
    Ok(found)
}

/// Lets readers and a writer work at once. SQLite's own wait for locks does not cover this switch.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match connection.pragma_update(None, "journal_mode", "wal") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return outcome,
        }
    }
}

fn migrate(connection: &mut Connection, schema: &Schema) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // The version is read again under the lock, because another gateway may have migrated first.
    for step in &schema.migrations[version(&transaction, schema)?..] {
        transaction.execute_batch(step.sqlite)?;
    }
    transaction.pragma_update(None, "user_version", schema.migrations.len() as u32)?;
    Ok(transaction.commit()?)
}

pub fn start_erasing(file: &Connection) -> Result<()> {
    file.pragma_update(None, "secure_delete", true)?;
    // A file without `auto_vacuum` is new, or may have deleted text in its free pages. One rebuild
    // clears them, and from then on the file shrinks as rows go. If another gateway keeps the file
    // busy, the next one to open it tries again.
    if file.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, u8>(0))? == 0 {
        file.pragma_update(None, "auto_vacuum", "full")?;
        _ = erase(file, true);
    }
    Ok(())
}

pub fn erase(file: &Connection, rebuild: bool) -> Result<()> {
    if rebuild {
        file.execute_batch("VACUUM")?;
    }
    Ok(file.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Migration;

    const FIRST: Migration =
        Migration::sqlite("CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')");
    const SECOND: Migration = Migration::sqlite("ALTER TABLE notes ADD stars DEFAULT 5");
    const BROKEN: Migration = Migration::sqlite("not SQL");

    fn open(path: &Path, migrations: &'static [Migration]) -> Result<Connection> {
        super::open(path, &Schema { name: "notes", migrations })
    }

    fn notes(connection: &Connection) -> (u32, String, u32) {
        let read = |row: &rusqlite::Row| row.try_into();
        connection.query_row("SELECT count(*), text, stars FROM notes", [], read).unwrap()
    }

    #[test]
    fn an_older_file_is_upgraded_whole_or_not_at_all_and_a_newer_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new folder/notes.sqlite");
        open(&path, &[FIRST]).unwrap();
        open(&path, &[FIRST, SECOND, BROKEN]).unwrap_err();
        assert_eq!(notes(&open(&path, &[FIRST, SECOND]).unwrap()), (1, "kept".into(), 5));
        assert!(open(&path, &[FIRST]).unwrap_err().is::<TooNew>());
    }

    #[test]
    fn gateways_that_start_together_migrate_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.sqlite");
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(notes(&open(&path, &[FIRST, SECOND]).unwrap()).0, 1));
            }
        });
    }
}
