//! What the gateway tells its operator: the log, metrics and traces.

mod export;
pub mod log;
mod log_output;
mod log_text;
mod metrics;
mod name;
mod plugin_calls;
mod rotation;
mod secrets;
mod spans;
mod summary;
mod trace;

use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::{Instant, SystemTime};

use parking_lot::Mutex;

pub use log::Logger;
pub use metrics::{BOUNDS_MS, Counter, Histogram, Metrics, NamedMetrics, Saving};
pub use name::Name;
pub use plugin_calls::PluginCalls;
pub use summary::{
    Attempt, Failure, FilterRun, LAST_OUTPUT, Miss, MissReason, ModelNames, Span, SpanDetail,
    Spans, Spend, Summary, excerpt, shortened,
};
pub use trace::{Trace, new_span_id};

use self::export::Exporter;
use self::secrets::Secrets;
use crate::config;
use crate::core::workers::PerWorker;

pub(crate) struct Telemetry {
    pub started: Instant,
    pub secrets: std::sync::Arc<Secrets>,
    pub reloads: Mutex<Reloads>,
    /// Each worker records into its own value, so only the admin API ever contends for a lock.
    workers: PerWorker<Mutex<Metrics>>,
    exporter: OnceLock<Exporter>,
}

#[derive(Default, Clone)]
pub(crate) struct Reloads {
    pub succeeded: u64,
    pub failed: u64,
    /// When the last reload ended, and its error if it failed.
    pub last: Option<(SystemTime, Option<String>)>,
    /// These are about the config in service, so a failed reload leaves them as they are.
    pub notices: ConfigNotices,
}

/// What an operator should know about a config that was accepted.
#[derive(Default, Clone)]
pub(crate) struct ConfigNotices {
    pub warnings: Option<String>,
    /// The settings whose new values are not in effect yet.
    pub needs_restart: Vec<&'static str>,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            started: Instant::now(),
            secrets: Default::default(),
            reloads: Mutex::default(),
            workers: PerWorker::default(),
            exporter: OnceLock::new(),
        }
    }
}

impl Telemetry {
    pub fn start_tracing(&self, config: &config::Telemetry) -> anyhow::Result<()> {
        if let Some(url) = config.traces_url() {
            _ = self.exporter.set(Exporter::start(url, self.secrets.clone())?);
        }
        Ok(())
    }

    pub fn is_tracing(&self) -> bool {
        self.exporter.get().is_some()
    }

    /// Counts the requests whose spans never reached the collector, if there is a collector.
    pub fn lost_traces(&self) -> Option<u64> {
        Some(self.exporter.get()?.lost.load(Ordering::Relaxed))
    }

    /// Sends the spans that are still queued, blocking the thread for a few seconds at most.
    pub fn flush(&self) {
        self.exporter.get().inspect(|exporter| exporter.flush());
    }

    pub fn record(&self, summary: &Summary) {
        if let Some(exporter) = self.exporter.get() {
            exporter.offer(summary);
        }
        self.workers.own().lock().count(summary);
    }

    pub fn reloaded(&self, outcome: Result<ConfigNotices, String>) {
        let reloads = &mut *self.reloads.lock();
        *if outcome.is_err() { &mut reloads.failed } else { &mut reloads.succeeded } += 1;
        let failure = outcome.map(|notices| reloads.notices = notices).err();
        reloads.last = Some((SystemTime::now(), failure));
    }

    /// The metrics of all workers, added up.
    pub fn metrics(&self) -> Metrics {
        let mut sum = Metrics::default();
        self.workers.iter().for_each(|worker| sum.merge(&worker.lock()));
        sum
    }
}
