//! Swapping in a changed config or plugin while the gateway serves.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::Mutex;

use super::{Gateway, Snapshot, read_config};
use crate::config::{Config, Problem, Report, Source, key_path};
use crate::intent::Syllabus;
use crate::plugin::Stamp;
use crate::telemetry::log::Logger;

/// Looking at the files, unlike being told of events, sees through renames, swapped symlinks and
/// mounted volumes. A change counts once it has stood for one interval, so that a file is not
/// read while it is being written.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Reloader {
    gateway: Arc<Gateway>,
    /// Weak, because dropping the logger at exit is what flushes it.
    logger: Weak<Logger>,
    path: PathBuf,
    /// What the process was started with.
    initial: Config,
    /// The files of the last attempt, good or bad, as they were then. Held during an attempt.
    read: Mutex<Vec<Stamp>>,
}

impl Reloader {
    pub fn new(gateway: Arc<Gateway>, logger: &Arc<Logger>, source: &Source) -> Self {
        let (path, initial) = (source.path().to_owned(), gateway.snapshot().config.clone());
        // Compiling at start-up takes long enough for the file to have changed meanwhile.
        let unchanged = Source::read(&path).is_ok_and(|now| now.text() == source.text());
        let config = if unchanged { Stamp::of(&path) } else { Stamp::missing(&path) };
        let others = Syllabus::files(&initial).map(|path| Stamp::of(path)).chain([config]);
        let read = Mutex::new(gateway.snapshot().catalog.files().chain(others).collect());
        Self { gateway, logger: Arc::downgrade(logger), path, initial, read }
    }

    /// Reloads whenever one of the files changes.
    pub async fn watch(self: Arc<Self>) {
        let mut last_look = Vec::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let read = self.read.lock().await.clone();
            let look: Vec<Stamp> = read.iter().map(|file| Stamp::of(&file.path)).collect();
            if look != read && look == last_look {
                _ = self.reload().await;
            }
            last_look = look;
        }
    }

    /// On failure the old snapshot keeps serving. Either way the outcome is logged.
    pub async fn reload(&self) -> Result<(), Report> {
        let mut read = self.read.lock().await;
        let outcome = self.attempt(&mut read).await;
        self.gateway.lasting.telemetry.reloaded(outcome.as_ref().err().map(Report::to_string));
        match &outcome {
            Ok(()) => tracing::info!("config reloaded"),
            Err(report) => {
                tracing::error!("reload failed, so the old config keeps serving: {report}")
            }
        }
        outcome
    }

    async fn attempt(&self, read: &mut Vec<Stamp>) -> Result<(), Report> {
        let config_file = Stamp::of(&self.path);
        read.iter_mut().for_each(|file| *file = Stamp::of(&file.path));
        let source = Source::read(&self.path)?;
        let (config, mut problems) = read_config(&source, Some(&self.gateway)).await?;
        let plugins = config.plugins.values().map(|plugin| Stamp::of(&plugin.path));
        let examples = Syllabus::files(&config).map(|path| Stamp::of(path));
        *read = plugins.chain(examples).chain([config_file]).collect();
        if let Some(problem) = unfit_to_swap_in(&self.initial, &config) {
            return Err(source.report(&[problem]));
        }
        let previous = self.gateway.snapshot();
        let snapshot =
            Snapshot::load(config, &self.gateway.lasting, Some(&previous), &mut problems).await;
        let snapshot = snapshot.ok_or_else(|| source.report(&problems))?;
        let learned = self.gateway.lasting.intents.adopt(snapshot.syllabus.clone()).await;
        learned.map_err(|error| {
            source.report(&[Problem::error(key_path!["intents"], format!("{error:#}"))])
        })?;
        if !problems.is_empty() {
            tracing::warn!("{}", source.report(&problems));
        }
        for key in needing_restart(&self.initial, &snapshot.config) {
            tracing::warn!("`{key}` has changed, and takes effect only after a restart");
        }
        if let Some(logger) = self.logger.upgrade() {
            logger.set_level(snapshot.config.log.level);
            logger.set_secrets(snapshot.config.secrets());
        }
        self.gateway.lasting.telemetry.secrets.add(snapshot.config.secrets());
        self.gateway.activate(Arc::new(snapshot));
        Ok(())
    }
}

/// What is wrong only with a config that replaces a running one.
fn unfit_to_swap_in(initial: &Config, new: &Config) -> Option<Problem> {
    if new.model_list.is_empty() {
        let message = "the file has no models, as if it were half written";
        return Some(Problem::error(key_path!["model_list"], message));
    }
    // The file was checked for its own `host`, but the listener stays where it is.
    let stays_exposed = !initial.server.ip().is_loopback() && new.server.ip().is_loopback();
    (stays_exposed && new.keys.is_empty() && !new.server.allow_anonymous).then(|| {
        let message = format!(
            "there are no `[[keys]]`, and the gateway listens on {} until it is restarted",
            initial.server.host
        );
        Problem::error(key_path!["server", "host"], message).help("restart it, or add a key")
    })
}

fn needing_restart(old: &Config, new: &Config) -> Vec<&'static str> {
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
