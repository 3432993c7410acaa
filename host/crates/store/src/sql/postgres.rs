//! Running statements on PostgreSQL. No setting, lock or prepared statement outlives its transaction,
//! so a pooler may give each transaction another connection.

use std::cell::Cell;
use std::error::Error;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::TryStreamExt;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::server::Server;
use super::value::{Row, Value, without_nul};
use super::wait::{RUNTIME, block_on, within};
use super::{Access, Schema, TooNew};

/// The most parameters to give one statement. The protocol allows four times as many.
pub const MAX_VALUES: usize = 8000;
pub const STATEMENT_TIME: Duration = Duration::from_secs(30);
/// A server that takes longer than this to begin a transaction is taken to be away.
const BEGIN_TIME: Duration = Duration::from_secs(5);
const MIGRATION_TIME: Duration = Duration::from_secs(3600);
/// The server gives up before the client does, and frees the locks of a gateway that hangs.
/// Compiling a query costs more than it saves on tables of this size.
const SETTINGS: &str = "SET LOCAL statement_timeout = '25s'; SET LOCAL jit = off;
    SET LOCAL idle_in_transaction_session_timeout = '20s'";

pub struct Connection {
    client: Client,
    schema: &'static Schema,
    socket: AbortHandle,
    /// A connection that has once not answered is not waited for again.
    is_silent: Cell<bool>,
    /// After a failover, only a new connection can lead from a standby to the primary.
    has_refused_write: Cell<bool>,
}

impl Connection {
    pub fn open(server: &Server, schema: &'static Schema) -> Result<Self> {
        let (config, tls) = (server.config.clone(), server.tls.connector()?);
        let limit = server.connect_time();
        let connecting = RUNTIME.spawn(async move { within(limit, config.connect(tls)).await });
        let (client, socket) =
            block_on(connecting)??.map_err(explain).context("cannot connect to PostgreSQL")?;
        let socket = RUNTIME.spawn(socket).abort_handle();
        let connection = Self {
            client,
            schema,
            socket,
            is_silent: Cell::new(false),
            has_refused_write: Cell::new(false),
        };
        let failure = || format!("cannot open `{}` in PostgreSQL", schema.name);
        connection.migrate().with_context(failure)?;
        Ok(connection)
    }

    /// Each transaction checks the version, since another gateway may upgrade the tables meanwhile.
    pub fn begin(&self, access: Access) -> Result<()> {
        ensure!(!self.has_refused_write.get(), "PostgreSQL is read-only");
        let mode = match access {
            Access::Read => "REPEATABLE READ READ ONLY",
            Access::Write => "READ COMMITTED",
        };
        let version = self.version(&format!("BEGIN ISOLATION LEVEL {mode}; {SETTINGS};"))?;
        ensure!(version == self.schema.migrations.len(), "PostgreSQL has lost its tables");
        Ok(())
    }

    fn migrate(&self) -> Result<()> {
        let Schema { name, migrations } = self.schema;
        let has_versions = "SELECT count(to_regclass('agentrouter_schemas'))";
        if self.number(has_versions)? > 0 && self.version("")? == migrations.len() {
            return Ok(());
        }
        // The version is read again under the lock, because another gateway may migrate first.
        let locking = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
            SET LOCAL idle_in_transaction_session_timeout = '20s';
            SELECT pg_advisory_xact_lock(hashtext('agentrouter'));
            CREATE TABLE IF NOT EXISTS agentrouter_schemas (
                name TEXT PRIMARY KEY, version BIGINT NOT NULL)";
        self.wait(STATEMENT_TIME, self.client.batch_execute(locking))?;
        for step in &migrations[self.version("")?..] {
            self.wait(MIGRATION_TIME, self.client.batch_execute(step.postgres))?;
        }
        self.execute_batch(&format!(
            "INSERT INTO agentrouter_schemas VALUES ('{name}', {})
             ON CONFLICT (name) DO UPDATE SET version = excluded.version; COMMIT",
            migrations.len()
        ))
    }

    /// Reads the schema's version, in the same round trip as the statements `before`.
    fn version(&self, before: &str) -> Result<usize> {
        let (name, known) = (self.schema.name, self.schema.migrations.len());
        let sql = format!("{before} SELECT version FROM agentrouter_schemas WHERE name = '{name}'");
        let found = self.number(&sql)?;
        ensure!(found <= known, TooNew { found, known, setting: "database.url" });
        Ok(found)
    }

    fn number(&self, sql: &str) -> Result<usize> {
        let messages = self.wait(BEGIN_TIME, self.client.simple_query(sql))?;
        let text = messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        Ok(text.unwrap_or("0").parse()?)
    }

    pub fn lock(&self) -> Result<()> {
        let name = self.schema.name;
        self.execute_batch(&format!("SELECT pg_advisory_xact_lock(hashtext('agentrouter.{name}'))"))
    }

    pub fn execute_batch(&self, sql: &str) -> Result<()> {
        self.wait(STATEMENT_TIME, self.client.batch_execute(sql))
    }

    pub fn execute<'a>(
        &self,
        sql: &str,
        values: impl IntoIterator<Item = &'a Value>,
    ) -> Result<u64> {
        self.run(sql, values, &mut |_| Ok(()))
    }

    pub fn for_each(
        &self,
        sql: &str,
        values: &[Value],
        visit: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<()> {
        self.run(sql, values, visit).map(drop)
    }

    fn run<'a>(
        &self,
        sql: &str,
        values: impl IntoIterator<Item = &'a Value>,
        visit: &mut dyn FnMut(&mut Row) -> Result<()>,
    ) -> Result<u64> {
        let parameters = values.into_iter().map(parameter);
        let mut rows =
            pin!(self.wait(STATEMENT_TIME, self.client.query_typed_raw(sql, parameters))?);
        while let Some(found) = self.wait(STATEMENT_TIME, rows.try_next())? {
            let values = (0..found.len()).map(|column| found.try_get(column));
            visit(&mut Row(values.collect::<Result<_, _>>()?))?;
        }
        Ok(rows.rows_affected().unwrap_or(0))
    }

    fn wait<T>(
        &self,
        limit: Duration,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        ensure!(!self.is_silent.get(), "PostgreSQL has stopped answering");
        let answer = block_on(within(limit, answer)).inspect_err(|_| self.is_silent.set(true))?;
        if answer.as_ref().is_err_and(|it| it.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION))
        {
            self.has_refused_write.set(true);
        }
        answer.map_err(explain)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Any other connection says goodbye to the server once its client is dropped.
        if self.is_silent.get() {
            self.socket.abort();
        }
    }
}

/// Leaves out the details of the server's errors, since they quote the rows.
fn explain(error: tokio_postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(refusal) => anyhow!("PostgreSQL says: {}", refusal.message()),
        None => error.into(),
    }
}

fn parameter(value: &Value) -> (Box<dyn ToSql + Sync + '_>, Type) {
    match value {
        Value::Null => (Box::new(None::<&str>), Type::UNKNOWN),
        Value::Integer(number) => (Box::new(number), Type::INT8),
        Value::Float(number) => (Box::new(number), Type::FLOAT8),
        Value::Text(text) => (Box::new(without_nul(text)), Type::TEXT),
        Value::Bytes(bytes) => (Box::new(bytes), Type::BYTEA),
    }
}

type Decoded = Result<Value, Box<dyn Error + Sync + Send>>;

impl FromSql<'_> for Value {
    fn from_sql(kind: &Type, raw: &[u8]) -> Decoded {
        Ok(match *kind {
            Type::BOOL => bool::from_sql(kind, raw)?.into(),
            Type::INT2 => Self::Integer(i16::from_sql(kind, raw)?.into()),
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            Type::INT8 => i64::from_sql(kind, raw)?.into(),
            Type::FLOAT4 => Self::Float(f32::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => f64::from_sql(kind, raw)?.into(),
            Type::NUMERIC => numeric(raw).ok_or("a number is not finite")?,
            Type::BYTEA => raw.into(),
            Type::VOID => Self::Null,
            _ if <&str as FromSql>::accepts(kind) => str::from_utf8(raw)?.into(),
            _ => return Err(format!("cannot read a value of type {kind}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Decoded {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

/// Reads the type that sums of integers have. Its digits are in base 10,000.
fn numeric(raw: &[u8]) -> Option<Value> {
    let words = Vec::from_iter(raw.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word)));
    let (&[_, weight, sign @ (0 | 0x4000), decimals], digits) = words.split_first_chunk()? else {
        return None;
    };
    let sign: i16 = if sign == 0 { 1 } else { -1 };
    let terms = digits.iter().zip(0..).map(|(digit, at)| (digit * sign, i32::from(weight) - at));
    let whole = terms.clone().try_fold(0i64, |sum, (digit, power)| {
        sum.checked_add(10_000i64.checked_pow(power.try_into().ok()?)?.checked_mul(digit.into())?)
    });
    Some(match whole.filter(|_| decimals == 0) {
        Some(whole) => Value::Integer(whole),
        None => {
            Value::Float(terms.map(|(digit, power)| f64::from(digit) * 1e4f64.powi(power)).sum())
        }
    })
}
