//! The keys and teams that are made while the gateway runs.
//!
//! The database holds them. Requests read only a copy in memory, which follows the database, and a
//! copy in `data_dir` stands in for a database that is away at start-up.

mod actor;
mod editor;
mod listing;
mod local_copy;
mod moving;
mod people;
mod tables;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arc_swap::ArcSwap;
use parking_lot::Mutex;

pub use self::actor::{Actor, Refused};
pub use self::editor::{Editor, Outcome};
pub use self::listing::{clashes, list};
pub use self::moving::{Copied, copy_entries};
pub use self::tables::{ALERT_MEMORY, AlertTurn, AuditQuery, SCHEMA};

use self::tables::Draft;
use super::keys::Keys;
use super::run_time::RunTimeKeys;
use super::stored::{Record, Stored};
use crate::config::Config;
use crate::store::sql::{Database, Engine, TooNew};

/// How often a gateway asks the database whether anything has changed.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long a change waits for those before it, which a silent database may hold up.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub struct Registry {
    database: Database,
    copy_path: PathBuf,
    /// A command makes no copy where no gateway has made one.
    is_serving: AtomicBool,
    stored: ArcSwap<Stored>,
    /// The run-time keys of each generation that is still in use.
    followers: Mutex<Vec<Weak<RunTimeKeys>>>,
    /// Held from reading the database to publishing, so that no older state replaces a newer one.
    turn: Mutex<()>,
    fault: Mutex<Option<String>>,
}

impl Registry {
    /// It reads nothing yet, and holds no key until it is loaded.
    pub fn new(config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            database: Database::new(config, &SCHEMA)?,
            copy_path: config.server.data_dir.join(local_copy::FILE_NAME),
            is_serving: AtomicBool::new(false),
            stored: ArcSwap::default(),
            followers: Mutex::default(),
            turn: Mutex::default(),
            fault: Mutex::default(),
        }))
    }

    /// Reads the database, or else the local copy, blocking the thread. It fails only on tables
    /// that a later release wrote.
    pub fn load(&self, is_serving: bool) -> Result<()> {
        self.is_serving.store(is_serving, Ordering::Relaxed);
        self.stored.store(Arc::new(local_copy::read(&self.copy_path)));
        match self.refresh() {
            Err(error) if error.is::<TooNew>() => Err(error.context("cannot read the stored keys")),
            _ => Ok(()),
        }
    }

    /// Takes in what has changed in the database, blocking the thread.
    pub fn refresh(&self) -> Result<()> {
        let _turn = self.turn.lock();
        let known = self.stored();
        let reading = match self.database.exists() {
            true => self.database.blocking_read(|tx| tables::read_if_changed(tx, &known)),
            false => self
                .check_not_lost()
                .map(|()| (known.version.as_deref() != Some("")).then(Stored::empty)),
        };
        let fault = reading.as_ref().err().map(|error| format!("{error:#}"));
        match (&fault, std::mem::replace(&mut *self.fault.lock(), fault.clone())) {
            (Some(cause), None) if known.is_known() => {
                tracing::error!(cause, "cannot read the stored keys; those last read keep working");
            }
            (Some(cause), None) => {
                tracing::error!(cause, "cannot read the stored keys; only the config's are served");
            }
            (None, Some(_)) => tracing::warn!("the stored keys are read again"),
            _ => {}
        }
        if let Some(stored) = reading? {
            self.publish(stored);
        }
        Ok(())
    }

    pub fn stored(&self) -> Arc<Stored> {
        self.stored.load_full()
    }

    /// Why the database could not be read when that was last tried.
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// Whether every gateway with this config sees the same tables.
    pub fn is_shared(&self) -> bool {
        self.database.engine() == Engine::Postgres
    }

    /// Has a generation's keys include the stored ones, now and after each change.
    pub fn attach(&self, keys: &Keys) {
        let mut followers = self.followers.lock();
        keys.run_time.adopt(self.stored());
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&keys.run_time));
    }

    /// The ids of the people who have keys.
    pub fn owners(&self) -> Vec<String> {
        let stored = self.stored();
        let owners = stored.keys.values().filter_map(|key| key.owner.clone());
        owners.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }

    /// Revokes a person's keys, but for those in `kept_teams`. Returns how many it revoked.
    pub async fn revoke_owned(
        self: &Arc<Self>,
        actor: &str,
        owner: &str,
        kept_teams: &[Arc<str>],
    ) -> Result<usize> {
        let (registry, actor) = (self.clone(), Actor::Admin(actor.into()));
        let (owner, kept_teams) = (owner.to_owned(), kept_teams.to_vec());
        let revoke = move |draft: &mut Draft| {
            let is_kept = |key: &Record| kept_teams.iter().any(|it| Some(&**it) == key.team());
            let owned = draft.stored.keys.values().filter(|key| key.is_owned_by(&owner));
            let lost: Vec<_> = owned.filter(|key| !is_kept(key)).cloned().collect();
            lost.iter().try_for_each(|key| draft.remove(key)).map(|()| lost.len())
        };
        match self.database.exists() {
            true => tokio::task::spawn_blocking(move || registry.change(&actor, revoke)).await?,
            false => Ok(0),
        }
    }

    /// Runs `edit` on the newest state, with no other change on any gateway meanwhile. What it does
    /// holds on this gateway when this returns.
    fn change<T>(&self, actor: &Actor, edit: impl FnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let _turn = self.turn.try_lock_for(MAX_WAIT).context("the database does not answer")?;
        self.check_not_lost()?;
        let known = self.stored();
        let (outcome, stored) = self.database.blocking_transact(|tx| {
            let mut draft = Draft::begin(tx, &known, actor)?;
            Ok((edit(&mut draft)?, draft.stored))
        })?;
        if stored.version != known.version {
            self.publish(stored);
        }
        Ok(outcome)
    }

    /// A file that has gone counts as away. A write would put an empty one in its place, and so end
    /// every key.
    fn check_not_lost(&self) -> Result<()> {
        ensure!(
            self.database.exists() || self.stored().records().next().is_none(),
            "access.sqlite is missing; restore it, or to do without its keys, stop the gateway and \
             remove {}",
            self.copy_path.display()
        );
        Ok(())
    }

    fn publish(&self, mut stored: Stored) {
        // An emptied or replaced database must not open the gateway to everyone.
        stored.had_keys |= self.stored().had_keys;
        let stored = Arc::new(stored);
        {
            let followers = self.followers.lock();
            self.stored.store(stored.clone());
            followers.iter().filter_map(Weak::upgrade).for_each(|keys| keys.adopt(stored.clone()));
        }
        let is_serving = self.is_serving.load(Ordering::Relaxed);
        if (is_serving && self.database.exists()) || self.copy_path.exists() {
            local_copy::write(&self.copy_path, &stored);
        }
    }
}
