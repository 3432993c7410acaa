//! Opening the ledger's file, and the statements that write it.

use std::fmt::Display;
use std::path::Path;
use std::time::{Duration, Instant};

use agentrouter_config::Period;
use anyhow::{Result, ensure};
use jiff::civil::Date;
use rusqlite::{Connection, ToSql, Transaction, TransactionBehavior, params_from_iter};

use super::schema::SCHEMA;
use super::spending::payer_columns;
use super::tally::{Line, Tallies, Tally};
use crate::limits::Payer;
use crate::money::Nanodollars;
use crate::sql::{self, sqlite_file, without_nul};

/// SQLite takes a file of under two bytes for a new one, which would forget a truncated ledger.
pub fn open(path: &Path) -> Result<Connection> {
    let is_empty = || path.metadata().is_ok_and(|file| file.is_file() && file.len() <= 1);
    // A file that another gateway is creating is empty for a moment.
    let deadline = Instant::now() + Duration::from_secs(1);
    while is_empty() {
        ensure!(Instant::now() < deadline, "{} is empty; restore it, or remove it", path.display());
        std::thread::sleep(Duration::from_millis(10));
    }
    sqlite_file::open(path, &SCHEMA).inspect_err(|_| {
        if is_empty() {
            _ = std::fs::remove_file(path);
        }
    })
}

pub fn open_existing(path: &Path) -> Result<Option<Connection>> {
    path.try_exists()?.then(|| open(path)).transpose()
}

/// Runs `work` on the file as it is at one moment, or returns the default value if there is none.
pub fn read<T: Default>(
    path: &Path,
    work: impl FnOnce(&sql::Transaction) -> Result<T>,
) -> Result<T> {
    let Some(mut file) = open_existing(path)? else { return Ok(T::default()) };
    let transaction = file.transaction()?;
    work(&sql::Transaction::on_file(&transaction))
}

pub fn begin(file: &mut Connection) -> Result<Transaction<'_>> {
    let transaction = file.transaction_with_behavior(TransactionBehavior::Immediate)?;
    sqlite_file::version(&transaction, &SCHEMA)?;
    Ok(transaction)
}

pub fn check_writable(file: &mut Connection) -> Result<()> {
    let transaction = begin(file)?;
    transaction.pragma_update(None, "user_version", SCHEMA.migrations.len() as u32)?;
    Ok(transaction.commit()?)
}

/// A line of a JSON list: its day, key, model, whether it is an estimate, its counts, whether it is
/// unpriced, the key's id, its team and its owner. Lists of version 3 lack the last two.
#[derive(PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Listed(
    pub String,
    String,
    String,
    bool,
    pub [i64; 10],
    bool,
    String,
    #[serde(default)] String,
    #[serde(default)] String,
);

/// Writes a list of [`Listed`] lines. This is on the path of each call, so it allocates nothing.
pub fn write_list<'a>(
    out: &mut Vec<u8>,
    lines: impl Iterator<Item = (&'a Line, Tally)>,
) -> Result<()> {
    out.push(b'[');
    for (position, (line, tally)) in lines.enumerate() {
        out.extend((position > 0).then_some(b','));
        let (key, id) = match &line.key {
            Some((name, id)) => (*name, id as &dyn Display),
            None => ("", &"" as &dyn Display),
        };
        let [key, team, owner, model] = [key, line.team, line.owner, line.model].map(without_nul);
        let Line { day, is_estimate, is_unpriced, .. } = line;
        let (day, id) = (format_args!("{day}"), format_args!("{id}"));
        let values = (day, key, model, is_estimate, tally, is_unpriced, id, team, owner);
        serde_json::to_writer(&mut *out, &values)?;
    }
    out.push(b']');
    Ok(())
}

/// Stores a run's tallies in `table` as one JSON list, which replaces its previous one. With
/// thousands of active keys that costs much less than a row for each.
pub fn replace_list(file: &Transaction, table: &str, run: &str, tallies: &Tallies) -> Result<()> {
    let mut lines = Vec::with_capacity(tallies.len() * 100);
    write_list(&mut lines, tallies.iter().map(|(line, tally)| (line, *tally)))?;
    match tallies.is_empty() {
        true => file.execute(&format!("DELETE FROM {table} WHERE run = ?1"), [run])?,
        false => file.execute(
            &format!("REPLACE INTO {table} VALUES (?1, ?2)"),
            [run, str::from_utf8(&lines)?],
        )?,
    };
    Ok(())
}

pub fn add_rows(file: &Transaction, run: &str, tallies: &Tallies) -> Result<()> {
    tallies.iter().try_for_each(|(line, Tally(sums))| {
        let (key, id) = line.key.map(|(name, id)| (name, id.to_string())).unwrap_or_default();
        let [key, team, owner, model] =
            [key, line.team, line.owner, line.model].map(|name| without_nul(name).into_owned());
        let (day, Line { is_estimate, is_unpriced, .. }) = (line.day.to_string(), *line);
        let names = Listed(day, key, model, is_estimate, [0; 10], is_unpriced, id, team, owner);
        add_row(file, run, &names, sums)
    })
}

pub fn add_row(file: &Transaction, run: &str, names: &Listed, sums: &[i64; 10]) -> Result<()> {
    let mut upsert = file.prepare_cached(
        "INSERT INTO usage
         VALUES (?11, ?12, ?13, ?14, ?15, ?1, ?2, ?3, ?4, ?5, ?16, ?17, ?6, ?7, ?8, ?9, ?10,
             ?18, ?19)
         ON CONFLICT DO UPDATE SET
             requests = requests + ?1,
             input_tokens = input_tokens + ?2,
             cached_input_tokens = cached_input_tokens + ?3,
             output_tokens = output_tokens + ?4,
             nanodollars = nanodollars + ?5,
             cache_write_tokens = cache_write_tokens + ?6,
             saved_nanodollars = saved_nanodollars + ?7,
             missed_nanodollars = missed_nanodollars + ?8,
             renewals = renewals + ?9,
             renewal_nanodollars = renewal_nanodollars + ?10",
    )?;
    let Listed(day, key, model, is_estimate, _, is_unpriced, id, team, owner) = names;
    let names: [&dyn ToSql; 9] = [day, key, model, is_estimate, &run, is_unpriced, id, team, owner];
    upsert.execute(params_from_iter(sums.iter().map(|sum| sum as &dyn ToSql).chain(names)))?;
    Ok(())
}

/// How many requests of the run the file has.
pub fn requests(file: &Transaction, run: &str) -> Result<i64> {
    let sql = "SELECT ifnull(sum(requests), 0) FROM usage_parts WHERE run = ?1";
    Ok(file.query_row(sql, [run], |row| row.get(0))?)
}

pub fn set_requests(file: &Transaction, run: &str, day: Date, requests: i64) -> Result<()> {
    file.execute("REPLACE INTO usage_parts VALUES (?1, ?2, ?3)", (run, day.to_string(), requests))?;
    Ok(())
}

pub fn remove_rows(file: &Transaction, run: &str, day: Date) -> Result<()> {
    file.execute("DELETE FROM usage WHERE day = ?1 AND run = ?2", (day.to_string(), run))?;
    Ok(())
}

pub fn note_shared_spending(file: &Transaction) -> Result<()> {
    Ok(file.execute_batch("INSERT OR IGNORE INTO flags VALUES ('has_shared_spending')")?)
}

pub fn has_shared_spending(file: &sql::Transaction) -> Result<bool> {
    Ok(file.query_row("SELECT 1 FROM flags WHERE name = 'has_shared_spending'", &[])?.is_some())
}

pub fn carry(
    file: &Transaction,
    payer: &Payer,
    (period, since): (Period, Date),
    source: &str,
    cost: Nanodollars,
) -> Result<()> {
    let (key, id) = payer_columns(payer);
    file.execute(
        "INSERT INTO carried_spending VALUES (?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT DO UPDATE SET nanodollars = ?6 WHERE ?6 > nanodollars",
        (period.as_str(), since.to_string(), key, id, source, cost),
    )?;
    Ok(())
}
