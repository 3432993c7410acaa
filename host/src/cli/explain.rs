//! `agentrouter explain`.

use std::fs::File;
use std::io::{Read, stdin};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::config::Source;
use crate::gateway::{Gateway, Generation, Services, read_config};
use crate::pipeline::{Explanation, LocalRequest, explain};

#[derive(clap::Args)]
pub struct Explain {
    /// A file with the request's body, or - for standard input
    #[arg(long, value_name = "FILE")]
    body: PathBuf,
    /// The request's path, with any query [default: /v1/chat/completions]
    #[arg(long)]
    path: Option<String>,
    /// The request's method [default: POST]
    #[arg(long)]
    method: Option<String>,
    /// A header of the request; may be repeated
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The name of the key that sends it
    #[arg(long, value_name = "NAME")]
    key: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub async fn run(self, source: &Source) -> Result<()> {
        let request = self.request()?;
        let (config, mut problems) = read_config(source, None).await?;
        let services = Services::new(&config)?;
        if self.key.is_some() {
            services.load_stored_keys(false)?;
        }
        let generation = Generation::load(config, &services, None, &mut problems).await;
        let generation = generation.ok_or_else(|| source.report(&problems))?;
        let request = request.sent_by(&generation, self.key.as_deref())?;
        services.intents.adopt(generation.features.training_set.clone()).await?;
        while !services.intents.is_ready() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let explained = explain(Gateway::at_rest(services, generation), request).await;
        let text = match self.json {
            true => serde_json::to_string_pretty(&explained)?,
            false => in_words(&explained),
        };
        super::print(&text)
    }

    fn request(&self) -> Result<LocalRequest> {
        let mut body = Vec::new();
        let read = match self.body.as_os_str() == "-" {
            true => stdin().read_to_end(&mut body),
            false => File::open(&self.body).and_then(|mut file| file.read_to_end(&mut body)),
        };
        read.with_context(|| format!("cannot read {}", self.body.display()))?;
        let headers: Option<Vec<_>> = self.header.iter().map(|line| line.split_once(':')).collect();
        let headers = headers.context("write each --header as 'Name: value'")?;
        let (method, path) = (self.method.as_deref(), self.path.as_deref());
        LocalRequest::new(method, path, headers.into_iter(), body.into())
    }
}

fn in_words(explained: &Explanation) -> String {
    let mut lines = Vec::new();
    let mut section = |title: &str, content: Vec<String>| {
        if !content.is_empty() {
            lines.push(title.to_owned());
            lines.extend(content.iter().map(|line| format!("  {}", printable(line))));
        }
    };
    let pair = |name: &str, value: &Value| (!value.is_null()).then(|| format!("{name} = {value}"));
    let facts = explained.request.iter().filter_map(|(name, value)| pair(name, value));
    section("Request", facts.collect());
    let grounds = explained.intent.iter().filter_map(Value::as_object).flatten();
    section("Intent", grounds.filter_map(|(name, value)| pair(name, value)).collect());
    let rules = explained
        .rules
        .iter()
        .map(|rule| format!("{:11}  {}: {}", rule.outcome.replace('_', " "), rule.name, rule.why));
    section("Rules", rules.collect());
    let target = [explained.target.as_deref(), explained.reason].into_iter().flatten();
    let target = target.map(str::to_owned).reduce(|name, why| format!("{name}: {why}"));
    section("Target", target.into_iter().collect());
    section("Fallbacks", explained.fallbacks.clone());
    section("Steps", explained.steps.clone());
    let candidates = explained.candidates.iter().map(|candidate| {
        let is_first = explained.model.as_ref() == Some(&candidate.model);
        let state = candidate.why_not.as_deref().unwrap_or(candidate.state);
        format!("{}: {state}{}", candidate.model, if is_first { ", tried first" } else { "" })
    });
    section("Models", candidates.collect());
    let filters = explained.filters.iter().map(|filter| {
        let counts = filter.counts.iter().map(|(name, count)| format!(", {count} {name}"));
        format!("{}: {}{}", filter.name, filter.outcome, counts.collect::<String>())
    });
    section("Filters", filters.collect());
    if let Some(call) = &explained.upstream {
        let headers = call.headers.iter().map(|(name, value)| format!("{name}: {value}"));
        let head = [format!("{} {}", call.method, call.url)].into_iter().chain(headers);
        section("Upstream", head.chain(call.body.get().lines().map(str::to_owned)).collect());
        section("Dropped hints", call.dropped.clone());
    }
    let error = explained.error.iter().map(|error| format!("{}: {}", error.status, error.message));
    section("The client would get", error.collect());
    lines.join("\n")
}

/// Escapes control characters, so that a request's text cannot drive the terminal.
fn printable(line: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    line.chars().map(shown).collect()
}
