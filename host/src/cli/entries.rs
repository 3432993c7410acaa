//! What `agentrouter key` and `agentrouter team` share. They work on the database itself, so they
//! need no running gateway.

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::table::table;
use crate::access::{self, Actor, Editor, Kind, Outcome, POLL_INTERVAL, Registry};
use crate::config::{Config, Source};

#[derive(Args)]
pub struct Settings {
    /// The targets that it may use, separated by commas [default: all]
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    models: Option<Vec<String>>,
    /// The US dollars that it may spend in each period
    #[arg(long, value_name = "USD")]
    budget: Option<f64>,
    /// The budget's period [default: month]
    #[arg(long, value_parser = ["day", "month"])]
    period: Option<String>,
    /// Gets a POST at 80% and at 100% of the budget
    #[arg(long, value_name = "URL")]
    alert_url: Option<String>,
    #[arg(long, value_name = "COUNT")]
    requests_per_minute: Option<u32>,
    /// The requests that may come at once [default: a minute's worth]
    #[arg(long, value_name = "COUNT")]
    burst: Option<u32>,
    #[arg(long, value_name = "COUNT")]
    tokens_per_minute: Option<u32>,
    /// Requests in flight at once
    #[arg(long, value_name = "COUNT")]
    max_concurrent: Option<u32>,
    /// Whether the request log keeps its prompts and replies
    #[arg(long)]
    capture: Option<bool>,
    /// Remove a setting, such as `budget`; may be repeated
    #[arg(long, value_name = "SETTING")]
    unset: Vec<String>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

impl Settings {
    /// The settings that were given, together with those of `entry` that are not null.
    pub fn onto(self, mut entry: Value) -> Result<Value> {
        anyhow::ensure!(self.budget.is_none_or(f64::is_finite), "--budget takes a number");
        let given = |mut fields: Value| {
            fields
                .as_object_mut()
                .into_iter()
                .for_each(|it| it.retain(|_, value| !value.is_null()));
            Some(fields).filter(|fields| *fields != json!({}))
        };
        let budget =
            json!({ "usd": self.budget, "period": self.period, "alert_url": self.alert_url });
        entry["budget"] = json!(given(budget));
        entry["models"] = json!(self.models);
        entry["requests_per_minute"] = json!(self.requests_per_minute);
        entry["burst"] = json!(self.burst);
        entry["tokens_per_minute"] = json!(self.tokens_per_minute);
        entry["max_concurrent"] = json!(self.max_concurrent);
        entry["capture"] = json!(self.capture);
        let mut entry = given(entry).unwrap_or_default();
        for setting in self.unset {
            match setting.replace('-', "_").trim_start_matches("budget.") {
                field @ ("alert_url" | "period") => entry["budget"][field] = Value::Null,
                field => entry[field] = Value::Null,
            }
        }
        Ok(entry)
    }
}

/// Makes a change. Standard output gets only a new key, so that a script can capture it.
pub fn edit(
    source: &Source,
    done: &str,
    work: impl FnOnce(&Editor) -> Result<Outcome>,
) -> Result<()> {
    let (config, _) = source.load()?;
    let registry = Registry::new(&config)?;
    registry.load(false)?;
    let Outcome { record, secret, warnings } =
        work(&Editor { registry: &registry, config: &config, actor: &operator() })?;
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let shown = if secret.is_some() { " It is stored nowhere, and shown only now:" } else { "" };
    eprintln!("{done} the {} `{}`.{shown}", record.kind.as_str(), record.name.escape_debug());
    secret.as_deref().map(super::print).transpose()?;
    // By then the gateways have looked again, so a script's next line can count on the change.
    std::thread::sleep(POLL_INTERVAL * 2);
    Ok(())
}

pub fn list(source: &Source, kind: Kind, format: Format) -> Result<()> {
    let (config, _) = source.load()?;
    let registry = Registry::new(&config)?;
    registry.load(false)?;
    registry.refresh().context("cannot read the database")?;
    let entries = access::list(kind, &config, &registry.stored(), &operator(), None);
    let text = |value: &Value| value.as_str().unwrap_or("-").escape_debug().to_string();
    let name = |entry: &Value| entry["name"].as_str().unwrap_or_default().to_owned();
    let budget = |entry: &Value| match entry["budget"]["usd"].as_f64() {
        Some(usd) => format!("${usd}/{}", text(&entry["budget"]["period"])),
        None => "-".to_owned(),
    };
    super::print(&match (format, kind) {
        (Format::Json, _) => serde_json::to_string_pretty(&entries)?,
        _ if entries.is_empty() => format!("There are no {}s.", kind.as_str()),
        (_, Kind::Key) => table(
            ["source", "state", "expires", "budget", "team", "owner", "name"],
            entries.iter().map(|it| {
                let [source, state, expires, team, owner] =
                    ["source", "state", "expires", "team", "owner_name"].map(|at| text(&it[at]));
                [source, state, expires, budget(it), team, owner, name(it)]
            }),
        ),
        (_, Kind::Team) => table(
            ["source", "state", "budget", "name"],
            entries
                .iter()
                .map(|it| [text(&it["source"]), text(&it["state"]), budget(it), name(it)]),
        ),
    })
}

/// Whether a key has ever been stored, after which callers need one.
pub fn has_had_keys(config: &Config) -> Result<bool> {
    let registry = Registry::new(config)?;
    registry.load(false)?;
    Ok(registry.stored().had_keys)
}

/// The audit trail names the user of this machine who ran the command.
fn operator() -> Actor {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|it| std::env::var(it).ok());
    let user = user.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw()));
    Actor::Admin(format!("{user} (command)").into())
}
