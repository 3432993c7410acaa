//! Swapping in a changed config or plugin while the gateway serves.

mod changes;
mod checks;
mod watcher;

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Mutex;

pub use changes::read_finished;

use self::changes::{RETRY_INTERVAL, Unfinished};
use self::checks::{needing_restart, unfit_to_swap_in};
use self::watcher::Watcher;
use super::Gateway;
use super::admin_token::Token;
use super::diagnosis::read_config;
use super::generation::Generation;
use crate::config::{Config, Problem, Source, key_path};
use crate::features::intent::TrainingSet;
use crate::plugin::FileVersion;
use crate::telemetry::{ConfigNotices, Logger};

/// How long a reload waits for a writer that is about to finish.
const RELOAD_WRITER_WAIT: Duration = Duration::from_millis(500);

pub struct Reloader {
    gateway: Arc<Gateway>,
    /// The reference is weak, because dropping the logger at exit is what flushes it.
    logger: Weak<Logger>,
    path: PathBuf,
    /// The config that the process was started with.
    initial: Config,
    watcher: Watcher,
    /// The files of the last attempt, good or bad, as they were then. An attempt holds the lock.
    versions: Mutex<Vec<FileVersion>>,
}

impl Reloader {
    pub fn new(gateway: Arc<Gateway>, logger: &Arc<Logger>, source: &Source) -> Self {
        let (path, initial) = (source.path().to_owned(), gateway.snapshot().config.clone());
        // Compiling at start-up takes long enough for the file to have changed meanwhile.
        let unchanged = Source::read(&path).is_ok_and(|now| now.text() == source.text())
            && (initial.files.is_empty()
                || source.load().is_ok_and(|(now, _)| now.secrets() == initial.secrets()));
        let config = if unchanged { FileVersion::of(&path) } else { FileVersion::missing(&path) };
        let others = TrainingSet::files(&initial)
            .chain(&initial.files)
            .map(|path| FileVersion::of(path))
            .chain([config]);
        let others = others.chain(initial.catalog_files().map(|path| FileVersion::of(&path)));
        let versions: Vec<FileVersion> =
            gateway.snapshot().plugin_set.files().chain(others).collect();
        let watcher = Watcher::new();
        watcher.watch(versions.iter().map(|file| &file.path));
        let (logger, versions) = (Arc::downgrade(logger), Mutex::new(versions));
        let reloader = Self { gateway, logger, path, initial, watcher, versions };
        reloader.hide_generated_token();
        reloader
    }

    /// If this fails, the old generation keeps serving. Either way the outcome is logged.
    pub async fn reload(&self) -> Result<()> {
        let mut versions = self.versions.lock().await;
        let deadline = Instant::now() + RELOAD_WRITER_WAIT;
        let outcome = loop {
            let outcome = self.attempt(&mut versions).await;
            let unfinished = outcome.as_ref().err().and_then(|error| error.downcast_ref());
            let Some(Unfinished(path)) = unfinished else { break outcome };
            // The file now counts as changed, so closing it causes a reload.
            for file in versions.iter_mut().filter(|file| file.path == *path) {
                *file = FileVersion::missing(path);
            }
            if Instant::now() >= deadline {
                break outcome;
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        };
        let telemetry = &self.gateway.services.telemetry;
        match outcome {
            Ok(notices) => {
                telemetry.reloaded(Ok(notices));
                tracing::info!("config reloaded");
                Ok(())
            }
            Err(error) => {
                telemetry.reloaded(Err(error.to_string()));
                tracing::error!("reload failed, so the old config keeps serving: {error}");
                Err(error)
            }
        }
    }

    async fn attempt(&self, versions: &mut Vec<FileVersion>) -> Result<ConfigNotices> {
        let config_file = FileVersion::of(&self.path);
        versions.iter_mut().for_each(|file| *file = FileVersion::of(&file.path));
        // A rename or a swapped symlink may have put other files behind the same paths.
        self.watcher.watch(versions.iter().map(|file| &file.path));
        let source = Source::read(&self.path);
        self.ensure_finished(std::slice::from_ref(&config_file)).await?;
        let source = source?;
        let outcome = self.swap_in(&source, config_file, versions).await;
        if outcome.is_err()
            && let Some((refused, _)) = source.salvage()
        {
            self.revoke_unlisted(&refused);
        }
        outcome
    }

    async fn swap_in(
        &self,
        source: &Source,
        config_file: FileVersion,
        versions: &mut Vec<FileVersion>,
    ) -> Result<ConfigNotices> {
        let (config, mut problems) = read_config(source, Some(&self.gateway)).await?;
        let plugins = config.plugins.values().flat_map(|plugin| &plugin.path);
        let named: Vec<FileVersion> = plugins
            .chain(TrainingSet::files(&config).chain(&config.files))
            .map(|path| FileVersion::of(path))
            .collect();
        // These have been read by now, and must not have changed since the attempt began.
        let read = versions.iter().filter(|file| config.files.contains(&file.path));
        let read: Vec<FileVersion> = read.cloned().collect();
        // The catalogue's files have been read already, so their versions from before that count.
        let before = |path: PathBuf| {
            let known = versions.iter().find(|file| file.path == path);
            known.cloned().unwrap_or_else(|| FileVersion::of(&path))
        };
        let named = [named, config.catalog_files().map(before).collect()].concat();
        *versions = named.iter().cloned().chain([config_file]).collect();
        self.watcher.watch(versions.iter().map(|file| &file.path));
        self.ensure_finished(&read).await?;
        if let Some(problem) = unfit_to_swap_in(&self.initial, &config) {
            return Err(source.report(&[problem]).into());
        }
        self.ensure_finished(&named).await?;
        let (services, previous) = (&self.gateway.services, self.gateway.generation());
        let generation = Generation::load(config, services, Some(&previous), &mut problems).await;
        self.ensure_finished(&named).await?;
        let generation = generation.ok_or_else(|| source.report(&problems))?;
        services.intents.adopt(generation.features.training_set.clone()).await.map_err(
            |error| source.report(&[Problem::error(key_path!["intents"], format!("{error:#}"))]),
        )?;
        if generation.serves_nobody() {
            let message = "no key is left, so every request gets 401";
            let help = "add a key, or set `allow_anonymous = true` under `[server]`";
            problems.push(Problem::warning(key_path!["keys"], message).help(help));
        }
        let notices = ConfigNotices {
            warnings: (!problems.is_empty()).then(|| source.report(&problems).to_string()),
            needs_restart: needing_restart(&self.initial, &generation.config),
        };
        self.hide(generation.config.secrets());
        notices.warnings.iter().for_each(|warnings| tracing::warn!("{warnings}"));
        for key in &notices.needs_restart {
            tracing::warn!("`{key}` has changed, and takes effect only after a restart");
        }
        if let Some(logger) = self.logger.upgrade() {
            logger.set_level(generation.config.log.level);
        }
        let generation = Arc::new(generation);
        self.gateway.activate(generation.clone());
        self.hide_generated_token();
        generation.key_identities.save().await;
        Ok(notices)
    }

    /// A mistake elsewhere in the file must not keep a removed or replaced secret alive.
    fn revoke_unlisted(&self, refused: &Config) {
        for name in self.gateway.snapshot().keys.revoke_unlisted(&refused.keys) {
            tracing::warn!(key = &*name, "a key is revoked, as the file no longer lists it");
        }
        if self.gateway.admin_token.replace_configured(&refused.admin) {
            self.hide(refused.secrets());
        }
    }

    fn hide_generated_token(&self) {
        if let Token::Generated(token) = self.gateway.admin_token.current() {
            self.hide(vec![token.expose().to_owned()]);
        }
    }

    fn hide(&self, secrets: Vec<String>) {
        if let Some(logger) = self.logger.upgrade() {
            logger.set_secrets(secrets.clone());
        }
        self.gateway.services.telemetry.secrets.add(secrets);
    }
}
