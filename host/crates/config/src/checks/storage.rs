//! Checks what the gateway reads and stores: `[cache]`, `[cluster]`, `[database]`,
//! `[request_log]` and `[plugins]`.

use http::uri::Authority;

use super::models::check_headers;
use super::{check_credential, check_sha256};
use crate::{CacheType, Config, Endpoint, KeyPath, Problem, Redis, RedisTopology, key_path};

pub(super) fn check(config: &Config, problems: &mut Vec<Problem>) {
    let key = key_path!["cache", "redis"];
    match (config.cache.r#type, &config.cache.redis) {
        (CacheType::Redis, Some(redis)) => problems.extend(check_redis(redis, &key)),
        (CacheType::Redis, None) => problems.push(
            Problem::error(key, r#"required with `type = "redis"`"#)
                .help(r#"add `redis = { addr = "127.0.0.1:6379" }`"#),
        ),
        (CacheType::Memory, Some(_)) => {
            problems
                .push(Problem::warning(key, r#"has no effect without `type = "redis"`"#).on_key());
        }
        (CacheType::Memory, None) => {}
    }
    let cluster = config.cluster.redis.as_ref();
    problems.extend(cluster.and_then(|redis| check_redis(redis, &key_path!["cluster", "redis"])));
    if let Some(url) = &config.database.url {
        let scheme = url.expose().trim().split_once("://").map(|it| it.0.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("postgres" | "postgresql")) {
            let fault = "expected a URL that starts with `postgres://` or `postgresql://`";
            let problem = Problem::error(key_path!["database", "url"], fault);
            problems.push(problem.help("leave it out to keep SQLite files in `server.data_dir`"));
        }
    }
    let keys = config.keys.iter().map(|key| key.capture);
    let mut overrides = keys.chain(config.teams.iter().map(|team| team.capture));
    let is_captured = config.request_log.capture || overrides.any(|it| it == Some(true));
    if is_captured && !config.request_log.is_on() {
        let fault = "with 0 nothing is stored, so `capture` has no effect";
        problems.push(Problem::warning(key_path!["request_log", "days"], fault));
    }
    for (name, plugin) in &config.plugins {
        problems
            .extend(check_sha256(plugin.sha256.as_deref(), key_path!["plugins", name, "sha256"]));
        for (service_name, service) in &plugin.services {
            let (key, service) =
                (key_path!["plugins", name, "services", service_name], service.settings());
            let fault = Endpoint::parse(&service.url).err();
            problems.extend(fault.map(|fault| Problem::error(key.join("url"), fault)));
            problems.extend(check_credential(service.api_key.as_ref(), key.join("api_key")));
            check_headers(&service.headers, &key.join("headers"), problems);
        }
    }
}

fn check_redis(redis: &Redis, key: &KeyPath) -> Option<Problem> {
    let is_address = |addr: &str| {
        let has_both = |addr: Authority| !addr.host().is_empty() && addr.port_u16().is_some();
        !addr.contains('@') && addr.parse().is_ok_and(has_both)
    };
    let (field, fault) = match (&redis.addr, &redis.url) {
        (Some(_), Some(_)) => ("url", "set `addr` or `url`, not both"),
        (None, None) => ("addr", "either `addr` or `url` is required"),
        (Some(addr), None) if !is_address(addr) => {
            ("addr", "expected `host:port`; a URL goes in `url`")
        }
        (addr, _) => match redis.address().map(|address| address.topology) {
            Err(fault) => (if addr.is_some() { "addr" } else { "url" }, fault),
            Ok(RedisTopology::Single | RedisTopology::Cluster)
                if redis.sentinel_password.is_some() =>
            {
                ("sentinel_password", "needs a `url` that starts with `redis+sentinel://`")
            }
            Ok(_) => return None,
        },
    };
    Some(Problem::error(key.join(field), fault))
}
