//! `agentrouter usage`: the ledger's sums.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use jiff::civil::Date;

use crate::config::Source;
use crate::store::{Ledger, UsageBy, UsageQuery, UsageRow};

#[derive(Args)]
pub struct Usage {
    /// What each row sums over; several go with commas
    #[arg(long, value_enum, value_delimiter = ',', default_value = "key", ignore_case = true)]
    by: Vec<UsageBy>,
    /// The first day, in UTC
    #[arg(long, value_name = "DATE", value_parser = UsageQuery::parse_date)]
    from: Option<Date>,
    /// The last day, which is included
    #[arg(long, value_name = "DATE", value_parser = UsageQuery::parse_date)]
    to: Option<Date>,
    /// Only the usage of this key
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Only the usage of this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only the gateways that use this `data_dir`, without asking the database
    #[arg(long)]
    local: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

impl Usage {
    pub fn run(self, source: &Source) -> Result<()> {
        let (config, _) = source.load()?;
        let Self { by, from, to, key, team, local, format } = self;
        let is_narrowed = from.is_some() || to.is_some() || key.is_some() || team.is_some();
        let query = UsageQuery { from, to, by, key, team, owner: None };
        query.check()?;
        let folder = &config.server.data_dir;
        let ledger = if local { Ledger::new(folder) } else { Ledger::of(&config) }?;
        let rows = ledger.report(&query).map_err(|error| match ledger.is_shared() {
            true => error.context("cannot report on every gateway (`--local` asks no database)"),
            false => error,
        })?;
        let text = match format {
            Format::Table if rows.is_empty() => format!(
                "No usage {}is recorded in {}.",
                if is_narrowed { "that matches " } else { "" },
                if ledger.is_shared() { "PostgreSQL".into() } else { folder.to_string_lossy() },
            ),
            Format::Table => table(&query.headings(), &rows),
            Format::Json => serde_json::to_string_pretty(&rows)?,
            Format::Csv => query.csv(&rows)?,
        };
        super::print(&text)?;
        ensure!(
            local || ledger.is_shared() || config.cluster.redis.is_none(),
            "this report cannot cover every gateway of the cluster, only those that use {}. Set \
             `[database]` to cover them all, or pass `--local` if these are all that you want",
            folder.display()
        );
        Ok(())
    }
}

fn table(headings: &[&str], rows: &[UsageRow]) -> String {
    // The names share the last column, where each is padded to the longest of its kind.
    let widths = headings.iter().enumerate().map(|(column, heading)| {
        rows.iter().map(|row| row.names[column].1.chars().count()).fold(heading.len(), usize::max)
    });
    let widths = Vec::from_iter(widths.take(headings.len() - 1).chain([0]));
    let join = |names: Vec<&str>| {
        let padded = names.iter().zip(&widths).map(|(name, &width)| format!("{name:width$}"));
        Vec::from_iter(padded).join("  ")
    };
    let names = join(headings.to_vec());
    let head = [
        "requests",
        "estimated",
        "unpriced",
        "input",
        "cached",
        "written",
        "output",
        "saved",
        "missed",
        "keep_warm",
        "cost (USD)",
        &names,
    ];
    let dollars = |usd: Option<f64>| usd.map_or("unknown".to_owned(), |usd| format!("{usd:.6}"));
    let cells = |row: &UsageRow| {
        [
            row.requests.to_string(),
            row.estimated_requests.to_string(),
            row.unpriced_requests.to_string(),
            row.input_tokens.to_string(),
            row.cached_input_tokens.to_string(),
            row.cache_write_tokens.to_string(),
            row.output_tokens.to_string(),
            dollars(row.saved_usd),
            dollars(row.missed_usd),
            dollars(row.keep_warm_usd),
            dollars(row.cost_usd),
            join(row.names.iter().map(|(_, name)| name.as_str()).collect()),
        ]
    };
    super::table::table(head, rows.iter().map(cells))
}
