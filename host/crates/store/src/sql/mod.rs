//! One way to run SQL, on a SQLite file in `data_dir` or on the PostgreSQL of `[database]`.
//!
//! Statements number their parameters `$1`, `$2` on both engines. PostgreSQL learns the type of a
//! null from its first use, so write `team = $1 OR $1 IS NULL`, in that order.

mod pool;
mod postgres;
mod schema;
mod server;
mod sqlite;
pub(crate) mod sqlite_file;
mod tls;
mod transaction;
mod value;
mod wait;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentrouter_config::Config;
use anyhow::{Context, Result};
use tokio::task::spawn_blocking;

pub use self::schema::{Migration, Schema, TooNew};
pub use self::transaction::{Engine, Transaction};
pub use self::value::{FromValue, Row, Value};
pub use crate::values;

pub(crate) use self::value::without_nul;

use self::pool::Pool;
use self::server::Server;

/// A handle to the tables of one schema. It connects and migrates at its first use, and connects
/// again after a failure. Its clones share the connections.
#[derive(Clone)]
pub struct Database {
    location: Location,
    schema: &'static Schema,
    /// Readers have connections of their own, so that a long report holds up no write.
    readers: Arc<Pool>,
    writer: Arc<Pool>,
}

#[derive(Clone)]
enum Location {
    File { path: Arc<Path>, is_erasing: bool },
    Server(Arc<Server>),
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
}

impl Database {
    /// The schema in the config's PostgreSQL, or else in its file. This fails only on a bad URL.
    pub fn new(config: &Config, schema: &'static Schema) -> Result<Self> {
        let Some(url) = &config.database.url else {
            return Ok(Self::in_folder(&config.server.data_dir, schema));
        };
        let server = Server::parse(url.expose()).context("cannot use `database.url`")?;
        Ok(Self::at(Location::Server(Arc::new(server)), schema))
    }

    /// The schema in its SQLite file, whatever the config says.
    pub fn in_folder(data_dir: &Path, schema: &'static Schema) -> Self {
        Self::in_file(schema.file(data_dir), schema)
    }

    pub fn in_file(path: PathBuf, schema: &'static Schema) -> Self {
        Self::at(Location::File { path: path.into(), is_erasing: false }, schema)
    }

    fn at(location: Location, schema: &'static Schema) -> Self {
        Self { location, schema, readers: Pool::new(4), writer: Pool::new(1) }
    }

    /// Has SQLite overwrite deleted rows and shrink its file, for tables that hold users' text.
    pub fn erasing(mut self) -> Self {
        if let Location::File { is_erasing, .. } = &mut self.location {
            *is_erasing = true;
        }
        self
    }

    pub fn engine(&self) -> Engine {
        match self.location {
            Location::File { .. } => Engine::Sqlite,
            Location::Server(_) => Engine::Postgres,
        }
    }

    /// False for a SQLite file that has not been made yet. Any transaction would make it.
    pub fn exists(&self) -> bool {
        match &self.location {
            Location::File { path, .. } => path
                .try_exists()
                .unwrap_or_else(|it| it.kind() != std::io::ErrorKind::NotADirectory),
            Location::Server(_) => true,
        }
    }

    /// Runs `work` on a blocking thread, and commits unless it fails. After an error from PostgreSQL
    /// the commit may still have happened, so work that is tried again must be safe to repeat.
    pub async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Access::Write, work).await
    }

    /// As [`transact`](Self::transact), but returns the default value rather than make a file.
    pub async fn transact_if_any<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (database, lease) = (self.clone(), self.lease(Access::Write).await?);
        spawn_blocking(move || match lease.is_connected() || database.exists() {
            true => lease.transact(&database, Access::Write, work),
            false => Ok(T::default()),
        })
        .await?
    }

    /// Runs `work` on a blocking thread, where it sees the tables as they were at one moment.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Access::Read, work).await
    }

    /// As [`transact`](Self::transact), blocking this thread.
    pub fn blocking_transact<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        wait::block_on(self.lease(Access::Write))?.transact(self, Access::Write, work)
    }

    /// As [`read`](Self::read), blocking this thread.
    pub fn blocking_read<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        wait::block_on(self.lease(Access::Read))?.transact(self, Access::Read, work)
    }

    /// Removes the copies of deleted rows from the write-ahead log of an [erasing](Self::erasing)
    /// file. SQLite zeroes such rows in the file itself, but for stray copies on pages that they
    /// shared with other rows. With `rebuild`, which rewrites the whole file, those go too.
    pub async fn erase_deleted(&self, rebuild: bool) -> Result<()> {
        let lease = self.lease(Access::Write).await?;
        spawn_blocking(move || lease.erase_deleted(rebuild)).await?
    }

    async fn run<T: Send + 'static>(
        &self,
        access: Access,
        work: impl FnOnce(&Transaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (database, lease) = (self.clone(), self.lease(access).await?);
        spawn_blocking(move || lease.transact(&database, access, work)).await?
    }

    /// Waiting for a connection takes no thread.
    async fn lease(&self, access: Access) -> Result<pool::Lease> {
        let pool = if access == Access::Read { &self.readers } else { &self.writer };
        match self.engine() {
            Engine::Sqlite => pool.lease().await,
            Engine::Postgres => wait::within(postgres::STATEMENT_TIME, pool.lease()).await?,
        }
    }
}
