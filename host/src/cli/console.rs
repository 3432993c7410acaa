//! `agentrouter console`.

use anyhow::{Result, ensure};

use crate::admin::console_link;
use crate::config::{Admin, Source};
use crate::gateway::AdminToken;

#[derive(clap::Args)]
pub struct Console {
    /// Print only the admin token, for scripts
    #[arg(long)]
    token: bool,
}

impl Console {
    pub fn run(self, source: &Source) -> Result<()> {
        let (config, _) = source.load()?;
        let (admin, data_dir) = (&config.admin, &config.server.data_dir);
        let configured = admin.token.as_ref().map(|token| token.expose().to_owned());
        let token = configured.or_else(|| AdminToken::stored(data_dir));
        ensure!(
            token.is_some() || (config.keys.is_empty() && config.oidc.is_none()),
            "there is no token to read in {}: start the gateway, and run this as the same user",
            data_dir.display()
        );
        if self.token {
            return super::print(&token.unwrap_or_default());
        }
        let port = admin.port.unwrap_or(Admin::DEFAULT_PORT);
        ensure!(port != 0, "`admin.port` is 0, so only the gateway's own output has the address");
        super::print(&console_link(super::local_address(admin.ip(), port), token.as_deref()))
    }
}
