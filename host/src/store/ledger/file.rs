//! The ledger's format.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::civil::Date;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};

use super::{Line, Tallies, Tally};
use crate::config::Period;
use crate::money::Nanodollars;
use crate::store::sqlite::{self, Migrations};

const MIGRATIONS: &Migrations = &[
    "
    CREATE TABLE usage (
        day TEXT NOT NULL,
        key TEXT NOT NULL,
        model TEXT NOT NULL,
        is_estimate INTEGER NOT NULL,
        run TEXT NOT NULL,
        requests INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cached_input_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        nanodollars INTEGER NOT NULL,
        PRIMARY KEY (day, key, model, is_estimate, run)
    ) WITHOUT ROWID",
    "
    CREATE TABLE pending (run TEXT PRIMARY KEY, lines TEXT NOT NULL);
    CREATE VIEW all_usage AS
        SELECT * FROM usage UNION ALL
        SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, run, value ->> '$[4][0]',
            value ->> '$[4][1]', value ->> '$[4][2]', value ->> '$[4][3]', value ->> '$[4][4]'
        FROM pending, json_each(lines)",
];

/// What one run of a gateway has charged a key in one period.
pub struct Spending {
    pub key: String,
    pub run: String,
    pub period: Period,
    pub since: Date,
    pub cost: Nanodollars,
}

pub fn open(path: &Path) -> Result<Connection> {
    sqlite::open(path, MIGRATIONS)
}

fn begin(file: &mut Connection) -> Result<Transaction<'_>> {
    let transaction = file.transaction_with_behavior(TransactionBehavior::Immediate)?;
    sqlite::version(&transaction, MIGRATIONS)?;
    Ok(transaction)
}

/// Keeps a run's tallies as one list, in place of its last. With thousands of keys at work that
/// costs much less than a row for each.
pub fn list(file: &mut Connection, run: &str, tallies: &Tallies) -> Result<()> {
    let (mut days, mut lines) = (BTreeMap::new(), Vec::with_capacity(tallies.len() * 80));
    for (Line { day, key, model, is_estimate }, tally) in tallies {
        let day = days.entry(day).or_insert_with(|| day.to_string());
        lines.push(if lines.is_empty() { b'[' } else { b',' });
        serde_json::to_writer(
            &mut lines,
            &(day, key.as_str(), model.as_str(), is_estimate, tally),
        )?;
    }
    lines.push(b']');
    let transaction = begin(file)?;
    transaction.execute("REPLACE INTO pending VALUES (?1, ?2)", [run, str::from_utf8(&lines)?])?;
    Ok(transaction.commit()?)
}

/// Adds a run's tallies to its rows, and removes its list of them.
pub fn add(file: &mut Connection, run: &str, tallies: &Tallies) -> Result<()> {
    let transaction = begin(file)?;
    transaction.execute("DELETE FROM pending WHERE run = ?1", [run])?;
    let mut upsert = transaction.prepare(
        "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
         ON CONFLICT DO UPDATE SET
             requests = requests + ?6,
             input_tokens = input_tokens + ?7,
             cached_input_tokens = cached_input_tokens + ?8,
             output_tokens = output_tokens + ?9,
             nanodollars = nanodollars + ?10",
    )?;
    for (line, Tally([requests, input, cached, output, cost])) in tallies {
        let (day, key, model) = (line.day.to_string(), line.key.as_str(), line.model.as_str());
        let is_estimate = line.is_estimate;
        upsert.execute(params![
            day,
            key,
            model,
            is_estimate,
            run,
            requests,
            input,
            cached,
            output,
            cost
        ])?;
    }
    drop(upsert);
    Ok(transaction.commit()?)
}

pub fn spending(file: &Connection, except_run: &str, today: Date) -> Result<Vec<Spending>> {
    let mut query = file.prepare(
        "SELECT key, run, total(nanodollars) FROM all_usage
         WHERE day >= ?1 AND day < ?2 AND run != ?3 AND key != '' AND nanodollars > 0
         GROUP BY key, run",
    )?;
    let mut all = Vec::new();
    for period in Period::ALL {
        let (since, until) = (period.start(today), period.next_start(today));
        let mut rows = query.query(params![since.to_string(), until.to_string(), except_run])?;
        while let Some(row) = rows.next()? {
            let (key, run, cost): (_, _, f64) = row.try_into()?;
            all.push(Spending { key, run, period, since, cost: cost as Nanodollars });
        }
    }
    Ok(all)
}
