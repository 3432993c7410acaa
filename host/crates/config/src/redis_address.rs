//! Where a Redis is: one server, the Sentinels that watch one, or some nodes of a Redis Cluster.

use percent_encoding::percent_decode_str;
use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

use crate::{Redis, Secret};

const SCHEMES: &str = "expected a URL that starts with `redis://`, `redis+sentinel://` or \
                       `redis+cluster://`, or with `rediss` in place of `redis` for TLS";
const MALFORMED: &str = "expected a URL with a host, and a port and a database that are numbers; \
                         characters such as `/`, `?` and `#` in a password must be percent-encoded";
const SENTINEL_PORT: u16 = 26379;

pub struct RedisAddress {
    /// At least one. Each has the credentials and the database number of the data.
    pub nodes: Vec<ConnectionInfo>,
    pub topology: RedisTopology,
}

pub enum RedisTopology {
    /// The one node may yet turn out to be part of a Redis Cluster.
    Single,
    Cluster,
    /// The nodes are Sentinels.
    Sentinel {
        /// The name under which they watch the primary.
        name: String,
        /// What the Sentinels themselves ask for.
        credentials: RedisConnectionInfo,
    },
}

/// No fault quotes the URL, which may hold a password.
type Result<T> = std::result::Result<T, &'static str>;

impl Redis {
    pub fn address(&self) -> Result<RedisAddress> {
        let mut address = match (&self.url, self.addr.as_deref()) {
            (Some(url), _) => parse(url.expose().trim())?,
            (None, addr) => parse(&format!("redis://{}", addr.unwrap_or("127.0.0.1")))?,
        };
        for node in &mut address.nodes {
            let mut settings = with_password(node.redis_settings().clone(), &self.password);
            if let Some(db) = self.db {
                settings = settings.set_db(db.into());
            }
            *node = node.clone().set_redis_settings(settings);
        }
        if let RedisTopology::Sentinel { credentials, .. } = &mut address.topology {
            *credentials = with_password(credentials.clone(), &self.sentinel_password);
        }
        Ok(address)
    }
}

fn with_password(settings: RedisConnectionInfo, password: &Option<Secret>) -> RedisConnectionInfo {
    match password.as_ref().map(Secret::expose) {
        None | Some("") => settings,
        Some(password) => settings.set_password(password),
    }
}

fn parse(url: &str) -> Result<RedisAddress> {
    let (scheme, rest) = url.split_once("://").ok_or(SCHEMES)?;
    let scheme = scheme.to_ascii_lowercase();
    let (scheme, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
    if !matches!(scheme, "redis" | "rediss" | "valkey" | "valkeys") {
        return Err(SCHEMES);
    }
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (user, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Part of a password would otherwise be taken for a host or a name, and shown in errors.
    if path.contains('@') {
        return Err(MALFORMED);
    }
    let (topology, db) = match kind {
        "" if hosts.contains(',') => {
            return Err("several hosts need `redis+cluster://` or `redis+sentinel://`");
        }
        "" => {
            let node = url.into_connection_info().map_err(|_| MALFORMED)?;
            return Ok(RedisAddress { nodes: vec![node], topology: RedisTopology::Single });
        }
        "cluster" if query.is_empty() => (RedisTopology::Cluster, path.trim_matches('/')),
        "cluster" => return Err("a Redis Cluster's URL takes no parameters"),
        "sentinel" => sentinel(path.trim_matches('/'), query)?,
        _ => return Err(SCHEMES),
    };
    let node = |host: &str| {
        let host = host.trim();
        let has_port = host.contains(':') && !host.ends_with(']');
        let port = match kind == "sentinel" && !has_port {
            true => format!(":{SENTINEL_PORT}"),
            false => String::new(),
        };
        format!("{scheme}://{user}{host}{port}/{db}").into_connection_info().map_err(|_| MALFORMED)
    };
    Ok(RedisAddress { nodes: hosts.split(',').map(node).collect::<Result<_>>()?, topology })
}

/// Also returns the database number, which may be empty.
fn sentinel<'a>(path: &'a str, query: &str) -> Result<(RedisTopology, &'a str)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (name, db) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() || name.contains('#') {
        return Err("expected the primary's name after the hosts, as in \
                    `redis+sentinel://HOST:PORT,HOST:PORT/NAME`");
    }
    let mut credentials = RedisConnectionInfo::default();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        credentials = match parameter.split_once('=') {
            Some(("sentinel_username" | "sentinel_password", "")) => credentials,
            Some(("sentinel_username", value)) => credentials.set_username(decoded(value)),
            Some(("sentinel_password", value)) => credentials.set_password(decoded(value)),
            _ => {
                return Err("the parameters are `sentinel_username` and `sentinel_password`; \
                            a database number follows the name, as in `/NAME/2`");
            }
        };
    }
    Ok((RedisTopology::Sentinel { name: decoded(name), credentials }, db))
}

impl RedisAddress {
    pub(crate) fn passwords(&self) -> Vec<String> {
        let of_sentinels = match &self.topology {
            RedisTopology::Sentinel { credentials, .. } => credentials.password(),
            _ => None,
        };
        let of_data = self.nodes[0].redis_settings().password();
        of_data.into_iter().chain(of_sentinels).map(str::to_owned).collect()
    }
}
