//! The state that outlives a reload.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{bookkeeping, shared_ledger};
use crate::access::Registry;
use crate::config::Config;
use crate::features::intent::Intents;
use crate::plugin::{Engine, Signatures};
use crate::sign_in::SignIn;
use crate::store::request_log::RequestLog;
use crate::store::{Ledger, Limits, Redis};
use crate::telemetry::Telemetry;
use crate::upstream::Clients;

/// What every generation of one process shares.
pub struct Services {
    pub engine: Engine,
    pub telemetry: Arc<Telemetry>,
    pub clients: Arc<Clients>,
    /// Loading a config asks no local server about its models.
    pub is_offline: bool,
    pub intents: Arc<Intents>,
    pub signatures: Arc<Signatures>,
    pub ledger: Arc<Ledger>,
    pub request_log: Arc<RequestLog>,
    pub limits: Arc<Limits>,
    pub registry: Arc<Registry>,
    pub sign_in: Arc<SignIn>,
    /// The Redis of `[cluster]`.
    pub cluster: Option<Arc<Redis>>,
}

impl Services {
    pub fn new(config: &Config) -> Result<Self> {
        let engine = Engine::new(&config.server.data_dir)?;
        let cluster = config.cluster.redis.as_ref().map(Redis::new).transpose();
        let cluster = cluster.context("cannot use `cluster.redis`")?;
        let (ledger, limits) = bookkeeping::open(config, cluster.as_ref())?;
        let registry = Registry::new(config)?;
        Ok(Self {
            engine,
            telemetry: Arc::default(),
            clients: Arc::default(),
            is_offline: false,
            intents: Intents::new(&config.server.data_dir),
            signatures: Arc::default(),
            ledger,
            request_log: RequestLog::new(config)?.into(),
            limits,
            sign_in: SignIn::new(config, registry.clone())?,
            registry,
            cluster,
        })
    }

    /// Reads the stored keys and teams, and the spending that their budgets need.
    pub fn load_stored_keys(&self, is_serving: bool) -> Result<()> {
        self.registry.load(is_serving)?;
        let has_budgets =
            self.registry.stored().records().any(|it| it.settings["budget"].is_object());
        if has_budgets && !self.limits.has_read_ledger() {
            bookkeeping::load_spending(&self.ledger, &self.limits);
        }
        Ok(())
    }

    /// Learns from PostgreSQL what has been spent, before the first request.
    pub async fn open_shared_ledger(&self) -> Result<()> {
        shared_ledger::open(&self.ledger, &self.limits).await
    }

    /// Exchanges spending with Redis: before the first request, and after the last.
    pub async fn sync_with_cluster(&self) {
        if let Some(cluster) = &self.limits.cluster {
            cluster.sync(&self.limits).await;
        }
    }

    pub(super) fn start_bookkeeping(&self) {
        self.ledger.start_journal();
        tokio::spawn(self.request_log.clone().keep_writing());
        let (ledger, limits) = (self.ledger.clone(), self.limits.clone());
        std::thread::spawn(move || bookkeeping::keep_ledger(&ledger, &limits));
        if self.ledger.is_shared() {
            let (ledger, limits) = (self.ledger.clone(), self.limits.clone());
            std::thread::spawn(move || shared_ledger::keep_in_step(&ledger, &limits));
        }
        let Some(cluster) = &self.limits.cluster else { return };
        tokio::spawn(cluster.clone().deliver());
        tokio::spawn(cluster.clone().keep_alive(self.limits.clone()));
    }

    /// Saves all usage. It must be called after the last request has been settled.
    pub async fn close_books(&self) -> Result<()> {
        self.sync_with_cluster().await;
        let deadline = Instant::now() + bookkeeping::LAST_CHANCE;
        while !bookkeeping::save(&self.ledger, &self.limits) {
            anyhow::ensure!(
                Instant::now() < deadline,
                "the ledger cannot be written, so the usage kept in memory is lost"
            );
            tokio::time::sleep(bookkeeping::FLUSH_INTERVAL).await;
        }
        shared_ledger::close(&self.ledger).await;
        self.ledger.close();
        Ok(())
    }
}
