//! Merging concurrent requests to one model into one upstream call.
//!
//! A batch is a task of its own, so it outlives any one caller. Callers on any worker join it.

mod merge;
mod split;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

pub use merge::is_batched;

use super::attempt::Attempt;
use super::dispatch::slot_for;
use super::exchange::Job;
use super::reply::Answer;
use super::settle::Meter;
use crate::config::Strategy;
use crate::error::{Error, Kind, Result};
use crate::routing::Route;
use crate::store::Digest;
use crate::upstream::{Group, Model, Slot};

const TURNED_AWAY: &str = "not_batched";

/// The batches that still take requests, by what their requests have in common.
static OPEN: LazyLock<Mutex<HashMap<Digest, Door>>> = LazyLock::new(Mutex::default);

/// Dropping it tells the batch that it is full.
struct Door {
    members: mpsc::UnboundedSender<Member>,
    inputs: usize,
    bytes: usize,
}

struct Member {
    job: Arc<Job>,
    inputs: usize,
    verdict: oneshot::Sender<Verdict>,
}

/// A member that gets none is turned away.
enum Verdict {
    Part(Bytes),
    Failed(Error),
    /// Nobody else came, so the request is sent as it is.
    Only(Slot),
}

/// For a request that [`is_batched`].
pub async fn join(job: &Arc<Job>, model: &Arc<Model>, rank: usize) -> Result<Answer> {
    let (verdict, told) = oneshot::channel();
    let inputs = merge::inputs(&job.request).unwrap_or_default().len();
    enter(model, &job.target(rank).name, Member { job: job.clone(), inputs, verdict });
    match told.await {
        Ok(Verdict::Part(body)) => Ok(Answer::Whole(body)),
        Ok(Verdict::Failed(error)) => Err(error),
        Ok(Verdict::Only(slot)) => Attempt::new(job, model, rank).run(slot).await,
        Err(_) => Err(Error::new(Kind::Unsupported, "Not batched.").with_code(TURNED_AWAY)),
    }
}

/// Whether the request has to be sent by itself, as when its batch was refused for an input
/// that may be another's.
pub fn is_turned_away(error: &Error) -> bool {
    error.kind == Kind::Unsupported && error.code.as_deref() == Some(TURNED_AWAY)
}

fn enter(model: &Arc<Model>, target: &str, member: Member) {
    let settings = model.config.batch.unwrap_or_default();
    let (key, inputs, bytes) =
        (merge::kind(model, target, &member.job), member.inputs, member.job.request.body.len());
    let mut open = OPEN.lock();
    let has_room = |door: &Door| {
        door.inputs + inputs <= settings.max_size && door.bytes + bytes <= merge::MAX_BYTES
    };
    let mut door = open.remove(&key).filter(has_room).unwrap_or_else(|| {
        let (members, arrivals) = mpsc::unbounded_channel();
        let model = model.clone();
        let target = Group::new(target, vec![model.clone()], Strategy::Weighted);
        // Its own record, whose charges are shared out afterwards.
        let (exchange, route) = (member.job.exchange.aside(), Route::to(target.into()));
        let job = Job { exchange, route, voice: None, ..Job::clone(&member.job) };
        let forming = Forming { key, model, job, arrivals, members: Vec::new() };
        tokio::spawn(forming.run(Duration::from_millis(settings.max_wait_ms)).boxed());
        Door { members, inputs: 0, bytes: 0 }
    });
    (door.inputs, door.bytes) = (door.inputs + inputs, door.bytes + bytes);
    if door.members.send(member).is_ok() && door.inputs < settings.max_size {
        open.insert(key, door);
    }
}

struct Forming {
    key: Digest,
    model: Arc<Model>,
    job: Job,
    arrivals: mpsc::UnboundedReceiver<Member>,
    members: Vec<Member>,
}

impl Forming {
    async fn run(mut self, max_wait: Duration) {
        let filling = async {
            while let Some(member) = self.arrivals.recv().await {
                self.members.push(member);
            }
        };
        _ = timeout(max_wait, filling).await;
        let slot = self.wait_for_slot().await;
        self.close();
        let verdicts = match slot {
            None => return,
            Some(Err(error)) => self.to_all(|| Verdict::Failed(error.clone())),
            Some(Ok(slot)) if self.members.len() < 2 => vec![Verdict::Only(slot)],
            Some(Ok(slot)) => self.call(slot).await,
        };
        // The jobs go first: a request that they still held would count against its client's next.
        drop(self.job);
        for (Member { job, verdict: told, .. }, verdict) in self.members.into_iter().zip(verdicts) {
            drop(job);
            _ = told.send(verdict);
        }
    }

    /// The batch goes on filling meanwhile. None if everyone leaves.
    async fn wait_for_slot(&mut self) -> Option<Result<Slot>> {
        let mut waiting = pin!(slot_for(&self.job));
        loop {
            tokio::select! {
                biased;
                Some(member) = self.arrivals.recv() => self.members.push(member),
                () = deserted(&mut self.members) => return None,
                slot = &mut waiting => return slot.transpose(),
            }
        }
    }

    fn close(&mut self) {
        let mut open = OPEN.lock();
        self.arrivals.close();
        // The key may be a later batch's by now.
        if open.get(&self.key).is_some_and(|door| door.members.is_closed()) {
            open.remove(&self.key);
        }
        drop(open);
        self.members.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
        self.members.retain(|member| !member.verdict.is_closed());
    }

    async fn call(&mut self, slot: Slot) -> Vec<Verdict> {
        let request = merge::merged(&self.members);
        let Some(request) = request.filter(|_| merge::are_alike(&self.model, &self.members)) else {
            return Vec::new();
        };
        let job = Arc::new(Job { request, ..self.job.clone() });
        let meters: Vec<Meter> =
            self.members.iter().map(|member| Meter::new(&member.job, &self.model)).collect();
        let outcome = tokio::select! {
            outcome = Attempt::new(&job, &self.model, 0).run(slot) => Some(outcome),
            () = deserted(&mut self.members) => None,
        };
        let body = match &outcome {
            Some(Ok(Answer::Whole(body))) => Some(body.clone()),
            _ => None,
        };
        if let Some(Err(error)) = &outcome {
            meters.iter().for_each(|meter| meter.failed(error));
        }
        match (split::share_out(&job, &self.members, &meters, body), outcome) {
            _ if !merge::are_alike(&self.model, &self.members) => Vec::new(),
            (Some(parts), _) => parts.into_iter().map(Verdict::Part).collect(),
            (None, Some(Err(error))) if error.kind.blames_model() => {
                // The upstream's own words may quote another caller's input.
                let error = match error.kind {
                    Kind::Denied => error,
                    _ => error.with_message("The model's server failed. Try again shortly.".into()),
                };
                self.to_all(|| Verdict::Failed(error.clone()))
            }
            (None, _) => Vec::new(),
        }
    }

    fn to_all(&self, verdict: impl Fn() -> Verdict) -> Vec<Verdict> {
        self.members.iter().map(|_| verdict()).collect()
    }
}

async fn deserted(members: &mut [Member]) {
    for member in members {
        member.verdict.closed().await;
    }
}
