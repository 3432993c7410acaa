//! Checks who can reach the gateway: `[server]`, `[admin]` and `[[keys]]`.

use std::collections::HashMap;

use http::uri::Authority;
use sha2::{Digest, Sha256};

use super::{check_credential, check_names, check_sha256};
use crate::network::{parse_host, parse_network};
use crate::{Config, Model, Problem, Server, key_path};

pub(super) fn check(config: &Config, problems: &mut Vec<Problem>) {
    check_listeners(config, problems);
    problems.extend(check_anonymous(config));
    check_peers(&config.server, problems);
    check_keys(config, problems);
}

fn check_listeners(config: &Config, problems: &mut Vec<Problem>) {
    let (server, admin) = (&config.server, &config.admin);
    for (table, host) in [("server", &server.host), ("admin", &admin.host)] {
        if parse_host(host).is_none() {
            let problem =
                Problem::error(key_path![table, "host"], "expected an IP address or `localhost`");
            problems.push(
                problem.help("`0.0.0.0` listens on every interface; the port goes in `port`"),
            );
        }
    }
    problems.extend(check_credential(admin.token.as_ref(), key_path!["admin", "token"]));
    if !admin.ip().is_loopback() && admin.token.is_none() && config.oidc.is_none() {
        let problem = Problem::error(
            key_path!["admin", "host"],
            "beyond loopback, the admin listener needs a token",
        );
        problems.push(problem.help("set `token` under `[admin]`"));
    }
    let share_address =
        server.ip() == admin.ip() || server.ip().is_unspecified() || admin.ip().is_unspecified();
    if share_address && server.port != 0 && admin.port == Some(server.port) {
        let message = "`server.port` already uses this port";
        problems.push(Problem::error(key_path!["admin", "port"], message));
    }
}

fn check_anonymous(config: &Config) -> Option<Problem> {
    if config.server.ip().is_loopback() || !config.keys.is_empty() || config.awaits_keys() {
        return None;
    }
    let key = key_path!["server", "host"];
    let exposure =
        "listening beyond loopback with no `[[keys]]`: ANYONE who can reach this port can";
    let fix = "add a key with `agentrouter key new NAME`, or listen on 127.0.0.1";
    let is_at_risk = |model: &&Model| model.has_credentials() && !config.server.allow_anonymous;
    Some(match config.upstreams().find(is_at_risk) {
        Some(model) => {
            Problem::error(key, format!("{exposure} spend the credentials of `{}`", model.name))
                .help(format!("{fix}; `allow_anonymous = true` accepts the risk"))
        }
        None => Problem::warning(key, format!("{exposure} use every model")).help(fix),
    })
}

fn check_peers(server: &Server, problems: &mut Vec<Problem>) {
    for (index, network) in server.trusted_proxies.iter().enumerate() {
        if parse_network(network).is_none() {
            let message = "expected an IP address, or a network such as `10.0.0.0/8`";
            problems.push(Problem::error(key_path!["server", "trusted_proxies", index], message));
        }
    }
    for (index, origin) in server.cors_origins.iter().enumerate() {
        let is_host = |host: &str| !host.contains(['*', '@']) && host.parse::<Authority>().is_ok();
        if !origin
            .split_once("://")
            .is_some_and(|(scheme, host)| !scheme.is_empty() && is_host(host))
        {
            let message =
                "expected an origin such as `https://app.example.com`, with no path or wildcard";
            problems.push(Problem::error(key_path!["server", "cors_origins", index], message));
        }
    }
}

fn check_keys(config: &Config, problems: &mut Vec<Problem>) {
    check_names("keys", config.keys.iter().map(|key| &key.name), problems);
    let mut owners = HashMap::new();
    for (index, key) in config.keys.iter().enumerate() {
        let at = |field: &str| key_path!["keys", index, field];
        let identity = match (&key.key, &key.key_sha256) {
            (Some(secret), None) => Ok(("key", hex::encode(Sha256::digest(secret.expose())))),
            (None, Some(digest)) => Ok(("key_sha256", digest.clone())),
            (Some(_), Some(_)) => {
                Err(Problem::error(at("key_sha256"), "set `key` or `key_sha256`, not both"))
            }
            (None, None) => {
                Err(Problem::error(at("key"), "either `key` or `key_sha256` is required"))
            }
        };
        match identity {
            Ok((field, digest)) => problems.extend(owners.insert(digest, &key.name).map(|owner| {
                Problem::error(
                    at(field),
                    format!("`{owner}` has the same key, so the two cannot be told apart"),
                )
            })),
            Err(problem) => problems.push(problem),
        }
        problems.extend(check_credential(key.key.as_ref(), at("key")));
        problems.extend(check_sha256(key.key_sha256.as_deref(), at("key_sha256")));
    }
}
