//! `agentrouter team`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::entries::{Format, Settings, edit, list};
use crate::access::Kind;
use crate::config::Source;

#[derive(Subcommand)]
pub enum Team {
    /// Store a new team
    Add {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the config's teams and the stored ones
    List {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Change a stored team's settings
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Remove a stored team that has no keys
    Remove { name: String },
}

impl Team {
    pub fn run(self, source: &Source) -> Result<()> {
        match self {
            Self::Add { name, settings } => {
                let entry = settings.onto(json!({ "name": name }))?;
                edit(source, "Added", |it| it.add(Kind::Team, entry))
            }
            Self::List { format } => list(source, Kind::Team, format),
            Self::Set { name, settings } => {
                let patch = settings.onto(json!({ "name": name }))?;
                edit(source, "Changed", |it| it.change(Kind::Team, &name, &patch))
            }
            Self::Remove { name } => edit(source, "Removed", |it| it.remove(Kind::Team, &name)),
        }
    }
}
