//! Running statements on a SQLite file.

use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use rusqlite::{CachedStatement, Connection};

use super::value::{Row, Value, without_nul};
use super::{Access, Schema, sqlite_file};

pub fn begin(file: &Connection, schema: &Schema, access: Access) -> Result<()> {
    file.execute_batch(if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
    sqlite_file::version(file, schema).map(drop)
}

pub fn execute(file: &Connection, sql: &str, values: &[Value]) -> Result<u64> {
    Ok(bound(file, sql, values)?.raw_execute()? as u64)
}

pub fn for_each(
    file: &Connection,
    sql: &str,
    values: &[Value],
    visit: &mut dyn FnMut(&mut Row) -> Result<()>,
) -> Result<()> {
    let mut statement = bound(file, sql, values)?;
    let (width, mut row) = (statement.column_count(), Row(Vec::new()));
    let mut rows = statement.raw_query();
    while let Some(found) = rows.next()? {
        row.0.clear();
        for column in 0..width {
            row.0.push(match found.get_ref(column)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => Value::Integer(number),
                ValueRef::Real(number) => Value::Float(number),
                ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into()),
                ValueRef::Blob(bytes) => Value::Bytes(bytes.into()),
            });
        }
        visit(&mut row)?;
    }
    Ok(())
}

/// To SQLite `$2` is a name, and parameters are counted in the order of their first use.
fn bound<'a>(file: &'a Connection, sql: &str, values: &[Value]) -> Result<CachedStatement<'a>> {
    let mut statement = file.prepare_cached(sql)?;
    for index in 1..=statement.parameter_count() {
        let number = statement.parameter_name(index).and_then(|name| name[1..].parse().ok());
        let value = number.and_then(|number: usize| values.get(number.checked_sub(1)?));
        let text;
        let value = match value.with_context(|| format!("a parameter has no value in {sql}"))? {
            Value::Null => ValueRef::Null,
            Value::Integer(number) => ValueRef::Integer(*number),
            Value::Float(number) => ValueRef::Real(*number),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
            Value::Text(given) => {
                text = without_nul(given);
                ValueRef::Text(text.as_bytes())
            }
        };
        statement.raw_bind_parameter(index, value)?;
    }
    Ok(statement)
}
