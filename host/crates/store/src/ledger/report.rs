//! Sums over the ledger.

use anyhow::Result;
use foldhash::HashMap;
use serde::{Serialize, Serializer};

use super::query::{UsageBy, UsageQuery};
use super::tally::{COUNTS, Tally};
use crate::money::to_usd;
use crate::sql::{Engine, Transaction, Value, without_nul};

/// The `estimated_` figures say how much of the others is the gateway's own count.
#[derive(Debug, PartialEq, Serialize)]
pub struct UsageRow {
    /// What the row sums over: each of the query's headings, with its value.
    #[serde(flatten, serialize_with = "as_fields")]
    pub names: Vec<(&'static str, String)>,
    pub requests: u64,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// The cost leaves out the unpriced requests, and is `None` if all of them are unpriced.
    pub cost_usd: Option<f64>,
    pub estimated_requests: u64,
    pub estimated_input_tokens: u64,
    pub estimated_output_tokens: u64,
    pub estimated_cost_usd: Option<f64>,
    /// Calls to a model with no known price.
    pub unpriced_requests: u64,
    pub cache_write_tokens: u64,
    /// What the provider's prompt cache saved, after the cost of its writes and renewals.
    pub saved_usd: Option<f64>,
    /// What its misses cost.
    pub missed_usd: Option<f64>,
    /// The part of the requests and of the cost that only renewed that cache.
    pub keep_warm_requests: u64,
    pub keep_warm_usd: Option<f64>,
}

#[derive(Default)]
struct Sums {
    all: Tally,
    estimated: Tally,
    unpriced_requests: i64,
}

pub fn read(tables: &Transaction, query: &UsageQuery) -> Result<Vec<UsageRow>> {
    let (sql, values) = statement(tables, query);
    let (mut groups, mut group) = (HashMap::<String, Sums>::default(), String::new());
    tables.for_each(&sql, &values, |row| {
        // A NUL ends each name.
        group.clear();
        for name in &row.0[COUNTS.len() + 2..] {
            if let Value::Text(name) = name {
                group.extend([&*without_nul(name), "\0"]);
            }
        }
        let tally = Tally(std::array::from_fn(|column| sum(&row.0[column])));
        let sums = match groups.get_mut(&group) {
            Some(sums) => sums,
            None => groups.entry(group.clone()).or_default(),
        };
        sums.all.add(&tally);
        if row.get(COUNTS.len())? {
            sums.estimated.add(&tally);
        }
        if row.get(COUNTS.len() + 1)? {
            sums.unpriced_requests += tally.0[0];
        }
        Ok(())
    })?;
    let headings = query.headings();
    let rows = groups.into_iter().map(|(group, sums)| {
        let names = (query.by.iter().zip(group.split('\0')))
            .map(|(by, name)| if name.is_empty() { by.none() } else { name.to_owned() });
        sums.into_row(headings.iter().copied().zip(names).collect())
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_unstable_by(|one, other| one.names.cmp(&other.names));
    Ok(rows)
}

/// Selects the counts, whether they are estimates, whether they are unpriced, and their names.
fn statement(tables: &Transaction, query: &UsageQuery) -> (String, Vec<Value>) {
    let stored = |by: UsageBy, name: &Option<String>| {
        name.clone().map(|name| if name == by.none() { String::new() } else { name })
    };
    let filters = [
        ("day >=", query.from.map(|day| day.to_string())),
        ("day <=", query.to.map(|day| day.to_string())),
        ("key =", stored(UsageBy::Key, &query.key)),
        ("team =", stored(UsageBy::Team, &query.team)),
        ("owner =", query.owner.clone()),
    ];
    let (mut from, mut values) = (format!("FROM {} WHERE true", rows_table(tables)), Vec::new());
    for (test, value) in filters {
        if let Some(value) = value {
            values.push(value.into());
            from += &format!(" AND {test} ${}", values.len());
        }
    }
    let names = query.by.iter().map(|by| match by {
        UsageBy::Month => "substr(day, 1, 7)",
        column => column.as_str(),
    });
    let group = Vec::from_iter(["is_estimate", "is_unpriced"].into_iter().chain(names)).join(", ");
    let sql = match tables.engine() {
        // SQLite groups rows by sorting them, which takes longer than adding them up here.
        Engine::Sqlite => format!("SELECT {}, {group} {from}", COUNTS.join(", ")),
        Engine::Postgres => {
            let sums = COUNTS.map(|count| format!("sum({count})")).join(", ");
            format!("SELECT {sums}, {group} {from} GROUP BY {group}")
        }
    };
    (sql, values)
}

/// Where all of the ledger's rows are.
pub fn rows_table(tables: &Transaction) -> &'static str {
    if tables.engine() == Engine::Sqlite { "all_usage" } else { "usage" }
}

/// Both engines give a sum that overflows as a float.
pub fn sum(value: &Value) -> i64 {
    match *value {
        Value::Integer(sum) => sum,
        Value::Float(sum) => sum as i64,
        _ => 0,
    }
}

impl Sums {
    fn into_row(self, names: Vec<(&'static str, String)>) -> UsageRow {
        let [requests, input, cached, output, cost, written, saved, missed, renewals, renewed] =
            self.all.0;
        let [estimated, estimated_input, _, estimated_output, estimated_cost, ..] =
            self.estimated.0;
        let usd = |amount| (self.unpriced_requests < requests).then(|| to_usd(amount));
        UsageRow {
            names,
            requests: requests as u64,
            input_tokens: input as u64,
            cached_input_tokens: cached as u64,
            output_tokens: output as u64,
            cost_usd: usd(cost),
            estimated_requests: estimated as u64,
            estimated_input_tokens: estimated_input as u64,
            estimated_output_tokens: estimated_output as u64,
            estimated_cost_usd: usd(estimated_cost),
            unpriced_requests: self.unpriced_requests as u64,
            cache_write_tokens: written as u64,
            saved_usd: usd(saved),
            missed_usd: usd(missed),
            keep_warm_requests: renewals as u64,
            keep_warm_usd: usd(renewed),
        }
    }
}

fn as_fields<S: Serializer>(names: &[(&str, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(names.iter().map(|(heading, name)| (heading, name)))
}
