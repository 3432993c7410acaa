//! The people who have signed in, and their sessions, in the database that all gateways share.
//! Times are in Unix milliseconds.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;

use super::claims::Person;
use super::now;
use crate::store::Digest;
use crate::store::sql::{Migration, Row, Schema, Transaction, values};

/// Signing in once more ends the oldest session.
const MAX_SESSIONS: u32 = 20;
const COLUMNS: &str = "id, name, member_of, refresh_token, is_in_doubt, removed_at, \
    confirmed_at, narrowed_at, check_at";

macro_rules! tables {
    ($bytes:literal) => {
        concat!(
            "CREATE TABLE people (
                id TEXT PRIMARY KEY, name TEXT NOT NULL, member_of TEXT NOT NULL,
                is_in_doubt BIGINT NOT NULL, removed_at BIGINT NOT NULL,
                confirmed_at BIGINT NOT NULL, narrowed_at BIGINT NOT NULL,
                check_at BIGINT NOT NULL, refresh_token ",
            $bytes,
            ");
            CREATE TABLE people_sessions (
                person TEXT NOT NULL, expires_at BIGINT NOT NULL, hash ",
            $bytes,
            " PRIMARY KEY);
            CREATE INDEX people_by_narrowing ON people (narrowed_at);
            CREATE INDEX people_by_check ON people (check_at);
            CREATE INDEX people_sessions_by_person ON people_sessions (person);"
        )
    };
}

pub static SCHEMA: Schema = Schema {
    name: "people",
    migrations: &[Migration { sqlite: tables!("BLOB"), postgres: tables!("BYTEA") }],
};

#[derive(Clone)]
pub struct Record {
    pub person: Person,
    /// It is encrypted.
    pub refresh_token: Option<Vec<u8>>,
    /// The refresh token may have been used up by a call whose reply was lost, or have expired
    /// unused. A refusal of it then says nothing of the person.
    pub is_in_doubt: bool,
    /// When the issuer last refused the person or an admin removed them, or else 0.
    pub removed_at: i64,
    /// When the issuer last accepted the person.
    pub confirmed_at: i64,
    /// When the person was last removed or lost a group, or else 0.
    pub narrowed_at: i64,
    pub check_at: i64,
}

impl Record {
    /// The person's record, or a new one. No other transaction changes it until this one ends.
    pub fn to_change(tx: &Transaction, person: &Person) -> Result<Self> {
        Ok(Self::locked(tx, &person.id)?.unwrap_or_else(|| Self {
            person: person.clone(),
            refresh_token: None,
            is_in_doubt: false,
            removed_at: 0,
            confirmed_at: 0,
            narrowed_at: 0,
            check_at: i64::MAX,
        }))
    }

    /// Adds those who have no record, as if they had just been confirmed.
    pub fn add_unknown(tx: &Transaction, people: Vec<Person>) -> Result<()> {
        let known = tx.query("SELECT id FROM people", &[])?;
        let known: HashSet<Arc<str>> = known.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
        for person in people.into_iter().filter(|person| !known.contains(&person.id)) {
            let mut record = Self::to_change(tx, &person)?;
            if record.confirmed_at == 0 {
                record.confirm(person, 0);
                record.save(tx)?;
            }
        }
        Ok(())
    }

    pub fn locked(tx: &Transaction, id: &str) -> Result<Option<Self>> {
        tx.lock()?;
        Self::find(tx, id)
    }

    pub fn find(tx: &Transaction, id: &str) -> Result<Option<Self>> {
        let sql = format!("SELECT {COLUMNS} FROM people WHERE id = $1");
        tx.query_row(&sql, &values![id])?.as_ref().map(Self::read).transpose()
    }

    pub fn of_session(tx: &Transaction, hash: &Digest) -> Result<Option<Self>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM people JOIN people_sessions ON person = id
             WHERE hash = $1 AND expires_at > $2"
        );
        tx.query_row(&sql, &values![hash, now()])?.as_ref().map(Self::read).transpose()
    }

    /// Everyone, if `time` is 0.
    pub fn narrowed_since(tx: &Transaction, time: i64) -> Result<Vec<Self>> {
        let sql = format!("SELECT {COLUMNS} FROM people WHERE narrowed_at >= $1");
        tx.query(&sql, &values![time])?.iter().map(Self::read).collect()
    }

    /// The ids of the people whose checks are most overdue.
    pub fn due(tx: &Transaction, most: u32) -> Result<Vec<String>> {
        let sql = "SELECT id FROM people WHERE check_at <= $1 ORDER BY check_at LIMIT $2";
        tx.query(sql, &values![now(), most])?.iter().map(|row| row.get(0)).collect()
    }

    fn read(row: &Row) -> Result<Self> {
        let groups = serde_json::from_str(&row.get::<String>(2)?)?;
        Ok(Self {
            person: Person { id: row.get(0)?, name: row.get(1)?, groups },
            refresh_token: row.get(3)?,
            is_in_doubt: row.get(4)?,
            removed_at: row.get(5)?,
            confirmed_at: row.get(6)?,
            narrowed_at: row.get(7)?,
            check_at: row.get(8)?,
        })
    }

    pub fn save(&self, tx: &Transaction) -> Result<()> {
        let row = values![
            &self.person.id,
            &self.person.name,
            serde_json::to_string(&self.person.groups)?,
            self.refresh_token.clone(),
            self.is_in_doubt,
            self.removed_at,
            self.confirmed_at,
            self.narrowed_at,
            self.check_at,
        ];
        let changes = COLUMNS.split(", ").skip(1).map(|name| format!("{name} = excluded.{name}"));
        let or_update =
            format!("ON CONFLICT (id) DO UPDATE SET {}", Vec::from_iter(changes).join(", "));
        tx.insert(&format!("people ({COLUMNS})"), &[row], &or_update).map(drop)
    }

    /// Notes what the issuer has just said, and when to ask again. The next check takes away the
    /// keys of any team that the person has left, so such a loss makes it due at once.
    pub fn confirm(&mut self, person: Person, recheck_ms: u64) {
        // Gateways' clocks may differ, and the order of these two times decides `is_removed`.
        self.confirmed_at = now().max(self.removed_at + 1);
        self.check_at = self.check_at.min(self.confirmed_at + recheck_ms as i64);
        if self.person.groups.iter().any(|group| !person.groups.contains(group)) {
            (self.narrowed_at, self.check_at) = (self.confirmed_at, self.confirmed_at);
        }
        self.person = person;
    }

    pub fn is_removed(&self) -> bool {
        self.removed_at > 0 && self.removed_at >= self.confirmed_at
    }

    pub fn remove(&mut self, tx: &Transaction) -> Result<()> {
        (self.removed_at, self.refresh_token) = (now().max(self.confirmed_at), None);
        (self.narrowed_at, self.check_at) = (self.removed_at, now());
        self.end_sessions(tx)
    }

    pub fn begin_session(&self, tx: &Transaction, hash: &Digest, lifetime_ms: u64) -> Result<()> {
        let id = &self.person.id;
        tx.execute(
            "DELETE FROM people_sessions WHERE person = $1 AND hash NOT IN (
                SELECT hash FROM people_sessions WHERE person = $1 ORDER BY expires_at DESC LIMIT $2
            )",
            &values![id, MAX_SESSIONS - 1],
        )?;
        let row = values![hash, id, now() + lifetime_ms as i64];
        tx.insert("people_sessions (hash, person, expires_at)", &[row], "").map(drop)
    }

    /// Forgets the person's expired sessions, and says whether any is left.
    pub fn has_sessions(&self, tx: &Transaction) -> Result<bool> {
        let id = &self.person.id;
        let expired = "DELETE FROM people_sessions WHERE person = $1 AND expires_at <= $2";
        tx.execute(expired, &values![id, now()])?;
        let any = "SELECT person FROM people_sessions WHERE person = $1 LIMIT 1";
        Ok(tx.query_row(any, &values![id])?.is_some())
    }

    pub fn end_sessions(&self, tx: &Transaction) -> Result<()> {
        tx.execute("DELETE FROM people_sessions WHERE person = $1", &values![&self.person.id])
            .map(drop)
    }
}

/// Adds the people whom `to` lacks, without their sessions, and returns how many they are.
pub fn copy_people(from: &Transaction, to: &Transaction) -> Result<u64> {
    to.lock()?;
    let people = from.query(&format!("SELECT {COLUMNS} FROM people"), &[])?;
    let rows = Vec::from_iter(people.into_iter().map(|person| person.0));
    to.insert(&format!("people ({COLUMNS})"), &rows, "ON CONFLICT DO NOTHING")
}

pub fn end_session(tx: &Transaction, hash: &Digest) -> Result<()> {
    tx.execute("DELETE FROM people_sessions WHERE hash = $1", &values![hash]).map(drop)
}
