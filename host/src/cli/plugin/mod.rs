//! `agentrouter plugin …`: the commands for a plugin's author.

mod new;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Plugin {
    /// Write a folder in which `make` builds a working plugin
    New(new::New),
}

impl Plugin {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New(new) => new.run(),
        }
    }
}
