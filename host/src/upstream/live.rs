//! A model's slots, queue and health. Kept by name, so that they carry over a reload.

mod shared;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::Vitals;
use super::health::{Health, Standing};
use crate::config::{self, CircuitBreaker};
use crate::error::Error;
use crate::store::{Cluster, SharedSlot};
use crate::wit::host::ModelState;

pub struct Live {
    name: String,
    state: Mutex<State>,
    cluster: Option<Arc<Cluster>>,
    /// Wakes the task that watches the cluster.
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// What the health is the health of.
    endpoint: Option<String>,
    probed: bool,
    capacity: Option<u32>,
    breaker: CircuitBreaker,
    in_flight: u32,
    /// Other gateways hold the rest of the capacity.
    is_full_elsewhere: bool,
    is_watching_cluster: bool,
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
    shared: Option<SharedSlot>,
}

/// A request's place in the queues of some full models, given up on drop.
pub struct Queued {
    ticket: u64,
    waiter: Arc<Waiter>,
    joined: Vec<Arc<Live>>,
    pub slot: oneshot::Receiver<Slot>,
}

impl Live {
    pub fn new(name: &str, cluster: Option<Arc<Cluster>>) -> Self {
        Self { name: name.to_owned(), state: Mutex::default(), cluster, changed: Notify::new() }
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

    pub fn vitals(&self) -> Vitals {
        let (state, now) = (self.state.lock(), Instant::now());
        let (word, until) = match state.standing(now) {
            Standing::Ready => ("ready", None),
            Standing::Full => ("full", None),
            Standing::Cooling(until) => ("cooling", Some(until)),
            Standing::Out(_) if state.health.fails_probes() => ("probes_failing", None),
            Standing::Out(until) => ("breaker_open", until),
        };
        Vitals {
            state: word,
            breaker: state.health.breaker(now),
            back_in_ms: until.map(|until| (until - now).as_millis() as u64),
            in_flight: state.in_flight,
            capacity: state.capacity,
            queued: state.waiting.len(),
            latency_ms: state.health.latency_ms,
            error_rate: state.health.error_rate,
        }
    }

    /// A slot, if the model is ready and nobody is waiting for it.
    pub async fn try_acquire(self: &Arc<Self>, now: Instant) -> Option<Slot> {
        let (slot, shared) = {
            let mut state = self.state.lock();
            let is_ready = state.standing(now) == Standing::Ready;
            (is_ready.then(|| self.take_slot(&mut state))?, self.shared(&state))
        };
        match shared {
            Some((cluster, capacity)) => Box::pin(self.confirm(slot, cluster, capacity)).await,
            None => Some(slot),
        }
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
        Slot { live: self.clone(), is_trial: state.health.admit(), shared: None }
    }

    /// Hands free slots to those waiting, oldest first.
    fn serve_queue(self: &Arc<Self>) {
        while self.serve_next(None) {}
    }

    /// False if nobody could be served. A shared capacity needs a slot from the cluster.
    fn serve_next(self: &Arc<Self>, shared: Option<SharedSlot>) -> bool {
        let mut state = self.state.lock();
        if !state.can_serve_queue(Instant::now()) {
            return false;
        }
        if shared.is_none() && self.shared(&state).is_some() {
            self.watch_cluster(&mut state);
            return false;
        }
        let mut waiters = std::iter::from_fn(|| state.waiting.pop_first());
        let Some(sender) = waiters.find_map(|(_, waiter)| waiter.lock().take()) else {
            return false;
        };
        let mut slot = self.take_slot(&mut state);
        drop(state);
        slot.shared = shared;
        // If the waiter has just left, the slot drops here and goes to the next one.
        _ = sender.send(slot);
        true
    }
}

impl State {
    fn has_room(&self) -> bool {
        self.capacity.is_none_or(|capacity| self.in_flight < capacity)
    }

    fn can_serve_queue(&self, now: Instant) -> bool {
        !self.waiting.is_empty() && self.has_room() && self.health.standing(now) == Standing::Ready
    }

    fn standing(&self, now: Instant) -> Standing {
        let is_full = !self.has_room() || self.is_full_elsewhere || !self.waiting.is_empty();
        match self.health.standing(now) {
            Standing::Ready if is_full => Standing::Full,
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
        let was_shared = self.shared.take().is_some();
        let mut state = self.live.state.lock();
        state.in_flight -= 1;
        state.is_full_elsewhere &= !was_shared;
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
