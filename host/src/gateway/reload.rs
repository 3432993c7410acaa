//! Swapping in a changed config or plugin while the gateway serves.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use tokio::sync::Mutex;

use super::{Gateway, Snapshot};
use crate::config::{Config, Problem, Report, Source, key_path};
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
    read: Mutex<Vec<Stamped>>,
}

/// A file with its inode, size and time of change; none if it is missing.
type Stamped = (PathBuf, Option<(u64, u64, Option<SystemTime>)>);

fn stamp(path: &Path) -> Stamped {
    (
        path.to_owned(),
        path.metadata().ok().map(|file| (file.ino(), file.len(), file.modified().ok())),
    )
}

fn stamp_plugins(config: &Config) -> impl Iterator<Item = Stamped> {
    config.plugins.values().map(|plugin| stamp(&plugin.path))
}

impl Reloader {
    pub fn new(gateway: Arc<Gateway>, logger: &Arc<Logger>, source: &Source) -> Self {
        let (path, initial) = (source.path().to_owned(), gateway.snapshot().config.clone());
        // Compiling at start-up takes long enough for the file to have changed meanwhile.
        let unchanged = Source::read(&path).is_ok_and(|now| now.text() == source.text());
        let config = if unchanged { stamp(&path) } else { (path.clone(), None) };
        let read = Mutex::new(stamp_plugins(&initial).chain([config]).collect());
        Self { gateway, logger: Arc::downgrade(logger), path, initial, read }
    }

    /// Reloads whenever one of the files changes.
    pub async fn watch(self: Arc<Self>) {
        let mut last_look = Vec::new();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let read = self.read.lock().await.clone();
            let look: Vec<Stamped> = read.iter().map(|(path, _)| stamp(path)).collect();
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
        match &outcome {
            Ok(()) => tracing::info!("config reloaded"),
            Err(report) => {
                tracing::error!("reload failed, so the old config keeps serving: {report}")
            }
        }
        outcome
    }

    async fn attempt(&self, read: &mut Vec<Stamped>) -> Result<(), Report> {
        let config_file = stamp(&self.path);
        read.iter_mut().for_each(|file| *file = stamp(&file.0));
        let source = Source::read(&self.path)?;
        let (config, mut problems) = source.load()?;
        *read = stamp_plugins(&config).chain([config_file]).collect();
        if config.model_list.is_empty() {
            let problem = Problem::error(
                key_path!["model_list"],
                "the file has no models, as if it were half written",
            );
            return Err(source.report(&[problem]));
        }
        let previous = self.gateway.snapshot();
        let snapshot =
            Snapshot::load(config, &self.gateway.lasting, Some(&previous), &mut problems).await;
        let snapshot = snapshot.ok_or_else(|| source.report(&problems))?;
        if !problems.is_empty() {
            tracing::warn!("{}", source.report(&problems));
        }
        for key in needing_restart(&self.initial, &snapshot.config) {
            tracing::warn!("`{key}` has changed, and takes effect only after a restart");
        }
        if let Some(logger) = self.logger.upgrade() {
            logger.set_level(snapshot.config.log.level);
            logger.set_secrets([previous.config.secrets(), snapshot.config.secrets()].concat());
        }
        self.gateway.activate(Arc::new(snapshot));
        Ok(())
    }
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
        admin.host,
        admin.port,
        log.format,
        log.file,
        log.rotation,
        log.max_size_mb,
        log.max_backups,
        log.max_age_days
    ];
    changed.into_iter().flatten().collect()
}
