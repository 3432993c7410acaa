//! Copying keys, teams and the audit trail from one database into another, any number of times.

use anyhow::Result;

use super::tables::{AUDIT_COLUMNS, ENTRY_COLUMNS, append_to_audit};
use crate::access::tokens::random_hex;
use crate::store::sql::{Row, Transaction, Value, values};

#[derive(Default)]
pub struct Copied {
    pub added: u64,
    /// Entries of an earlier copy that have been changed or removed at the source since.
    pub changed: u64,
    /// The entries that were left out because the target has another of their name.
    pub clashes: Vec<String>,
}

/// Where both have an entry, a removal on either side stands, and otherwise the later change.
pub fn copy_entries(from: &Transaction, to: &Transaction) -> Result<Copied> {
    to.lock()?;
    let mut copied = Copied::default();
    // Removals go first, since they free names.
    let all = format!(
        "SELECT {ENTRY_COLUMNS}, removed_ms FROM access_entries ORDER BY removed_ms IS NULL"
    );
    for entry in from.query(&all, &[])? {
        copy_entry(from, to, &entry, &mut copied)?;
    }
    let trail = format!("SELECT {AUDIT_COLUMNS} FROM access_audit ORDER BY number");
    from.for_each(&trail, &[], |entry| append_to_audit(to, &entry.0).map(drop))?;
    let sent = from.query("SELECT * FROM access_alerts WHERE is_sent = 1", &[])?;
    let sent = Vec::from_iter(sent.into_iter().map(|alert| alert.0));
    to.insert("access_alerts", &sent, "ON CONFLICT DO NOTHING")?;
    to.execute(
        "UPDATE access_version SET version = $1, had_keys = CASE
             WHEN EXISTS (SELECT 1 FROM access_entries WHERE kind = 'key') THEN 1 ELSE had_keys END",
        &values![random_hex::<16>()?],
    )?;
    Ok(copied)
}

fn copy_entry(
    from: &Transaction,
    to: &Transaction,
    entry: &Row,
    copied: &mut Copied,
) -> Result<()> {
    let [id, _kind, _name, settings, hash, .., removed_ms] = &entry.0[..] else {
        anyhow::bail!("an entry lacks columns");
    };
    let is_live = *removed_ms == Value::Null;
    if to.query_row("SELECT 1 FROM access_entries WHERE id = $1", &entry.0[..1])?.is_none() {
        let table = format!("access_entries ({ENTRY_COLUMNS}, removed_ms)");
        if to.insert(&table, &[&entry.0], "ON CONFLICT DO NOTHING")? > 0 {
            copied.added += u64::from(is_live);
        } else {
            let (kind, name): (String, String) = (entry.get(1)?, entry.get(2)?);
            copied.clashes.push(format!("{kind} `{}`", name.escape_debug()));
        }
    } else if !is_live || changed_ms(from, entry)? > changed_ms(to, entry)? {
        copied.changed += to.execute(
            "UPDATE access_entries SET settings = $2, key_sha256 = $3, removed_ms = $4
             WHERE id = $1 AND removed_ms IS NULL",
            &[id, settings, hash, removed_ms].map(Value::clone),
        )?;
    }
    Ok(())
}

fn changed_ms(tables: &Transaction, entry: &Row) -> Result<Option<i64>> {
    let sql = "SELECT max(time_ms) FROM access_audit WHERE kind = $1 AND name = $2";
    tables.query_row(sql, &entry.0[1..3])?.map_or(Ok(None), |row| row.get(0))
}
