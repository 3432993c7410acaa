//! What the ledger says that keys and teams have spent, for their budgets.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentrouter_config::Period;
use anyhow::Result;
use jiff::civil::Date;

use super::report::rows_table;
use crate::limits::{Payer, Spending};
use crate::money::Nanodollars;
use crate::sql::{Transaction, values};

/// The spending of the periods that hold `today`, and of any later ones.
pub fn read(tables: &Transaction, except_run: &str, today: Date) -> Result<Vec<Spending>> {
    let mut all = Vec::new();
    for period in Period::ALL {
        let since = match period {
            Period::Day => "day",
            Period::Month => "substr(day, 1, 8) || '01'",
        };
        let sql = format!(
            "SELECT {since}, run, key, key_id, team, sum(CAST(nanodollars AS DOUBLE PRECISION))
             FROM {} WHERE day >= $1 AND run != $2 AND key != '' AND nanodollars > 0
             GROUP BY 1, 2, 3, 4, 5",
            rows_table(tables)
        );
        // A key may have been in several teams, and a team has several keys.
        let mut keys = BTreeMap::<(Date, String, String, String), f64>::new();
        let mut teams = BTreeMap::<(Date, String, String), f64>::new();
        tables.for_each(&sql, &values![period.start(today).to_string(), except_run], |row| {
            let (since, run): (Date, String) = (row.get::<String>(0)?.parse()?, row.get(1)?);
            let (team, cost): (String, f64) = (row.get(4)?, row.get(5)?);
            if !team.is_empty() {
                *teams.entry((since, run.clone(), team)).or_default() += cost;
            }
            *keys.entry((since, run, row.get(2)?, row.get(3)?)).or_default() += cost;
            Ok(())
        })?;
        for ((since, run, key, id), cost) in keys {
            // A source has the name that `Limits::account` gives it. Rows of version 2 have no
            // `key_id`, and their source is named as that version named it in Redis.
            let source = if id.is_empty() { run } else { format!("{run}:{id}:{key}") };
            let (source, cost) = (Arc::<str>::from(source), cost as Nanodollars);
            let of = |payer| Spending { payer, period, since, source: source.clone(), cost };
            all.extend(payers(&key, &id).map(of));
        }
        all.extend(teams.into_iter().map(|((since, run, team), cost)| {
            Spending::of_team(&run, &team, period, since, cost as Nanodollars)
        }));
    }
    all.extend(carried(tables, today)?);
    Ok(all)
}

/// The part of that spending which is in none of the ledger's rows.
pub fn carried(tables: &Transaction, today: Date) -> Result<Vec<Spending>> {
    let sql = "SELECT key, key_id, since, source, nanodollars FROM carried_spending
        WHERE period = $1 AND since >= $2";
    let mut all = Vec::new();
    for period in Period::ALL {
        tables.for_each(
            sql,
            &values![period.as_str(), period.start(today).to_string()],
            |row| {
                let (key, id): (String, String) = (row.get(0)?, row.get(1)?);
                let (since, source): (Date, Arc<str>) =
                    (row.get::<String>(2)?.parse()?, row.get(3)?);
                let cost = row.get(4)?;
                let of = |payer| Spending { payer, period, since, source: source.clone(), cost };
                all.extend(payers(&key, &id).map(of));
                Ok(())
            },
        )?;
    }
    Ok(all)
}

/// Whether a key has this spending from an earlier name or secret. Any other is in the rows of the
/// run that spent it.
pub fn is_inherited(Spending { payer, source, .. }: &Spending) -> bool {
    match (payer, &Vec::from_iter(source.splitn(3, ':'))[..]) {
        (_, [_, "team", _]) => false,
        (Payer::Name(name), [_, _, spender]) => **name != **spender,
        (Payer::Secret(id), [_, spender, _]) => **id != **spender,
        _ => true,
    }
}

/// A payer as the columns `key` and `key_id`.
pub fn payer_columns(payer: &Payer) -> (&str, &str) {
    match payer {
        Payer::Name(name) => (name, ""),
        Payer::Secret(id) => ("", id),
    }
}

fn payers(key: &str, id: &str) -> impl Iterator<Item = Payer> + use<> {
    let by_name = (!key.is_empty()).then(|| Payer::Name(key.into()));
    by_name.into_iter().chain((!id.is_empty()).then(|| Payer::Secret(id.into())))
}
