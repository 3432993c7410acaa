//! Sending a ledger's file to PostgreSQL.
//!
//! A row is one run's running total, and the copy with more requests wins. Rows can therefore be
//! sent by anyone, in any order and any number of times. PostgreSQL itself says what it lacks, so
//! nothing has to be remembered across a crash, a lost acknowledgement or a restored backup.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

use agentrouter_config::Period;
use anyhow::Result;
use sha2::{Digest as _, Sha256};

use super::report::sum;
use super::tally::{COUNTS, Tally};
use super::{file, spending};
use crate::period::earliest_today;
use crate::sql::{Database, Transaction, Value, values};

/// How often the parts of earlier months are compared too.
const REVIEW_INTERVAL: Duration = Duration::from_secs(60);
const NAMES: &str = "key, key_id, team, owner, model, is_estimate, is_unpriced";

/// A day and a run.
type Part = (String, String);
/// The digest of a row's names.
type LineId = [u8; 16];

#[derive(Default)]
pub struct Sender {
    /// When PostgreSQL last had all of the file. A failure clears it.
    pub reviewed_at: Option<Instant>,
    /// The requests of the parts that were sent last, in all and by line. They spare a busy run from
    /// sending its unchanged rows again.
    sent: BTreeMap<Part, (i64, HashMap<LineId, i64>)>,
}

/// What one round of sending found.
#[derive(Default)]
pub struct Round {
    /// How many requests PostgreSQL did not have.
    pub new_requests: u64,
    /// The time ran out before every part was sent.
    pub has_more: bool,
    /// How many requests PostgreSQL has of other runs in the current periods.
    pub others_requests: i64,
}

impl Sender {
    /// Sends the parts that PostgreSQL lacks, the newest first, and begins none after `deadline`.
    pub fn send(
        &mut self,
        (ledger, run): (&Path, &str),
        database: &Database,
        deadline: Option<Instant>,
    ) -> Result<Round> {
        let reviewed_at = self.reviewed_at.take().filter(|at| at.elapsed() < REVIEW_INTERVAL);
        let recent = Period::Month.start(earliest_today().yesterday()?).to_string();
        let since = if reviewed_at.is_some() { &recent } else { "" };
        let theirs = database.blocking_read(|tables| parts(tables, since))?;
        let ours = file::read(ledger, |tables| parts(tables, since))?;
        let others = theirs.iter().filter(|((day, other), _)| *day >= recent && other != run);
        let mut round = Round { others_requests: others.map(|it| it.1).sum(), ..Round::default() };
        for (part, _) in ours.iter().rev().filter(|(part, ours)| theirs.get(*part) < Some(*ours)) {
            round.new_requests += self.send_part(ledger, database, part)?;
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Ok(Round { has_more: true, ..round });
            }
        }
        if reviewed_at.is_none() {
            send_inherited_spending(ledger, database)?;
        }
        self.reviewed_at = reviewed_at.or_else(|| Some(Instant::now()));
        Ok(round)
    }

    fn send_part(&mut self, ledger: &Path, database: &Database, part: &Part) -> Result<u64> {
        let (requests, lines) = file::read(ledger, |tables| read_part(tables, part))?;
        let (day, run) = part;
        let counts = lines.iter().map(|(id, (_, tally))| (*id, tally.0[0])).collect();
        let known = database.blocking_transact(|tables| {
            // This locks the part, so that two senders of one file take turns.
            let locking = "INSERT INTO usage_parts (day, run, requests) VALUES ($1, $2, 0)
                ON CONFLICT (day, run) DO UPDATE SET requests = usage_parts.requests
                RETURNING requests";
            let known = tables.query_row(locking, &values![day, run])?;
            let known: i64 = known.map_or(Ok(0), |row| row.get(0))?;
            let sent = self.sent.get(part).filter(|(sent, _)| *sent <= known);
            let changed = lines.into_iter().filter(|(id, (_, tally))| {
                sent.is_none_or(|(_, lines)| lines.get(id) != Some(&tally.0[0]))
            });
            let rows = changed.map(|(id, (names, tally))| {
                let sums = tally.0.map(Value::from);
                Vec::from_iter(values![day, run, &id[..]].into_iter().chain(names).chain(sums))
            });
            let updates = COUNTS.map(|count| format!("{count} = excluded.{count}")).join(", ");
            tables.insert(
                &format!("usage (day, run, line, {NAMES}, {})", COUNTS.join(", ")),
                &Vec::from_iter(rows),
                &format!(
                    "ON CONFLICT (day, run, line) DO UPDATE SET {updates}
                     WHERE excluded.requests > usage.requests"
                ),
            )?;
            let noting = "UPDATE usage_parts SET requests = $3 WHERE day = $1 AND run = $2";
            tables.execute(noting, &values![day, run, requests.max(known)])?;
            Ok(known)
        })?;
        self.sent.insert(part.clone(), (requests, counts));
        if self.sent.len() > 4 {
            self.sent.pop_first();
        }
        Ok((requests - known).max(0) as u64)
    }
}

fn parts(tables: &Transaction, since: &str) -> Result<BTreeMap<Part, i64>> {
    let sql = "SELECT day, run, requests FROM usage_parts WHERE day >= $1";
    let rows = tables.query(sql, &values![since])?;
    rows.iter().map(|row| Ok(((row.get(0)?, row.get(1)?), row.get(2)?))).collect()
}

type Lines = HashMap<LineId, (Vec<Value>, Tally)>;

/// A line may be partly in the table of rows and partly in the run's list, so it is added up.
fn read_part(tables: &Transaction, (day, run): &Part) -> Result<(i64, Lines)> {
    let (part, mut lines) = (values![day, run], Lines::new());
    let counts = COUNTS.join(", ");
    let sql = format!("SELECT {counts}, {NAMES} FROM all_usage WHERE day = $1 AND run = $2");
    tables.for_each(&sql, &part, |row| {
        let names = row.0.split_off(COUNTS.len());
        let tally = Tally(std::array::from_fn(|column| sum(&row.0[column])));
        lines.entry(line_id(&names)).or_insert_with(|| (names, Tally::default())).1.add(&tally);
        Ok(())
    })?;
    let sql = "SELECT requests FROM usage_parts WHERE day = $1 AND run = $2";
    Ok((tables.query_row(sql, &part)?.map_or(Ok(0), |row| row.get(0))?, lines))
}

/// Sends what keys have inherited, which a gateway that never knew their old names cannot work out.
fn send_inherited_spending(ledger: &Path, database: &Database) -> Result<()> {
    let carried = file::read(ledger, |tables| spending::carried(tables, earliest_today()))?;
    let rows = carried.iter().filter(|it| spending::is_inherited(it)).map(|it| {
        let (key, id) = spending::payer_columns(&it.payer);
        let names = values![it.period.as_str(), it.since.to_string(), key, id, &it.source];
        [&names[..], &values![it.cost, &line_id(&names)[..]]].concat()
    });
    let rows = Vec::from_iter(rows);
    if rows.is_empty() {
        return Ok(());
    }
    database.blocking_transact(|tables| {
        tables.lock()?;
        let keep_highest =
            "ON CONFLICT (since, line) DO UPDATE SET nanodollars = excluded.nanodollars
            WHERE excluded.nanodollars > carried_spending.nanodollars";
        tables.insert("carried_spending", &rows, keep_highest).map(drop)
    })
}

/// This is stored, so it must never change.
fn line_id(names: &[Value]) -> LineId {
    let mut digest = Sha256::new();
    for name in names {
        match name {
            Value::Text(text) => {
                digest.update((text.len() as u64).to_be_bytes());
                digest.update(text);
            }
            flag => digest.update(sum(flag).to_be_bytes()),
        }
    }
    let digest = digest.finalize();
    std::array::from_fn(|index| digest[index])
}
