//! Reading `database.url`. No error quotes it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::tls::Tls;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// TCP keep-alives go out before NATs and load balancers silently forget an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(60);

pub struct Server {
    pub config: Config,
    pub tls: Tls,
}

impl Server {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").context("it is not a URL")?;
        let (address, query) = split_query(rest);
        // The driver would end the password at its first `@`.
        let address = address.replacen('@', "%40", address.matches('@').count().saturating_sub(1));
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if !tls.set(name, &percent_decode_str(value).decode_utf8_lossy())? {
                others.push(pair.replace('@', "%40"));
            }
        }
        let scheme = scheme.to_ascii_lowercase();
        let mut config: Config = format!("{scheme}://{address}?{}", others.join("&")).parse()?;
        ensure!(config.get_hosts().len() + config.get_hostaddrs().len() > 0, "it names no host");
        config.ssl_mode(tls.negotiation());
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.keepalives_idle(config.get_keepalives_idle().min(KEEP_ALIVE));
        if config.get_application_name().is_none() {
            config.application_name("agentrouter");
        }
        tls.check()?;
        Ok(Self { config, tls })
    }

    /// The driver's own limit covers only the TCP handshake with each host.
    pub fn connect_time(&self) -> Duration {
        let each = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME);
        each.saturating_mul(self.config.get_hosts().len().max(1) as u32)
    }
}

/// A `?` that was left unescaped in a password does not start the query.
fn split_query(rest: &str) -> (&str, &str) {
    let starts_query = |&(at, _): &(usize, &str)| {
        let (before, after) = (&rest[..at], &rest[at + 1..]);
        let name = after.split('=').next().unwrap_or_default();
        name.chars().all(|it| it.is_ascii_lowercase() || it == '_')
            && (before.contains(['@', '/']) || !after.contains('@'))
    };
    let start = rest.rmatch_indices('?').find(starts_query);
    start.map_or((rest, ""), |(at, _)| (&rest[..at], &rest[at + 1..]))
}
