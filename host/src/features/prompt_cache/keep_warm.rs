//! `keep_warm`: sending a waiting conversation's last request again, so that its entry in the
//! provider's cache outlives the pause. Each waiting conversation has a task, which holds the request.

use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use agentrouter_prompt_cache::{Conversation, Lifetime};
use bytes::Bytes;
use futures_util::TryStreamExt;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::facts::CacheFacts;
use super::{Id, Marked, PromptCaches};
use crate::access::Caller;
use crate::config::Server;
use crate::core::error::{Error, Kind, Result};
use crate::core::memory::{MemoryReservation, SMALL_BYTES};
use crate::core::request::{CachePlan, Request, estimate, is_credential};
use crate::dispatch::{Answer, Exchange, Job, Snapshot, call_at_once};
use crate::features::conversation::FairCache;
use crate::routing::Route;
use crate::store::Usage;
use crate::upstream::Model;

/// The requests of all waiting conversations take at most this share of the memory for bodies.
const MEMORY_DIVISOR: usize = 8;
/// They are counted under this name, which no key can have, and not under their callers' keys,
/// whose own requests they must not crowd out.
const MEMORY_OWNER: &str = "";
/// A model whose output could not be limited is hung up on after it has answered for this long.
const MAX_ANSWER_TIME: Duration = Duration::from_secs(1);

pub struct KeepWarm {
    snapshot: Mutex<Weak<Snapshot>>,
    /// Dropping an entry ends its task, though never in the middle of a call.
    waiting: FairCache<DropGuard>,
}

/// A conversation's last request, and all that is needed to send it again.
struct Kept {
    head: Parts,
    body: Bytes,
    caller: Caller,
    target: String,
    model: String,
    /// The config under which the model was allowed to read the request.
    snapshot: Weak<Snapshot>,
    plan: Arc<CachePlan>,
    /// The share of the input that the provider has cached.
    cached: f64,
    /// When the entry was last used. Unlike a timer's clock, this one runs while a laptop sleeps.
    used: SystemTime,
    /// The model has refused an output limit of 0 for this request.
    needs_output: bool,
    _memory: MemoryReservation,
}

impl KeepWarm {
    pub fn new(server: &Server) -> Self {
        let waiting = FairCache::new(server.max_total_body_bytes / MEMORY_DIVISOR);
        Self { snapshot: Mutex::default(), waiting }
    }

    pub fn follow(&self, snapshot: Option<&Arc<Snapshot>>) {
        *self.snapshot.lock() = snapshot.map_or_else(Weak::new, Arc::downgrade);
    }

    pub fn stop(&self, id: Id) {
        if self.waiting.read(id.owner, |table| table.get(id.conversation).map(|_| ())).is_some() {
            self.waiting.write(id.owner, |table| table.remove(id.conversation));
        }
    }
}

/// Starts to look after a conversation whose request has just been answered.
pub fn begin(
    caches: &Arc<PromptCaches>,
    id: Id,
    job: &Job,
    model: &Arc<Model>,
    marked: &Marked,
    usage: &Usage,
) {
    let (Ok(runtime), Some(kept)) = (Handle::try_current(), Kept::new(job, model, marked, usage))
    else {
        return;
    };
    let (caches, stopped) = (caches.clone(), CancellationToken::new());
    let (guard, bytes) = (stopped.clone().drop_guard(), reserved_bytes(kept.body.len()));
    caches.keep_warm.waiting.write(id.owner, |table| table.insert(id.conversation, guard, bytes));
    runtime.spawn(async move {
        kept.keep_warm(&caches, id, &stopped).await;
        // A cancelled task's entry is gone, and another's may have taken its place.
        caches.keep_warm.waiting.write(id.owner, |table| {
            (!stopped.is_cancelled()).then(|| table.remove(id.conversation))
        });
    });
}

impl Kept {
    /// None if the request cannot safely be sent twice, or there is no room for it.
    fn new(job: &Job, model: &Arc<Model>, marked: &Marked, usage: &Usage) -> Option<Self> {
        let (Job { exchange, continuity, .. }, request) = (job, &marked.request);
        let json = request.json.as_ref()?.root().raw();
        let is_relayed = model.view.speaks(request.api.relayed_as());
        let has_effects = continuity.changes_upstream_state
            || (is_relayed && (request.uses_upstream_state() || estimate::has_hosted_tool(json)));
        let target = job.route.targets.iter().find(|target| target.has(model));
        let target = target.filter(|_| !has_effects)?;
        let mut memory =
            MemoryReservation::new(&exchange.snapshot.config.server, Some(MEMORY_OWNER.into()));
        memory.resize(reserved_bytes(json.len())).ok()?;
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        Some(Self {
            head: copy_without_credentials(&request.head)?,
            body: Bytes::copy_from_slice(json.as_bytes()),
            caller: job.caller.clone(),
            target: target.name.clone(),
            model: model.name().to_owned(),
            snapshot: Arc::downgrade(&exchange.snapshot),
            plan: marked.plan.clone(),
            cached: (f64::from(cached) / f64::from(usage.input_tokens)).min(1.0),
            used: marked.began,
            needs_output: false,
            _memory: memory,
        })
    }

    /// Returns once the conversation has gone on, or renewing it no longer pays or works.
    async fn keep_warm(
        mut self,
        caches: &PromptCaches,
        id: Id,
        stopped: &CancellationToken,
    ) -> Option<()> {
        let terms = self.plan.terms;
        wait(self.used, terms.renewal_interval(Lifetime::Short), stopped).await?;
        let mut state: Conversation = caches.change(id, |remembered| remembered.state);
        let renewals = caches
            .change_habits(id.owner, |habits| state.begin_long_pause(self.cached, habits, &terms));
        caches.change(id, |remembered| remembered.state = state);
        for _ in 0..renewals {
            let idle = wait(self.used, terms.renewal_interval(state.lifetime()), stopped).await?;
            let snapshot = caches.keep_warm.snapshot.lock().upgrade();
            let snapshot = snapshot.filter(|_| idle < terms.duration(state.lifetime()))?;
            self.used = SystemTime::now();
            let found_entry = Box::pin(self.renew(snapshot)).await?;
            if !found_entry || stopped.is_cancelled() {
                return None;
            }
            caches.change(id, |remembered| remembered.state.note_renewal());
        }
        Some(())
    }

    /// Returns whether the provider still had the entry, or None if it could not be asked.
    async fn renew(&mut self, snapshot: Arc<Snapshot>) -> Option<bool> {
        let caller = self.caller_under(&snapshot)?;
        let target = snapshot.routing.targets.find(&self.target).await?;
        let model = target.members.iter().find(|model| model.name() == self.model)?.clone();
        let facts = CacheFacts::of(&model.config);
        if !model.config.keep_warm || !facts.needs_marks {
            return None;
        }
        let (head, body) = (self.head.clone(), self.body.clone());
        let request = Request::composed(head, body, caller.key_view(), snapshot.clone()).ok()?;
        let permitted = match std::ptr::eq(self.snapshot.as_ptr(), &*snapshot) {
            true => Default::default(),
            false => snapshot.routing.permitted_without_intent(&request).await,
        };
        let exchange = Exchange::begin(snapshot, &request.head);
        exchange.note(|record| (record.key, record.is_renewal) = (caller.key.clone(), true));
        let job = Job::new(&exchange, request, caller, Route::to(target, permitted));

        self.needs_output |= !facts.takes_no_output;
        let mut outcome = self.call(&job, &model).await;
        let is_refusal = |error: &Error| matches!(error.kind, Kind::Refused | Kind::Unsupported);
        if !self.needs_output && outcome.as_ref().is_err_and(is_refusal) {
            self.needs_output = true;
            outcome = self.call(&job, &model).await;
        }
        exchange.note(|record| {
            record.status = Some(outcome.as_ref().map_or_else(|it| it.status, |()| StatusCode::OK));
            record.error = outcome.err();
            let read = record.total(|usage| usage.cache_read_tokens)?;
            let written = record.total(|usage| usage.cache_write_tokens)?;
            record.error.is_none().then_some(read > written)
        })
    }

    /// A call that allows no output cannot be streamed. Any other is, so that it can be cut short.
    async fn call(&self, job: &Job, model: &Arc<Model>) -> Result<()> {
        let mut job = job.clone();
        let flag = job.request.api.stream.as_ref().and_then(|stream| stream.flag.as_deref());
        job.request = match (self.needs_output, flag) {
            (false, _) => job.request.unstreamed()?,
            (true, _) if job.request.streamed() => job.request.clone(),
            (true, Some(flag)) => job.request.edited(&[(flag, Some("true"))])?,
            (true, None) => return Err(Error::new(Kind::Unsupported, "It cannot be streamed.")),
        };
        let renewal = Some(self.needs_output.into());
        job.continuity.renewal = Some(Arc::new(CachePlan { renewal, ..(*self.plan).clone() }));
        match call_at_once(&Arc::new(job), model).await? {
            Answer::Stream(pieces) => {
                let reading = pieces.try_for_each(|_| std::future::ready(Ok(())));
                timeout(MAX_ANSWER_TIME, reading).await.unwrap_or(Ok(()))
            }
            _ => Ok(()),
        }
    }

    /// The same caller under a config that may be newer. None if it could no longer call.
    fn caller_under(&self, snapshot: &Snapshot) -> Option<Caller> {
        let key = match &self.caller.key {
            Some(old) => {
                let key = snapshot.keys.named(&old.name)?;
                Some((key.secret_hash == old.secret_hash).then_some(key)?)
            }
            None if snapshot.keys.are_required() => return None,
            None => None,
        };
        Some(Caller { key, ..self.caller.clone() })
    }
}

/// A reservation leaves a small buffer to be counted with its request, but this one outlives that.
fn reserved_bytes(body: usize) -> usize {
    body.max(SMALL_BYTES + 1).next_multiple_of(SMALL_BYTES)
}

/// Waits until `interval` after `since`, and returns the time since then. None if it is stopped.
async fn wait(
    since: SystemTime,
    interval: Duration,
    stopped: &CancellationToken,
) -> Option<Duration> {
    let elapsed = || since.elapsed().unwrap_or_default();
    stopped.run_until_cancelled(sleep(interval.saturating_sub(elapsed()))).await?;
    Some(elapsed())
}

/// The copy shares nothing with the connection's buffer, which would otherwise be kept as well.
fn copy_without_credentials(head: &Parts) -> Option<Parts> {
    let (mut copy, ()) = http::Request::new(()).into_parts();
    (copy.method, copy.uri) = (head.method.clone(), head.uri.to_string().parse().ok()?);
    for (name, value) in head.headers.iter().filter(|(name, _)| !is_credential(name)) {
        copy.headers.append(name, HeaderValue::from_bytes(value.as_bytes()).ok()?);
    }
    Some(copy)
}
