//! The commands.

mod catalog;
mod connect;
mod console;
mod database;
mod demo;
mod entries;
mod explain;
mod import;
mod init;
mod intent;
mod key;
mod models;
mod plugin;
mod probes;
mod serve;
mod table;
mod team;
mod usage;
mod validate;

use std::io::{ErrorKind, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{Report, Source, json_schema};
use crate::gateway::read_finished;

/// Loading takes a thread for each plugin, and each holds memory, so idle threads end soon.
const SPARE_THREAD_LIFE: Duration = Duration::from_secs(1);

const GETTING_STARTED: &str = "\
Getting started:
  agentrouter demo            try it, with no config, key or network
  agentrouter init            write config.toml from the models and keys on this machine
  agentrouter --validate      check the file and its endpoints
  agentrouter                 serve it
  agentrouter console         print the link to its console
  agentrouter connect codex   point a client at it: codex, claude or openai

Why did a request go there?
  agentrouter explain --body request.json";

/// An LLM gateway: one endpoint for coding agents and SDKs, in front of your own and hosted models.
///
/// With no command it serves the config. `agentrouter demo` needs none.
#[derive(Parser)]
#[command(name = "agentrouter", version, after_help = GETTING_STARTED)]
struct Arguments {
    /// The config file
    #[arg(long, global = true, value_name = "FILE", default_value = "config.toml")]
    config: PathBuf,
    /// Check the config, its conditions and plugins, probe every endpoint, Redis and PostgreSQL, and exit
    #[arg(long)]
    validate: bool,
    /// With --validate, do not use the network
    #[arg(long, requires = "validate")]
    offline: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve models that echo, with no config, key or network
    Demo(demo::Demo),
    /// Show why a request would go where it would, and what would be sent; sends nothing
    Explain(explain::Explain),
    /// Write a first config from the local model servers and provider keys that it finds
    Init(init::Init),
    /// Turn another gateway's config into one for this gateway
    #[command(subcommand)]
    Import(import::Import),
    /// Print the settings that point a client at this gateway
    Connect(connect::Connect),
    /// Print the link that opens the console, signed in
    Console(console::Console),
    /// List every target with its context window and price, and where each came from
    Models(models::Models),
    /// Work with the catalogue of models and prices
    #[command(subcommand)]
    Catalog(catalog::Catalog),
    /// Make, list, change, rotate and revoke clients' keys
    #[command(subcommand)]
    Key(key::Key),
    /// Make, list, change and remove teams
    #[command(subcommand)]
    Team(team::Team),
    /// Report requests, tokens and cost from the ledger
    Usage(usage::Usage),
    /// Move stored data into PostgreSQL
    #[command(subcommand)]
    Database(database::Database),
    /// Work with the config's intents
    #[command(subcommand)]
    Intent(intent::Intent),
    /// Write, inspect and test plugins
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Print the config's JSON Schema, from which editors complete it
    Schema,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

pub fn run() -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .build();
    let outcome = runtime.map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(execute(Arguments::parse()));
        // A plugin may still be compiling for a reload that no longer matters.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    match error.downcast_ref::<Report>() {
        Some(report) => eprintln!("{report}"),
        None => eprintln!("error: {error:#}"),
    }
    ExitCode::FAILURE
}

async fn execute(arguments: Arguments) -> Result<()> {
    let source = || Source::read(&arguments.config);
    let without_secrets = || source().map(Source::without_provider_secrets);
    match arguments.command {
        Some(_) if arguments.validate => anyhow::bail!("--validate takes no command"),
        Some(Command::Demo(demo)) => demo.run().await,
        Some(Command::Explain(explain)) => explain.run(&without_secrets()?).await,
        Some(Command::Init(init)) => init.run(&arguments.config).await,
        Some(Command::Import(import)) => import.run(),
        Some(Command::Connect(connect)) => connect.run(&without_secrets()?).await,
        Some(Command::Console(console)) => console.run(&without_secrets()?),
        Some(Command::Models(models)) => models.run(&without_secrets()?).await,
        Some(Command::Catalog(catalog)) => catalog.run(&arguments.config).await,
        Some(Command::Key(key)) => key.run(without_secrets),
        Some(Command::Team(team)) => team.run(&without_secrets()?),
        Some(Command::Database(database)) => database.run(&without_secrets()?),
        Some(Command::Usage(usage)) => usage.run(&without_secrets()?),
        Some(Command::Plugin(plugin)) => plugin.run(&arguments.config).await,
        Some(Command::Intent(intent)) => intent.run(&without_secrets()?).await,
        Some(Command::Schema) => print(&format!("{:#}", json_schema())),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "agentrouter", &mut script);
            print(String::from_utf8(script)?.trim_end())
        }
        None if arguments.validate => validate::validate(&source()?, arguments.offline).await,
        None => serve::serve(&read_finished(&arguments.config).await?, serve::Origin::File).await,
    }
}

/// Prints a line. A reader that closes the pipe early, as `head` does, causes no error.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Where a program on this machine reaches a listener, which may be on every interface.
fn local_address(ip: IpAddr, port: u16) -> SocketAddr {
    SocketAddr::new(if ip.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { ip }, port)
}
