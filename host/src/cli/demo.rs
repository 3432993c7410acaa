//! `agentrouter demo`.

use anyhow::Result;

use super::serve::{Origin, serve};
use crate::config::Source;

#[derive(clap::Args)]
pub struct Demo {
    /// The port to listen on; 0 picks free ones for the gateway and its admin listener
    #[arg(long, default_value_t = 8000)]
    port: u16,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let admin = if self.port == 0 { "admin.port = 0\n" } else { "" };
        let config = format!("server.port = {}\n{admin}{}", self.port, include_str!("demo.toml"));
        serve(&Source::new("demo.toml".into(), config), Origin::BuiltIn(greeting)).await
    }
}

fn greeting(url: &str) -> String {
    format!(
        r#"
Both models repeat what you send. Python goes to `coder`, and anything else to `general`. Try:

  curl -i {url}/v1/chat/completions -H 'Content-Type: application/json' \
    -d '{{"messages": [{{"role": "user", "content": "def add(a, b):"}}]}}'

"#
    )
}
