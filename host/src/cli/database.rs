//! `agentrouter database`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;

use crate::config::{Config, Source};
use crate::store::Ledger;
use crate::store::sql::{self, Schema, Transaction};
use crate::{access, sign_in};

#[derive(Subcommand)]
pub enum Database {
    /// Copy the ledger, keys, teams, people and audit trail from SQLite into PostgreSQL; safe to repeat
    Copy {
        /// The folder with the SQLite files [default: `server.data_dir`]
        #[arg(long, value_name = "FOLDER")]
        from: Option<PathBuf>,
    },
}

impl Database {
    pub fn run(self, source: &Source) -> Result<()> {
        let (Self::Copy { from }, (mut config, _)) = (self, source.load()?);
        ensure!(config.database.url.is_some(), "set `database.url` to the PostgreSQL to copy into");
        if let Some(folder) = from {
            config.server.data_dir = folder;
        }
        let (ledger, folder) = (Ledger::of(&config)?, &config.server.data_dir);
        ensure!(
            ledger.has_file() || sql::Database::in_folder(folder, &access::SCHEMA).exists(),
            "{} has no ledger.sqlite or access.sqlite; `--from` names another folder",
            folder.display()
        );
        // Spending and people go first, so that no key is ever there without them.
        let requests = ledger.send_all().context("cannot copy the ledger")?.new_requests;
        let people = copy(&config, &sign_in::SCHEMA, sign_in::copy_people)?;
        let access::Copied { added, changed, clashes } =
            copy(&config, &access::SCHEMA, access::copy_entries)?;
        super::print(&format!(
            "Copied what PostgreSQL lacked of {}:\n  \
             requests in the ledger: {requests}\n  \
             keys and teams: {added} added, {changed} changed\n  \
             people: {people}",
            folder.display()
        ))?;
        ensure!(
            clashes.is_empty(),
            "PostgreSQL has another entry with the name of each of these, so they were left out: {}. \
             Remove one of each pair, and copy again",
            clashes.join(", ")
        );
        Ok(())
    }
}

fn copy<T: Default>(
    config: &Config,
    schema: &'static Schema,
    work: fn(&Transaction, &Transaction) -> Result<T>,
) -> Result<T> {
    let file = sql::Database::in_folder(&config.server.data_dir, schema);
    if !file.exists() {
        return Ok(T::default());
    }
    let server = sql::Database::new(config, schema)?;
    file.blocking_read(|from| server.blocking_transact(|to| work(from, to)))
        .with_context(|| format!("cannot copy {}.sqlite", schema.name))
}
