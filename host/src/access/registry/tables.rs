//! The tables of run-time keys and teams, of the audit trail, and of the alerts that were sent.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Registry;
use super::actor::Actor;
use super::listing::without_secrets;
use crate::access::stored::{Kind, Record, Stored};
use crate::access::tokens::random_hex;
use crate::store::sql::{Migration, Row, Schema, Transaction, values};

/// A removed entry keeps its row, so that copying older tables in cannot bring it back.
pub static SCHEMA: Schema = Schema {
    name: "access",
    migrations: &[Migration::both(
        "
        CREATE TABLE access_entries (
            id TEXT PRIMARY KEY,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            settings TEXT NOT NULL,
            key_sha256 TEXT,
            owner TEXT,
            owner_name TEXT,
            created_ms BIGINT NOT NULL,
            removed_ms BIGINT
        );
        CREATE UNIQUE INDEX access_names ON access_entries (kind, name) WHERE removed_ms IS NULL;
        CREATE TABLE access_version (version TEXT NOT NULL, had_keys BIGINT NOT NULL);
        INSERT INTO access_version VALUES ('', 0);
        CREATE TABLE access_audit (
            number BIGINT PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            time_ms BIGINT NOT NULL,
            actor TEXT NOT NULL,
            actor_id TEXT,
            action TEXT NOT NULL,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            settings TEXT NOT NULL
        );
        CREATE INDEX access_audit_by_name ON access_audit (name, number);
        CREATE INDEX access_audit_by_actor ON access_audit (actor_id, time_ms);
        CREATE TABLE access_alerts (
            id TEXT PRIMARY KEY,
            is_sent BIGINT NOT NULL,
            held_until_ms BIGINT NOT NULL
        )",
    )],
};

pub const ENTRY_COLUMNS: &str =
    "id, kind, name, settings, key_sha256, owner, owner_name, created_ms";
pub const AUDIT_COLUMNS: &str = "id, time_ms, actor, actor_id, action, kind, name, settings";
const DAY_MS: i64 = 24 * 3600 * 1000;
/// An alert is remembered for longer than the longest period.
pub const ALERT_MEMORY: Duration = Duration::from_secs(40 * 24 * 3600);
const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// A change under way. It writes to the tables and to its own copy of their state.
pub struct Draft<'a> {
    tx: &'a Transaction<'a>,
    actor: &'a Actor,
    pub stored: Stored,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    name: Option<String>,
    /// Only entries with a lower `number`.
    before: Option<u64>,
    limit: Option<u32>,
}

/// Whether a gateway may send an alert.
#[derive(PartialEq)]
pub enum AlertTurn {
    Ours,
    /// Another gateway is sending it.
    Taken,
    Sent,
}

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn read_if_changed(tx: &Transaction, known: &Stored) -> Result<Option<Stored>> {
    let Some(state) = tx.query_row("SELECT version, had_keys FROM access_version", &[])? else {
        anyhow::bail!("the table `access_version` has lost its row");
    };
    let version = Some(state.get(0)?);
    if version == known.version {
        return Ok(None);
    }
    let sql = format!("SELECT {ENTRY_COLUMNS} FROM access_entries WHERE removed_ms IS NULL");
    let records = tx.query(&sql, &[])?.iter().map(record_of).collect::<Result<_>>()?;
    Ok(Some(Stored::of(version, state.get(1)?, records)))
}

fn record_of(row: &Row) -> Result<Record> {
    Ok(Record {
        id: row.get(0)?,
        kind: serde_json::from_value(row.get::<String>(1)?.into())?,
        name: row.get(2)?,
        // One damaged entry is refused, and leaves the others working.
        settings: serde_json::from_str(&row.get::<String>(3)?).unwrap_or_default(),
        key_sha256: row.get(4)?,
        owner: row.get(5)?,
        owner_name: row.get(6)?,
        created_ms: row.get(7)?,
    })
}

impl<'a> Draft<'a> {
    pub fn begin(tx: &'a Transaction<'a>, known: &Stored, actor: &'a Actor) -> Result<Self> {
        tx.lock()?;
        Ok(Self { tx, actor, stored: read_if_changed(tx, known)?.unwrap_or_else(|| known.clone()) })
    }

    /// Stores a new record, or a new form of an existing one.
    pub fn put(&mut self, action: &str, record: Record) -> Result<()> {
        let Record { id, kind, name, settings, key_sha256, owner, owner_name, created_ms } =
            &record;
        let row = values![
            id,
            kind.as_str(),
            name,
            settings.to_string(),
            key_sha256.as_ref(),
            owner.as_ref(),
            owner_name.as_ref(),
            *created_ms
        ];
        let on_conflict = "ON CONFLICT (id) DO UPDATE \
            SET settings = excluded.settings, key_sha256 = excluded.key_sha256";
        self.tx.insert(&format!("access_entries ({ENTRY_COLUMNS})"), &[row], on_conflict)?;
        self.stored.had_keys |= *kind == Kind::Key;
        self.audit(action, &record)?;
        self.stored.entries_mut(record.kind).insert(record.name.clone(), Arc::new(record));
        Ok(())
    }

    pub fn remove(&mut self, record: &Record) -> Result<()> {
        self.tx.execute(
            "UPDATE access_entries SET removed_ms = $1, settings = '{}', key_sha256 = NULL
             WHERE id = $2",
            &values![now_ms(), &record.id],
        )?;
        self.stored.entries_mut(record.kind).remove(&record.name);
        self.audit(if record.kind == Kind::Key { "revoke" } else { "remove" }, record)
    }

    /// How many changes a person has made in the last 24 hours.
    pub fn recent_changes(&self, person: &str) -> Result<usize> {
        let sql = "SELECT count(*) FROM access_audit WHERE actor_id = $1 AND time_ms > $2";
        let row = self.tx.query_row(sql, &values![person, now_ms() - DAY_MS])?;
        row.map_or(Ok(0), |row| row.get(0))
    }

    /// Adds to the audit trail, and gives the tables the new version by which gateways see a change.
    fn audit(&mut self, action: &str, record: &Record) -> Result<()> {
        let (version, actor) = (random_hex::<16>()?, self.actor);
        let entry = values![
            &version,
            now_ms(),
            actor.name(),
            actor.person(),
            action,
            record.kind.as_str(),
            &record.name,
            without_secrets(record.settings.clone()).to_string()
        ];
        append_to_audit(self.tx, &entry)?;
        let sql = "UPDATE access_version SET version = $1, had_keys = $2";
        self.tx.execute(sql, &values![&version, self.stored.had_keys])?;
        self.stored.version = Some(version);
        Ok(())
    }
}

pub fn append_to_audit(tx: &Transaction, entry: &[crate::store::sql::Value]) -> Result<u64> {
    let sql = format!(
        "INSERT INTO access_audit (number, {AUDIT_COLUMNS})
         VALUES ((SELECT coalesce(max(number), 0) + 1 FROM access_audit),
             $1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT DO NOTHING"
    );
    tx.execute(&sql, entry)
}

impl Registry {
    /// A page of the audit trail, newest first.
    pub async fn audit_trail(&self, query: AuditQuery) -> Result<Vec<Value>> {
        if !self.database.exists() {
            return Ok(Vec::new());
        }
        let AuditQuery { name, before, limit } = query;
        let limit = limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE);
        let by_name = if name.is_some() { "AND name = $3" } else { "" };
        let sql = format!(
            "SELECT number, {AUDIT_COLUMNS} FROM access_audit WHERE number < $1 {by_name}
             ORDER BY number DESC LIMIT $2"
        );
        let mut given = Vec::from(values![before.unwrap_or(u64::MAX), limit]);
        given.extend(name.map(Into::into));
        let rows = self.database.read(move |tx| tx.query(&sql, &given)).await?;
        let describe = |row: &Row| {
            Ok(json!({
                "number": row.get::<i64>(0)?,
                "time": row.get::<i64>(2)?,
                "actor": row.get::<String>(3)?,
                "actor_id": row.get::<Option<String>>(4)?,
                "action": row.get::<String>(5)?,
                "kind": row.get::<String>(6)?,
                "name": row.get::<String>(7)?,
                "settings": serde_json::from_str::<Value>(&row.get::<String>(8)?)?,
            }))
        };
        rows.iter().map(describe).collect()
    }

    /// Keeps other gateways from sending an alert for the time of `lease`, if none has or is.
    pub async fn claim_alert(&self, id: &str, lease: Duration) -> Result<AlertTurn> {
        self.check_not_lost()?;
        let (id, now) = (id.to_owned(), now_ms());
        let claim = move |tx: &Transaction| {
            tx.lock()?;
            let forgotten = values![now - ALERT_MEMORY.as_millis() as i64];
            tx.execute("DELETE FROM access_alerts WHERE held_until_ms < $1", &forgotten)?;
            let sql = "SELECT is_sent, held_until_ms FROM access_alerts WHERE id = $1";
            match tx.query_row(sql, &values![&id])? {
                Some(row) if row.get::<bool>(0)? => return Ok(AlertTurn::Sent),
                Some(row) if row.get::<i64>(1)? > now => return Ok(AlertTurn::Taken),
                _ => {}
            }
            write_alert(tx, &id, false, now + lease.as_millis() as i64).map(|()| AlertTurn::Ours)
        };
        self.database.transact(claim).await
    }

    /// Ends a claim. An alert that was not sent may be claimed again at once.
    pub async fn settle_alert(&self, id: &str, is_sent: bool) -> Result<()> {
        self.check_not_lost()?;
        let id = id.to_owned();
        self.database.transact(move |tx| write_alert(tx, &id, is_sent, now_ms())).await
    }
}

fn write_alert(tx: &Transaction, id: &str, is_sent: bool, held_until_ms: i64) -> Result<()> {
    let on_conflict = "ON CONFLICT (id) DO UPDATE \
        SET is_sent = excluded.is_sent, held_until_ms = excluded.held_until_ms \
        WHERE access_alerts.is_sent = 0";
    tx.insert("access_alerts", &[values![id, is_sent, held_until_ms]], on_conflict).map(drop)
}
