//! The background work that keeps the ledger, the budgets and the cluster in step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Lasting;
use crate::config::Config;
use crate::store::{Cluster, Ledger, Limits, Redis};

/// Leaves time for the write itself within the second that `kill -9` may lose.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Reading other gateways' spending may take one part in this many of the time.
const READING_SHARE: u32 = 50;
/// How long a stopping gateway goes on trying a ledger that cannot be written.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Reads the ledger only if a budget needs it before the first request.
pub fn open(config: &Config, redis: Option<&Arc<Redis>>) -> Result<(Arc<Ledger>, Arc<Limits>)> {
    let ledger = Ledger::new(&config.server.data_dir)?;
    ledger.check_version()?;
    let limits = Limits::new(redis.map(|redis| Cluster::new(redis.clone(), &ledger.run)));
    if config.keys.iter().any(|key| key.budget.is_some()) {
        match ledger.others_spending() {
            Ok(others) => limits.learn(&others),
            Err(error) => tracing::error!(
                cause = format!("{error:#}"),
                "cannot read the ledger, so budgets leave out earlier spending until it can be read"
            ),
        }
    }
    Ok((Arc::new(ledger), Arc::new(limits)))
}

impl Lasting {
    pub(super) fn start_bookkeeping(&self) {
        let (ledger, limits) = (self.ledger.clone(), self.limits.clone());
        std::thread::spawn(move || keep_ledger(&ledger, &limits));
        let Some(cluster) = &self.limits.cluster else { return };
        let (ledger, limits) = (self.ledger.clone(), self.limits.clone());
        tokio::spawn(cluster.clone().deliver());
        tokio::spawn(cluster.clone().keep_alive(move || {
            let (ledger, accounts) = (ledger.clone(), limits.accounts());
            async move {
                let others = tokio::task::spawn_blocking(move || ledger.others_spending()).await;
                (accounts, others.ok().and_then(Result::ok).unwrap_or_default())
            }
        }));
    }

    /// For when the last request has been settled.
    pub async fn close_books(&self) -> Result<()> {
        if let Some(cluster) = &self.limits.cluster {
            cluster.flush().await;
        }
        let deadline = Instant::now() + LAST_CHANCE;
        while !self.ledger.flush() {
            anyhow::ensure!(
                Instant::now() < deadline,
                "the ledger cannot be written, so the usage kept in memory is lost"
            );
            tokio::time::sleep(FLUSH_INTERVAL).await;
        }
        self.ledger.close();
        Ok(())
    }
}

fn keep_ledger(ledger: &Ledger, limits: &Limits) {
    let (mut learnt, mut next_reading) = (None, Instant::now());
    loop {
        let began = Instant::now();
        if began >= next_reading
            && let Ok(revision) = ledger.revision()
            && revision != learnt
            && let Ok(others) = ledger.others_spending()
        {
            limits.learn(&others);
            (learnt, next_reading) = (revision, began + began.elapsed() * READING_SHARE);
        }
        std::thread::sleep(FLUSH_INTERVAL.saturating_sub(began.elapsed()));
        if !ledger.flush() {
            // Revisions of different connections cannot be compared.
            learnt = None;
        }
    }
}
