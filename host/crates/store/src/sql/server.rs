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
        let (user, address) = address.split_at(address.find('@').map_or(0, |at| at + 1));
        let (places, database) = address.split_at(address.find('/').unwrap_or(address.len()));
        let (mut hosts, mut ports): (Vec<&str>, Vec<&str>) =
            places.split(',').map(split_port).unzip();
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            // In libpq these two replace the address's own. The driver would add them to it.
            if name == "host" {
                hosts = value.split(',').collect();
            } else if name == "port" {
                ports = vec![value];
            } else if !tls.set(name, &percent_decode_str(value).decode_utf8_lossy())? {
                others.push(pair.to_owned());
            }
        }
        others.extend(hosts.iter().filter(|it| !it.is_empty()).map(|host| format!("host={host}")));
        others.push(format!("port={}", ports.join(",")));
        let query = others.join("&").replace('@', "%40");
        let scheme = scheme.to_ascii_lowercase();
        let mut config: Config = format!("{scheme}://{user}{database}?{query}").parse()?;
        // The driver does no TLS to an address that has no name.
        if config.get_hosts().is_empty() {
            for address in Vec::from(config.get_hostaddrs()) {
                config.host(address.to_string());
            }
        }
        ensure!(!config.get_hosts().is_empty(), "it names no host");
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
        each.saturating_mul(self.config.get_hosts().len() as u32)
    }
}

/// A host without its brackets, and its port, which may be empty.
fn split_port(place: &str) -> (&str, &str) {
    let with_port = place.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
    let (host, port) = with_port.unwrap_or((place, ""));
    (host.trim_matches(['[', ']']), port)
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

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    #[test]
    fn hosts_and_ports_are_read_as_libpq_reads_them() {
        let (tcp, socket) = (|name: &str| Host::Tcp(name.into()), || Host::Unix("/run/pg".into()));
        let cases = [
            ("one/db", vec![tcp("one")], vec![5432]),
            ("one:1,[::1],[::2]:3/db", vec![tcp("one"), tcp("::1"), tcp("::2")], vec![1, 5432, 3]),
            ("one/db?port=6432", vec![tcp("one")], vec![6432]),
            ("/db?host=one,two&port=1,2", vec![tcp("one"), tcp("two")], vec![1, 2]),
            ("localhost:1/db?host=/run/pg", vec![socket()], vec![1]),
            ("%2Frun%2Fpg/db", vec![socket()], vec![5432]),
            ("/db?hostaddr=127.0.0.1", vec![tcp("127.0.0.1")], vec![5432]),
        ];
        for (rest, hosts, ports) in cases {
            let config = Server::parse(&format!("postgres://ann:a@b/c@{rest}")).unwrap().config;
            assert_eq!(
                (config.get_hosts(), config.get_ports()),
                (&hosts[..], &ports[..]),
                "{rest}"
            );
            assert_eq!(config.get_password(), Some("a@b/c".as_bytes()), "{rest}");
            assert_eq!(config.get_dbname(), Some("db"), "{rest}");
        }
        assert!(Server::parse("postgres:///db").is_err());
    }
}
