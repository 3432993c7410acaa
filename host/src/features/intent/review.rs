//! `intent.review`: a second opinion on a share of the confident decisions, once their requests are
//! over. A review is a request of its own, so it delays no reply and holds none of a client's limits.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Method, StatusCode, Uri};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::excerpt::{QUOTED_BYTES, excerpt};
use super::question::{question, read_answer};
use super::samples::Samples;
use crate::access::Caller;
use crate::core::classification::Classification;
use crate::core::error::{Error, Kind};
use crate::core::memory::MemoryReservation;
use crate::core::request::Request;
use crate::core::workers::offload_if_large;
use crate::dispatch::{Exchange, Snapshot, ask};
use crate::features::session::is_in_tool_loop;
use crate::plugin::DryRun;
use crate::routing::Route;
use crate::upstream::Model;

/// The path under which the log and the console show a review.
const PATH: &str = "/intent/review";
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Bodies that wait are counted under this name, which no key can have, so that they do not crowd
/// out their callers' own requests.
const MEMORY_OWNER: &str = "";
/// Reviews that wait for their requests to end. Past either bound a review is left out.
static WAITING: Semaphore = Semaphore::const_new(256);
static ASKING: Semaphore = Semaphore::const_new(16);

struct Review {
    /// The id of the request whose decision is reviewed.
    id: String,
    snapshot: Arc<Snapshot>,
    caller: Caller,
    /// The rules and the filters read the whole request. This copy does not keep its exchange alive.
    request: Arc<Request>,
    text: String,
    decision: Classification,
    samples: Samples,
}

/// Draws lots, and perhaps has a confident decision reviewed after its request.
pub fn consider(
    samples: &Samples,
    exchange: &Exchange,
    request: &Request,
    caller: &Caller,
    text: &str,
    decision: &Classification,
) -> Option<()> {
    let config = &exchange.snapshot.config;
    // Each turn of a tool loop, and each count of its tokens, repeats the decision on one prompt.
    if fastrand::f64() >= config.intent.review
        || request.api.counts_tokens()
        || is_in_tool_loop(request)
    {
        return None;
    }
    let place = WAITING.try_acquire().ok()?;
    let mut memory = MemoryReservation::new(&config.server, Some(MEMORY_OWNER.into()));
    memory.resize(request.body.len()).ok()?;
    let review = Review {
        id: exchange.id.clone(),
        snapshot: exchange.snapshot.clone(),
        caller: caller.clone(),
        request: copy_of(request),
        text: excerpt(text, QUOTED_BYTES).into_owned(),
        decision: decision.clone(),
        samples: samples.clone(),
    };
    let ended = CancellationToken::new();
    exchange.note(|record| record.end_signal = Some(ended.clone().drop_guard()));
    tokio::spawn(async move {
        let _held = (place, memory);
        ended.cancelled().await;
        if let Ok(_place) = ASKING.try_acquire() {
            review.run().await;
        }
    });
    Some(())
}

fn copy_of(request: &Request) -> Arc<Request> {
    let Request { head, body, key, environment, .. } = request;
    let mut copy = Request::new(head.clone(), body.clone(), None, key.clone(), environment.clone());
    copy.json.clone_from(&request.json);
    // Routing the copy must not count against a router's quota.
    copy.head.extensions.insert(DryRun);
    Arc::new(copy)
}

impl Review {
    async fn run(self) {
        let (id, decided) = (self.id.as_str(), self.decision.intent.as_deref());
        let opinion = match self.ask().await {
            Ok(opinion) => opinion,
            Err(fault) => return tracing::info!(id, decided, fault, "intent not reviewed"),
        };
        let agrees = opinion.as_deref() == decided;
        tracing::info!(id, decided, intent = opinion.as_deref(), agrees, "intent reviewed");
        if !agrees
            && self.snapshot.config.intent.keep_samples
            && let Err(error) =
                self.samples.dispute(self.id, self.text, self.decision, opinion).await
        {
            tracing::warn!("cannot keep a sample: {error:#}");
        }
    }

    /// The intent that `intent.llm` names, if any, or why it gave no opinion.
    async fn ask(&self) -> Result<Option<String>, &'static str> {
        let route = self.route().await.ok_or("llm_not_permitted")?;
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri) = (Method::POST, Uri::from_static(PATH));
        let exchange = Exchange::begin(self.snapshot.clone(), &head);
        exchange.note_client(&self.request);
        exchange.note(|record| {
            record.follow(&route);
            record.key = self.caller.key.clone();
        });
        let intents = &self.snapshot.config.intents;
        let asking = ask(&exchange, &self.caller, route, question(intents, &self.text));
        let late = |_| Err(Error::upstream(Kind::Timeout, "did not answer in time"));
        let answer = timeout(TIME_LIMIT, asking).await.unwrap_or_else(late);
        exchange.note(|record| {
            record.status = Some(answer.as_ref().map_or_else(|it| it.status, |_| StatusCode::OK));
            record.error = answer.as_ref().err().cloned();
        });
        let fault = |it: Error| if it.kind == Kind::Timeout { "llm_timeout" } else { "llm_failed" };
        let name = read_answer(intents, &answer.map_err(fault)?).ok_or("llm_gave_no_name")?;
        Ok(name.map(str::to_owned))
    }

    /// The route to `intent.llm`, if the rules let it read the request both with no intent and with
    /// the one that was decided. No model stands in, since the operator chose whose opinion counts.
    async fn route(&self) -> Option<Route> {
        let name = self.snapshot.config.intent.llm.as_ref()?;
        let llm = self.snapshot.routing.targets.get(name)?.clone();
        let (snapshot, decided, undecided) =
            (self.snapshot.clone(), self.request.clone(), copy_of(&self.request));
        let decision = self.decision.clone();
        decided
            .classify_with(Box::new(move |_| std::future::ready(Some(decision.clone())).boxed()));
        let routing = async move {
            let permitted = snapshot.routing.permitted_without_intent(&undecided).await;
            Some((permitted, snapshot.routing.route(&decided).await.ok()?))
        };
        let (permitted, taken) = offload_if_large(self.request.body.len(), routing).await?;
        let may_read = |model: &Arc<Model>| {
            permitted.includes(model) && self.snapshot.routing.may_review(&taken, model)
        };
        // An alias's fallbacks are held to the same rules.
        let mut route = Route::to(llm.clone(), permitted.clone());
        route.targets.retain(|target| target.members.iter().all(may_read));
        let is_usable = llm.members.iter().any(|model| self.caller.may_use(model));
        let is_kept = route.targets.first().is_some_and(|first| Arc::ptr_eq(first, &llm));
        (is_usable && is_kept).then_some(route)
    }
}
