//! A model's slots, queue and health. Kept by name, so that they carry over a reload.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::health::{Health, Standing};
use crate::config::{self, CircuitBreaker};
use crate::error::Error;
use crate::wit::host::ModelState;

pub struct Live {
    name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What the health is the health of.
    endpoint: Option<String>,
    probed: bool,
    capacity: Option<u32>,
    breaker: CircuitBreaker,
    in_flight: u32,
    /// By ticket, so in order of arrival.
    waiting: BTreeMap<u64, Arc<Waiter>>,
    health: Health,
}

/// A request may wait for several models. The first to take the sender serves it.
type Waiter = Mutex<Option<oneshot::Sender<Slot>>>;

/// One request's share of a model's capacity, given back on drop.
pub struct Slot {
    live: Arc<Live>,
    is_trial: bool,
}

/// A request's place in the queues of some full models, given up on drop.
pub struct Queued {
    ticket: u64,
    waiter: Arc<Waiter>,
    joined: Vec<Arc<Live>>,
    pub slot: oneshot::Receiver<Slot>,
}

impl Live {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), state: Mutex::default() }
    }

    pub fn configure(self: &Arc<Self>, model: &config::Model) {
        let mut state = self.state.lock();
        (state.capacity, state.breaker) = (model.capacity, model.circuit_breaker.clone());
        if state.endpoint != model.endpoint || state.probed != model.health_check.is_some() {
            (state.endpoint, state.probed) = (model.endpoint.clone(), model.health_check.is_some());
            state.health = Health::default();
        }
        drop(state);
        self.serve_queue();
    }

    pub fn standing(&self, now: Instant) -> Standing {
        self.state.lock().standing(now)
    }

    pub fn state(&self) -> ModelState {
        let state = self.state.lock();
        ModelState {
            healthy: !matches!(state.health.standing(Instant::now()), Standing::Out(_)),
            in_flight: state.in_flight,
            latency_ms: state.health.latency_ms,
            error_rate: state.health.error_rate,
        }
    }

    /// A slot, if the model is ready and nobody is waiting for it.
    pub fn try_acquire(self: &Arc<Self>, now: Instant) -> Option<Slot> {
        let mut state = self.state.lock();
        (state.standing(now) == Standing::Ready).then(|| self.take_slot(&mut state))
    }

    pub fn probed(self: &Arc<Self>, outcome: Result<(), String>) {
        if self.state.lock().health.probed(outcome.is_ok()) {
            match outcome {
                Ok(()) => {
                    tracing::warn!(model = self.name, "back in service: its health check passes")
                }
                Err(cause) => tracing::warn!(
                    model = self.name,
                    cause,
                    "out of service: its health check fails"
                ),
            }
        }
    }

    fn take_slot(self: &Arc<Self>, state: &mut State) -> Slot {
        state.in_flight += 1;
        Slot { live: self.clone(), is_trial: state.health.admit() }
    }

    /// Hands free slots to those waiting, oldest first.
    fn serve_queue(self: &Arc<Self>) {
        loop {
            let mut state = self.state.lock();
            if state.waiting.is_empty()
                || !state.has_room()
                || state.health.standing(Instant::now()) != Standing::Ready
            {
                return;
            }
            let Some(sender) =
                state.waiting.pop_first().and_then(|(_, waiter)| waiter.lock().take())
            else {
                continue;
            };
            let slot = self.take_slot(&mut state);
            drop(state);
            // If the waiter has just left, the slot drops here and goes to the next one.
            _ = sender.send(slot);
        }
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.capacity.is_none_or(|capacity| self.in_flight < capacity)
    }

    fn standing(&self, now: Instant) -> Standing {
        match self.health.standing(now) {
            Standing::Ready if !self.has_room() || !self.waiting.is_empty() => Standing::Full,
            standing => standing,
        }
    }
}

impl Slot {
    pub fn is_of(&self, live: &Arc<Live>) -> bool {
        Arc::ptr_eq(&self.live, live)
    }

    /// The model's first output, or its whole reply, came after `latency`.
    pub fn answered(&mut self, latency: Duration) {
        let mut state = self.live.state.lock();
        state.health.record_latency(latency);
        if std::mem::take(&mut self.is_trial) {
            state.health.end_trial(true);
            tracing::warn!(
                model = self.live.name,
                "breaker closed: the trial request was answered"
            );
        }
    }

    /// The reply is complete.
    pub fn succeeded(self) {
        self.live.state.lock().health.succeeded();
    }

    pub fn failed(self, error: &Error) {
        let state = &mut *self.live.state.lock();
        if error.kind.blames_model() && state.health.failed(error, &state.breaker) {
            tracing::warn!(model = self.live.name, cause = error.cause, "breaker opened");
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.live.state.lock();
        state.in_flight -= 1;
        if self.is_trial {
            state.health.end_trial(false);
        }
        if !state.waiting.is_empty() {
            drop(state);
            self.live.serve_queue();
        }
    }
}

impl Default for Queued {
    fn default() -> Self {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        let (sender, slot) = oneshot::channel();
        let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
        Self { ticket, waiter: Arc::new(Mutex::new(Some(sender))), joined: Vec::new(), slot }
    }
}

impl Queued {
    /// Joins a model's queue, or stays in it. False if `max_waiting` others are there.
    pub fn join(&mut self, live: &Arc<Live>, max_waiting: usize) -> bool {
        if !self.joined.iter().any(|joined| Arc::ptr_eq(joined, live)) {
            let mut state = live.state.lock();
            if state.waiting.len() >= max_waiting {
                return false;
            }
            state.waiting.insert(self.ticket, self.waiter.clone());
            self.joined.push(live.clone());
        }
        // A slot may have come free since the caller looked, or the model come back.
        live.serve_queue();
        true
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        for live in &self.joined {
            live.state.lock().waiting.remove(&self.ticket);
        }
    }
}
