//! The connections of a handle, and the life of a transaction on one.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::transaction::Transaction;
use super::{Access, Database, Location, postgres, sqlite, sqlite_file};

pub struct Pool {
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

/// The right to use one connection of a pool.
pub struct Lease {
    pool: Arc<Pool>,
    _permit: OwnedSemaphorePermit,
}

enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(postgres::Connection),
}

impl Pool {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { permits: Arc::new(Semaphore::new(size)), idle: Mutex::default() })
    }

    pub async fn lease(self: &Arc<Self>) -> Result<Lease> {
        Ok(Lease { pool: self.clone(), _permit: self.permits.clone().acquire_owned().await? })
    }
}

impl Lease {
    /// A connection is kept only if its transaction ended cleanly. Closing it rolls back any other.
    pub fn transact<T>(
        self,
        database: &Database,
        access: Access,
        work: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        // A kept connection may have died while it was idle, and then a new one takes its place.
        let kept = self.pool.idle.lock().pop();
        let connection = match kept.filter(|kept| kept.begin(database, access).is_ok()) {
            Some(kept) => kept,
            None => {
                let new = Connection::open(database)?;
                new.begin(database, access)?;
                new
            }
        };
        let transaction = connection.transaction();
        let outcome = work(&transaction);
        match &outcome {
            Ok(_) => transaction.commit()?,
            Err(_) if transaction.execute_batch("ROLLBACK").is_err() => return outcome,
            Err(_) => {}
        }
        self.pool.idle.lock().push(connection);
        outcome
    }

    pub fn is_connected(&self) -> bool {
        !self.pool.idle.lock().is_empty()
    }

    pub fn erase_deleted(self, rebuild: bool) -> Result<()> {
        match self.pool.idle.lock().last() {
            Some(Connection::Sqlite(file)) => sqlite_file::erase(file, rebuild),
            _ => Ok(()),
        }
    }
}

impl Connection {
    fn open(Database { location, schema, .. }: &Database) -> Result<Self> {
        Ok(match location {
            Location::Server(server) => Self::Postgres(postgres::Connection::open(server, schema)?),
            Location::File { path, is_erasing } => {
                let file = sqlite_file::open(path, schema)?;
                if *is_erasing {
                    sqlite_file::start_erasing(&file)?;
                }
                Self::Sqlite(file)
            }
        })
    }

    fn begin(&self, database: &Database, access: Access) -> Result<()> {
        match self {
            Self::Sqlite(file) => sqlite::begin(file, database.schema, access),
            Self::Postgres(connection) => connection.begin(access),
        }
    }

    fn transaction(&self) -> Transaction<'_> {
        match self {
            Self::Sqlite(file) => Transaction::on_file(file),
            Self::Postgres(connection) => Transaction::on_server(connection),
        }
    }
}
