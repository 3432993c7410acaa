//! Whether a model should get requests: its probes, its breaker, and any wait that it asked for.

use std::time::Duration;

use tokio::time::Instant;

use crate::config::CircuitBreaker;
use crate::error::{Error, Kind};

const FAILED_PROBES_TO_TAKE_OUT: u32 = 3;
/// One reply's `Retry-After` must not take a model out for a day.
const MAX_COOLDOWN: Duration = Duration::from_secs(600);
/// The weight of the newest attempt in the recent latency and error rate.
const SMOOTHING: f64 = 0.2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Ready,
    /// Healthy, with every slot taken.
    Full,
    /// It asked us to wait until then.
    Cooling(Instant),
    /// Its probes fail, or its breaker is open until the given time.
    Out(Option<Instant>),
}

#[derive(Default)]
pub(super) struct Health {
    failed_probes: u32,
    failures_in_a_row: u32,
    open_until: Option<Instant>,
    trial_under_way: bool,
    cooling_until: Option<Instant>,
    pub latency_ms: Option<f64>,
    pub error_rate: f64,
}

impl Health {
    pub fn standing(&self, now: Instant) -> Standing {
        match (self.open_until, self.cooling_until) {
            _ if self.fails_probes() || self.trial_under_way => Standing::Out(None),
            (Some(until), _) if now < until => Standing::Out(Some(until)),
            (_, Some(until)) if now < until => Standing::Cooling(until),
            _ => Standing::Ready,
        }
    }

    pub fn fails_probes(&self) -> bool {
        self.failed_probes >= FAILED_PROBES_TO_TAKE_OUT
    }

    pub fn breaker(&self, now: Instant) -> &'static str {
        self.open_until.map_or("closed", |until| if now < until { "open" } else { "half-open" })
    }

    /// For a model that is ready. Returns whether this request is the open breaker's one trial.
    pub fn admit(&mut self) -> bool {
        self.trial_under_way = self.open_until.is_some();
        self.trial_under_way
    }

    /// Without an answer, as when the client left, the next request gets to be the trial.
    pub fn end_trial(&mut self, answered: bool) {
        self.trial_under_way = false;
        if answered {
            self.open_until = None;
        }
    }

    pub fn record_latency(&mut self, latency: Duration) {
        let newest = latency.as_secs_f64() * 1000.0;
        self.latency_ms =
            Some(self.latency_ms.map_or(newest, |recent| recent + SMOOTHING * (newest - recent)));
    }

    pub fn succeeded(&mut self) {
        self.failures_in_a_row = 0;
        self.error_rate -= SMOOTHING * self.error_rate;
    }

    /// Returns whether this failure opened the breaker.
    pub fn failed(&mut self, error: &Error, breaker: &CircuitBreaker) -> bool {
        let now = Instant::now();
        self.error_rate += SMOOTHING * (1.0 - self.error_rate);
        if let (Kind::Throttled, Some(wait)) = (error.kind, error.retry_after) {
            // It said when to come back, which the breaker could only guess.
            self.cooling_until = Some(now + wait.min(MAX_COOLDOWN));
            return false;
        }
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let opens = match self.open_until {
            Some(until) => until <= now,
            None => self.failures_in_a_row >= breaker.failure_threshold,
        };
        if opens {
            self.open_until = Some(now + Duration::from_millis(breaker.recovery_timeout_ms));
        }
        opens
    }

    /// Returns whether this probe took the model out or brought it back.
    pub fn probed(&mut self, passed: bool) -> bool {
        let was_out = self.fails_probes();
        self.failed_probes = if passed { 0 } else { self.failed_probes.saturating_add(1) };
        if passed && was_out {
            // The outage that opened the breaker is over, so its trial need not wait.
            self.open_until = self.open_until.map(|_| Instant::now());
        }
        was_out != self.fails_probes()
    }
}
