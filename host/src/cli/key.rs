//! `agentrouter key`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::entries::{Format, Settings, edit, list};
use crate::access::{Kind, new_secret};
use crate::config::{Report, Source};

#[derive(Subcommand)]
pub enum Key {
    /// Store a new key, and print it
    Add(Entry),
    /// List the config's keys and the stored ones
    List {
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
    },
    /// Change a stored key's settings
    Set(Entry),
    /// Give a stored key a new secret, and print it. The old one stops working
    Rotate { name: String },
    /// Remove a stored key
    Revoke { name: String },
    /// Print a new key, and the block for the config that holds only its hash
    New {
        /// Stands for the key in logs, conditions and the ledger
        name: String,
    },
}

#[derive(Args)]
pub struct Entry {
    /// Stands for the key in logs, conditions and the ledger
    name: String,
    /// The team whose limits bind it as well
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Its last day in UTC, such as 2027-06-30, or a time such as 2027-06-30T18:00:00Z
    #[arg(long, value_name = "DATE")]
    expires: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

impl Entry {
    fn into_json(self) -> Result<Value> {
        self.settings.onto(json!({ "name": self.name, "team": self.team, "expires": self.expires }))
    }
}

impl Key {
    /// `new` needs no config, so `source` is read only for the others.
    pub fn run(self, source: impl Fn() -> Result<Source, Report>) -> Result<()> {
        match self {
            Self::Add(entry) => {
                edit(&source()?, "Added", |it| it.add(Kind::Key, entry.into_json()?))
            }
            Self::List { format } => list(&source()?, Kind::Key, format),
            Self::Set(entry) => {
                let (name, patch) = (entry.name.clone(), entry.into_json()?);
                edit(&source()?, "Changed", |it| it.change(Kind::Key, &name, &patch))
            }
            Self::Rotate { name } => edit(&source()?, "Rotated", |it| it.rotate(&name)),
            Self::Revoke { name } => edit(&source()?, "Revoked", |it| it.remove(Kind::Key, &name)),
            Self::New { name } => print_block(name),
        }
    }
}

fn print_block(name: String) -> Result<()> {
    ensure!(
        !name.is_empty() && name.trim() == name && !name.contains(char::is_control),
        "a key's name cannot be empty, hold a control character, or start or end with a space"
    );
    ensure!(!name.contains("${"), "the config would read `${{` in a name as a variable");
    let (name, (key, hash)) = (toml::Value::from(name), new_secret()?);
    super::print(&format!(
        "The key, which is stored nowhere and shown only now:\n\n{key}\n\n\
         Add this to the config:\n\n[[keys]]\nname = {name}\nkey_sha256 = \"{hash}\""
    ))
}
