//! `agentrouter connect`: the settings that point a client at this gateway.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config::Source;
use crate::connect::{Client, Settings, default_model, origin};
use crate::upstream::{Clients, LocalServers};

#[derive(clap::Args)]
pub struct Connect {
    client: Client,
    /// The target to ask for; by default `routing.default_model`, else the first
    #[arg(long)]
    model: Option<String>,
    /// The target for side tasks, such as titles and commit messages; by default the same
    #[arg(long)]
    small_model: Option<String>,
}

impl Connect {
    pub async fn run(&self, source: &Source) -> Result<()> {
        let (config, _) = source.load()?;
        let model = self.model.as_deref().or(default_model(&config));
        let model = model.context("the config has no default model: name one with --model")?;
        let servers = LocalServers::new(&config, &Clients::default(), None);
        servers.refresh(Duration::ZERO).await;
        let origin = origin(&config, super::local_address(config.server.ip(), config.server.port));
        let needs_key = !config.keys.is_empty()
            || config.awaits_keys()
            || super::entries::has_had_keys(&config)?;
        let of = |model| Settings::new(&config, &servers, &origin, needs_key, model);
        let (settings, small) = (of(model)?, of(self.small_model.as_deref().unwrap_or(model))?);
        ensure!(
            self.small_model.is_none()
                || !matches!(self.client, Client::Codex | Client::Gemini | Client::Openai),
            "this client has no setting for side tasks: leave out --small-model"
        );
        println!("{}", settings.text(self.client, &small));
        if settings.context_window.is_none() {
            let advice = "Set `context_window` on the model in the gateway's config, so that clients know when to compact.";
            match self.client {
                // JSON has no comments.
                Client::Opencode | Client::Qwen => eprintln!("{advice}"),
                _ => println!("# {advice}"),
            }
        }
        Ok(())
    }
}
