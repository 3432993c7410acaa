//! `agentrouter plugin …`: the commands for a plugin's author.

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Plugin {}

impl Plugin {
    pub async fn run(self) -> Result<()> {
        match self {}
    }
}
