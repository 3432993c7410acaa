//! The running gateway: one generation of the config at a time, and the state that outlives it.

mod admin_token;
mod alerts;
mod bookkeeping;
mod capabilities;
mod diagnosis;
mod discovery;
mod generation;
mod hash_key;
mod key_identities;
mod reload;
mod secret_file;
mod services;
mod shared_ledger;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::task::JoinSet;

pub use admin_token::{AdminToken, Token};
pub use diagnosis::read_config;
pub use generation::Generation;
pub use reload::{Reloader, read_finished};
pub use services::Services;

use crate::access::{POLL_INTERVAL, Terms};
use crate::dispatch::Snapshot;
use crate::upstream::watch_health;

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Gateway {
    generation: ArcSwap<Generation>,
    pub services: Services,
    pub admin_token: AdminToken,
    /// Held while the admin token is set, so that it fits the generation that is served.
    activation: Mutex<()>,
    health_checks: Mutex<JoinSet<()>>,
    draining: AtomicBool,
}

impl Gateway {
    /// Starts its background work on the current runtime.
    pub fn start(services: Services, generation: Generation) -> Arc<Self> {
        let gateway = Self::at_rest(services, generation);
        gateway.activate(gateway.generation());
        gateway.services.start_bookkeeping();
        gateway.services.sign_in.start();
        let follower = gateway.clone();
        std::thread::spawn(move || follower.follow_stored_keys());
        tokio::spawn(alerts::watch(gateway.clone()));
        tokio::spawn(gateway.clone().sweep_sessions());
        tokio::spawn(gateway.clone().follow_local_servers());
        gateway
    }

    /// A gateway without background work, which therefore probes no model and writes no ledger.
    pub fn at_rest(services: Services, generation: Generation) -> Arc<Self> {
        services.telemetry.secrets.add(generation.config.secrets());
        Arc::new(Self {
            admin_token: AdminToken::new(&generation.config.server.data_dir),
            generation: ArcSwap::from_pointee(generation),
            services,
            activation: Mutex::default(),
            health_checks: Mutex::default(),
            draining: AtomicBool::new(false),
        })
    }

    pub fn generation(&self) -> Arc<Generation> {
        self.generation.load_full()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.generation.load().snapshot.clone()
    }

    pub fn begin_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
        self.generation().features.prompt_caches.follow(None);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        !self.is_draining()
            && self.services.intents.is_ready()
            && !self.refuses_budgets()
            && !self.knows_no_keys()
    }

    /// Whether there are keys with a budget, and their earlier spending is not known.
    pub fn refuses_budgets(&self) -> bool {
        !self.services.limits.knows_spending() && {
            let (keys, has_budget) =
                (&self.snapshot().keys, |terms: &Terms| terms.budget.is_some());
            !keys.matching(|key| key.all_terms().any(has_budget)).is_empty()
        }
    }

    /// Whether the stored keys cannot be read, and the config has neither keys nor an issuer.
    pub fn knows_no_keys(&self) -> bool {
        let Snapshot { keys, config, .. } = &*self.snapshot();
        !keys.are_known() && keys.is_empty() && config.oidc.is_none()
    }

    /// Has the admin listener follow a change of the stored keys. Returns whether it has now begun
    /// to ask for a token.
    pub fn guard_admin(&self) -> bool {
        let _activation = self.activation.lock();
        let (snapshot, before) = (self.snapshot(), self.admin_token.current());
        // A configured token does not depend on keys, and a refused reload may have replaced it.
        if snapshot.config.admin.token.is_some()
            || snapshot.keys.are_required() != (before == Token::NotNeeded)
        {
            return false;
        }
        self.admin_token.configure(&snapshot.config.admin, snapshot.keys.are_required());
        let Token::Generated(token) = self.admin_token.current() else { return false };
        self.services.telemetry.secrets.add(vec![token.expose().to_owned()]);
        true
    }

    fn follow_stored_keys(&self) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            // The registry logs a failure.
            if self.services.registry.refresh().is_ok() {
                self.guard_admin();
            }
        }
    }

    fn activate(&self, generation: Arc<Generation>) {
        let models = generation.routing.targets.models();
        models.iter().for_each(|model| model.scheduler.configure(&model.config));
        let probed =
            models.into_iter().filter(|it| it.config.enabled && it.config.health_check.is_some());
        // Dropping the old set cancels its checks.
        *self.health_checks.lock() = probed.map(watch_health).collect();
        let _activation = self.activation.lock();
        // The admin listener must be guarded before it can act as any of the new keys.
        self.admin_token.configure(&generation.config.admin, generation.keys.are_required());
        self.services.sign_in.configure(generation.config.oidc.as_ref());
        generation.features.prompt_caches.follow(Some(&generation.snapshot));
        self.services.request_log.configure(generation.config.request_log);
        self.generation.store(generation);
    }

    async fn sweep_sessions(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.generation().features.sessions.logs.sweep().await;
        }
    }
}
