//! `agentrouter plugin …`: the commands for a plugin's author.

mod cases;
mod check;
mod dialect;
mod fakes;
mod filter;
mod new;
mod outcome;
mod test;
mod test_host;

use std::path::Path;

use anyhow::Result;
use clap::Subcommand;

use crate::config;
use crate::plugin::precompiled;
use crate::telemetry::log;

#[derive(Subcommand)]
pub enum Plugin {
    /// Write a folder in which `make` builds a working plugin
    New(new::New),
    /// Show a component's world, WIT version, imports, size, SHA-256 and time per call
    Check(check::Check),
    /// Run a router, an adapter, a dialect or a selector on fixtures
    Test(test::Test),
    /// Compile the built-ins into a folder beside this program, so that a first start is quick
    Precompile,
}

impl Plugin {
    pub async fn run(self, config: &Path) -> Result<()> {
        // What a plugin logs or prints goes to standard error.
        let _logger = log::start(&config::Log::default())?;
        match self {
            Self::New(new) => new.run(),
            Self::Check(check) => check.run(config).await,
            Self::Test(test) => test.run(config).await,
            Self::Precompile => precompiled::write().map(|it| println!("{}", it.display())),
        }
    }
}
