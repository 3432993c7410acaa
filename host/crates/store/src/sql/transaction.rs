//! The statements of one transaction.

use anyhow::Result;

use super::value::{Row, Value};
use super::{postgres, sqlite};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

/// On PostgreSQL a failed statement spoils the transaction, so every error must be passed on.
pub struct Transaction<'a>(Link<'a>);

enum Link<'a> {
    Sqlite(&'a rusqlite::Connection),
    Postgres(&'a postgres::Connection),
}

impl<'a> Transaction<'a> {
    pub(crate) fn on_file(file: &'a rusqlite::Connection) -> Self {
        Self(Link::Sqlite(file))
    }

    pub(super) fn on_server(connection: &'a postgres::Connection) -> Self {
        Self(Link::Postgres(connection))
    }

    pub fn engine(&self) -> Engine {
        match self.0 {
            Link::Sqlite(_) => Engine::Sqlite,
            Link::Postgres(_) => Engine::Postgres,
        }
    }

    /// Returns how many rows the statement changed.
    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<u64> {
        match self.0 {
            Link::Sqlite(file) => sqlite::execute(file, sql, values),
            Link::Postgres(connection) => connection.execute(sql, values),
        }
    }

    pub fn query(&self, sql: &str, values: &[Value]) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.for_each(sql, values, |row| {
            rows.push(Row(std::mem::take(&mut row.0)));
            Ok(())
        })?;
        Ok(rows)
    }

    /// The first row of the result, if it has any.
    pub fn query_row(&self, sql: &str, values: &[Value]) -> Result<Option<Row>> {
        Ok(self.query(sql, values)?.into_iter().next())
    }

    /// Visits the rows of a result one at a time. `visit` must run no statement in this transaction.
    pub fn for_each(
        &self,
        sql: &str,
        values: &[Value],
        mut visit: impl FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        match self.0 {
            Link::Sqlite(file) => sqlite::for_each(file, sql, values, &mut visit),
            Link::Postgres(connection) => connection.for_each(sql, values, &mut visit),
        }
    }

    /// Runs `INSERT INTO {table} VALUES {rows} {on_conflict}` in few round trips, and returns how many
    /// rows changed. `table` may list columns. With `DO UPDATE`, no two rows may have the same key.
    pub fn insert<R: AsRef<[Value]>>(
        &self,
        table: &str,
        rows: &[R],
        on_conflict: &str,
    ) -> Result<u64> {
        let Some(width) = rows.first().map(|row| row.as_ref().len()) else { return Ok(0) };
        let statement = |count: usize| {
            let tuples = (0..count).map(|row| {
                let places = (1..=width).map(|column| format!("${}", row * width + column));
                format!("({})", Vec::from_iter(places).join(","))
            });
            format!("INSERT INTO {table} VALUES {} {on_conflict}", Vec::from_iter(tuples).join(","))
        };
        match self.0 {
            Link::Sqlite(file) => {
                let sql = statement(1);
                rows.iter().map(|row| sqlite::execute(file, &sql, row.as_ref())).sum()
            }
            Link::Postgres(connection) => (rows.chunks(postgres::MAX_VALUES / width.max(1)))
                .map(|rows| {
                    connection.execute(&statement(rows.len()), rows.iter().flat_map(R::as_ref))
                })
                .sum(),
        }
    }

    /// Waits for every other transaction on this schema that has called this, on any gateway. Work
    /// that reads and then writes needs it. SQLite has one writer at a time anyway.
    pub fn lock(&self) -> Result<()> {
        match self.0 {
            Link::Sqlite(_) => Ok(()),
            Link::Postgres(connection) => connection.lock(),
        }
    }

    /// Runs statements that have no parameters.
    pub fn execute_batch(&self, sql: &str) -> Result<()> {
        match self.0 {
            Link::Sqlite(file) => Ok(file.execute_batch(sql)?),
            Link::Postgres(connection) => connection.execute_batch(sql),
        }
    }

    pub(super) fn commit(&self) -> Result<()> {
        match self.0 {
            Link::Sqlite(_) => self.execute_batch("COMMIT"),
            // PostgreSQL takes the commit of a spoilt transaction for a rollback, and reports
            // success. Any other statement fails.
            Link::Postgres(_) => self.execute_batch("SELECT; COMMIT"),
        }
    }
}
