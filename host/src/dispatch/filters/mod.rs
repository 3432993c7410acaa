//! Taking each upstream call, and its reply, through the filters that apply to it.

mod reply;

use std::sync::Arc;
use std::time::Instant;

use super::answer::Answer;
use super::capture::Capture;
use super::capturing;
use super::exchange::Exchange;
use super::filter_set::Entry;
use super::job::Job;
use crate::core::api::Operation;
use crate::core::error::{Error, Result};
use crate::core::memory::MemoryReservation;
use crate::core::request::Request;
use crate::core::workers::offload_if_large;
use crate::plugin::{Draft, FilterCall};
use crate::routing::share_intent;
use crate::store::Digest;
use crate::telemetry::{Failure, FilterRun, Name, Span, SpanDetail, new_span_id};
use crate::upstream::Model;

/// A job as the filters of one model have left it. A call cannot be admitted without one, and only
/// [`Filtered::new`] makes one.
#[derive(Clone)]
pub struct Filtered {
    job: Arc<Job>,
    held: Option<Arc<Held>>,
    capture: Option<Arc<Capture>>,
}

struct Held {
    /// The filters that asked for the reply, in the order in which they saw the request.
    watchers: Vec<(Name, FilterCall)>,
    /// Counts the edited bodies, and what the filters remember.
    _memory: MemoryReservation,
}

impl Filtered {
    /// Fails if any filter refuses the request or fails itself.
    pub async fn new(job: &Arc<Job>, model: &Arc<Model>) -> Result<Self> {
        let unchanged = |capture| Self { job: job.clone(), held: None, capture };
        if job.exchange.snapshot.filters.entries.is_empty() {
            return Ok(unchanged(None));
        }
        let entries = Box::pin(applying(job, model)).await?;
        if entries.is_empty() {
            return Ok(unchanged(capturing::call(job, Vec::new())));
        }
        let (bytes, job, model) = (job.request.body.len(), job.clone(), model.clone());
        Box::pin(offload_if_large(bytes, async move { Self::run(job, &model, entries).await }))
            .await
    }

    async fn run(job: Arc<Job>, model: &Model, entries: Vec<Arc<Entry>>) -> Result<Self> {
        let hash_key = job.exchange.snapshot.filters.hash_key(job.caller.key.as_deref());
        // Texts to embed may go in many calls, none of which says anything of the others.
        let source = source_of(&job).filter(|_| !job.request.api.operation.only_reads());
        let (mut request, mut editors) = (job.request.clone(), Vec::new());
        let (mut watchers, mut memory, mut bytes) = (Vec::new(), job.reserve_memory(), 0);
        for entry in entries {
            let draft = Draft::new(request.clone(), source.clone(), model.name(), hash_key);
            let (call, began) = (entry.filter.begin(draft), Instant::now());
            let passed = call.filter_request().await;
            let has_changed = passed.as_ref().is_ok_and(|passed| passed.changed.is_some());
            let counts = call.take_counts();
            let run = FilterRun { name: entry.name, is_reply: false, has_changed, counts };
            note_run(&job, run, began, passed.as_ref().err());
            let passed = passed?;
            if let Some(changed) = passed.changed {
                bytes += changed.body.len();
                share_intent(&job.request, &changed);
                request = changed;
                editors.push(entry.name);
            }
            if passed.watches_reply && has_text_in_reply(&request) {
                bytes += call.bytes();
                watchers.push((entry.name, call));
            }
            memory.resize(bytes)?;
        }
        if !watchers.is_empty() && model.is_opaque() {
            request = asking_for_plain_reply(&request);
        }
        let job = Arc::new(Job { request, ..Job::clone(&job) });
        let capture = capturing::call(&job, editors);
        Ok(Self { job, held: Some(Arc::new(Held { watchers, _memory: memory })), capture })
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// Takes the call's answer through the filters that asked for it, the last of them first. It is
    /// captured before any filter that changed the request, which may put back what it took out.
    pub async fn reply(&self, mut answer: Answer) -> Result<Answer> {
        let mut unwatched = self.capture.as_ref();
        for (name, call) in self.held.iter().flat_map(|held| held.watchers.iter().rev()) {
            if let Some(capture) = unwatched.take_if(|capture| capture.is_edited_by(*name)) {
                answer = capture.watch(answer);
            } else if let (Some(capture), None) = (&self.capture, unwatched) {
                capture.precedes(*name);
            }
            answer = Box::pin(reply::filter(self, *name, call, answer)).await?;
        }
        Ok(match unwatched {
            Some(capture) => capture.watch(answer),
            None => answer,
        })
    }
}

impl Exchange {
    /// Tells the filters of every call on this exchange's behalf what the client has sent.
    pub fn note_client(&self, request: &Arc<Request>) {
        if !self.snapshot.filters.entries.is_empty() {
            *self.client.lock() = Arc::downgrade(request);
        }
    }
}

/// The digests of the filters that would run on each model of the job's route. Requests may share
/// a reply only if they agree on these.
pub async fn filter_digests(job: &Job) -> Result<Vec<Digest>> {
    let mut digests = Vec::new();
    for model in job.route.models().filter(|_| !job.exchange.snapshot.filters.entries.is_empty()) {
        digests.extend(applying(job, model).await?.iter().map(|entry| entry.digest));
        digests.push(Digest::default());
    }
    Ok(digests)
}

async fn applying(job: &Job, model: &Model) -> Result<Vec<Arc<Entry>>> {
    let (key, mut entries) = (job.caller.key.as_deref(), Vec::new());
    for entry in &job.exchange.snapshot.filters.entries {
        if entry.covers(model, key) && holds(job, entry).await? {
            entries.push(entry.clone());
        }
    }
    Ok(entries)
}

/// A request that the gateway has made carries the client's content, so a filter runs on it if its
/// condition holds for either request.
async fn holds(job: &Job, entry: &Entry) -> Result<bool> {
    let (exchange, routing) = (&job.exchange, &job.exchange.snapshot.routing);
    let Some(condition) = entry.condition else { return Ok(true) };
    let is_own_call = !std::ptr::eq(exchange.root(), &**exchange);
    // The call may be the very one that works the intent out, which must not wait for itself.
    if is_own_call && entry.reads_intent && exchange.note(|record| record.step.is_none()) {
        return Ok(true);
    }
    match source_of(job) {
        Some(source) if routing.holds(condition, &source).await? => Ok(true),
        _ => routing.holds(condition, &job.request).await,
    }
}

/// The client's request, if the job has another.
fn source_of(job: &Job) -> Option<Arc<Request>> {
    let client = job.exchange.root().client.lock().upgrade();
    client.filter(|client| !Arc::ptr_eq(client, &job.request))
}

/// A plain HTTP service gets the client's headers, and a filter cannot read a compressed reply.
fn asking_for_plain_reply(request: &Request) -> Arc<Request> {
    let Request { head, body, key, environment, .. } = request;
    let mut plain =
        Request::new(head.clone(), body.clone(), None, key.clone(), environment.clone());
    plain.head.headers.remove(http::header::ACCEPT_ENCODING);
    plain.json.clone_from(&request.json);
    plain.into()
}

fn has_text_in_reply(request: &Request) -> bool {
    !matches!(
        request.api.operation,
        Operation::Embeddings | Operation::Rerank | Operation::CountTokens
    )
}

fn note_run(job: &Job, run: FilterRun, began: Instant, error: Option<&Error>) {
    let detail = SpanDetail::Filter(run.into());
    let span = Span::new(new_span_id(), began, error.map(Failure::of), detail);
    job.exchange.note(|record| record.spans.push(span));
}
