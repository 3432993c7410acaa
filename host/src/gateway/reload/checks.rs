//! Comparing a new config with the one that the process was started with.

use crate::config::{Config, Problem, key_path};

/// What is wrong only with a config that replaces a running one.
pub fn unfit_to_swap_in(initial: &Config, new: &Config) -> Option<Problem> {
    if new.upstreams().next().is_none() {
        let message = "the file has no models, as if it were half written";
        return Some(Problem::error(key_path!["model_list"], message));
    }
    // The file was checked for its own `host`, but the listener stays where it is.
    let stays_exposed = !initial.server.ip().is_loopback() && new.server.ip().is_loopback();
    (stays_exposed && new.keys.is_empty() && new.oidc.is_none() && !new.server.allow_anonymous)
        .then(|| {
            let message = format!(
                "there are no `[[keys]]`, and the gateway listens on {} until it is restarted",
                initial.server.host
            );
            Problem::error(key_path!["server", "host"], message).help("restart it, or add a key")
        })
}

pub fn needing_restart(old: &Config, new: &Config) -> Vec<&'static str> {
    macro_rules! changed {
        ($($table:ident.$key:ident),*) => {
            [$((old.$table.$key != new.$table.$key).then_some(concat!(stringify!($table), ".", stringify!($key)))),*]
        };
    }
    let changed = changed![
        server.host,
        server.port,
        server.workers,
        server.data_dir,
        server.tls,
        cluster.redis,
        database.url,
        admin.host,
        admin.port,
        telemetry.otlp_endpoint,
        log.format,
        log.file,
        log.rotation,
        log.max_size_mb,
        log.max_backups,
        log.max_age_days
    ];
    changed.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Source;

    #[test]
    fn keys_cannot_go_while_the_listener_stays_beyond_loopback() {
        let config = |more: &str| {
            let text = format!("{more}\n[[model_list]]\nname = 'm'\nmodel_type = 'echo'");
            Source::new("config.toml".into(), text).load().unwrap().0
        };
        let key = "[[keys]]\nname = 'alice'\nkey = 'secret-of-alice'";
        let exposed = config(&format!("server.host = '0.0.0.0'\n{key}"));
        assert!(unfit_to_swap_in(&exposed, &config("")).is_some());
        assert!(unfit_to_swap_in(&exposed, &config(key)).is_none());
        assert!(unfit_to_swap_in(&config(key), &config("")).is_none());
    }
}
