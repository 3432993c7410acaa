//! What ties a request to earlier ones: where they were served, and what was said.

mod affinity;
mod assemble;
mod delta;
mod fit;
mod history;
mod ids;
mod kept;
mod ownership;
mod placement;
mod receipt;
mod resolution;
mod store;
mod threads;
mod tool_loop;
mod turn;

use std::sync::Arc;

use futures_util::StreamExt;
use http::StatusCode;

pub use affinity::offer_replica;
pub use fit::shorten;
pub use kept::{Asked, Served, resolve, start_background};
pub use resolution::is_background;
pub use store::Sessions;
pub use tool_loop::{ToolLoop, is_in_tool_loop};

use self::affinity::Pins;
use self::history::PendingTurn;
use self::ids::SessionIds;
use self::kept::Keeper;
use self::ownership::OwnerRecorder;
use crate::access::Caller;
use crate::core::error::{Error, Kind, Result};
use crate::core::request::Request;
use crate::dispatch::{Answer, Continuity, Job, Pieces, Snapshot};
use crate::plugin::{RecordedReply, Recorder};
use crate::routing::share_intent;

/// A stream that is being recorded fails beyond this size.
const MAX_RECORDED_BYTES: usize = 256 << 20;

/// What is known of a request's session before it is routed.
#[derive(Default)]
pub struct LoadedSession {
    ids: SessionIds,
    continuity: Continuity,
    turn: Option<PendingTurn>,
}

/// What is left to do once there is an answer.
pub struct Session {
    sessions: Arc<Sessions>,
    pins: Pins,
    needs_receipt: bool,
    owners: Option<OwnerRecorder>,
    turn: Option<PendingTurn>,
}

/// The id by which the request names its session.
pub fn id_of(request: &Request) -> Option<Vec<u8>> {
    SessionIds::of(request).ok()??.session
}

/// About how many tokens earlier turns add to the request, whether they are stored here or
/// upstream. Errors are ignored here, because [`recall`] or [`open`] reports them.
pub async fn earlier_tokens(
    sessions: &Sessions,
    snapshot: &Snapshot,
    request: &Request,
    caller: &Caller,
) -> u32 {
    let Ok(Some(ids)) = SessionIds::of(request) else { return 0 };
    let reading = async {
        if history::is_wanted(snapshot, request, &ids) {
            return history::tokens(sessions, request, caller, &ids).await;
        }
        let receipt =
            receipt::find(sessions, snapshot, caller, ids.previous_response.as_ref()?).await;
        Some(receipt.ok()??.tokens)
    };
    Box::pin(reading).await.unwrap_or_default()
}

/// Returns the request with its stored history, so that the rules see all that a model will.
pub async fn recall(
    sessions: &Sessions,
    snapshot: &Snapshot,
    mut request: Arc<Request>,
    caller: &Caller,
) -> Result<(Arc<Request>, Option<Box<LoadedSession>>)> {
    let Some(ids) = SessionIds::of(&request)? else { return Ok((request, None)) };
    let mut loaded = Box::new(LoadedSession { ids, ..LoadedSession::default() });
    if history::is_wanted(snapshot, &request, &loaded.ids) {
        request =
            Box::pin(history::recall(sessions, snapshot, request, caller, &mut loaded)).await?;
    }
    Ok((request, Some(loaded)))
}

/// Returns the job as it is to be served, on its session's route.
pub async fn open(
    sessions: &Arc<Sessions>,
    job: Arc<Job>,
    loaded: Option<Box<LoadedSession>>,
) -> Result<(Arc<Job>, Option<Box<Session>>)> {
    if !ownership::applies(&job) {
        kept::refuse_unresolved(&job.request)?;
        if loaded.is_none() && !Keeper::is_wanted(&job.request) {
            return Ok((job, None));
        }
    }
    Box::pin(async move {
        let LoadedSession { ids, continuity, turn } =
            loaded.map(|loaded| *loaded).unwrap_or_default();
        let mut job = Job { continuity, ..Arc::unwrap_or_clone(job) };
        if let Some(id) = &ids.previous_response {
            let receipt = receipt::find(sessions, &job.exchange.snapshot, &job.caller, id).await?;
            receipt::follow(&mut job, receipt).await?;
        }
        let has_receipt = job.continuity.holder.is_some();
        let pins = affinity::follow(sessions, &mut job, &ids).await;
        let owners = ownership::check(sessions, &mut job, has_receipt).await?;
        if job.request.field("session_id").is_some() {
            job.request = edited(&job.request, &[("/session_id", None)])?;
        }
        let needs_receipt = receipt::is_wanted(&job, &ids);
        let session = Session { sessions: sessions.clone(), pins, needs_receipt, owners, turn };
        Ok((Arc::new(job), Some(Box::new(session))))
    })
    .await
}

impl Session {
    /// Stores whatever a later request may name, before the client can see it.
    pub async fn close(self: Box<Self>, job: Arc<Job>, answer: Answer) -> Result<Answer> {
        let keeper = Keeper::is_wanted(&job.request).then(|| Keeper::new(&self.sessions, &job));
        let answer = self.settle(job, answer).await?;
        match keeper.flatten() {
            Some(keeper) => keeper.watch(answer).await,
            None => Ok(answer),
        }
    }

    /// Remembers who answered, and stores the turn before the client can see its end.
    async fn settle(mut self: Box<Self>, job: Arc<Job>, answer: Answer) -> Result<Answer> {
        self.pins.settle(&self.sessions, &job).await;
        let answer = match self.owners.take() {
            Some(owners) => owners.watch(job.clone(), answer).await,
            None => answer,
        };
        match answer {
            _ if self.turn.is_none() && !self.needs_receipt => Ok(answer),
            Answer::Whole(body) => {
                let reply = self.recorder(&job).whole(&body).await?;
                self.keep(&job, reply).await?;
                Ok(Answer::Whole(body))
            }
            Answer::Stream(pieces) => Ok(Answer::Stream(self.record(job, pieces))),
            Answer::Opaque(..) => Ok(answer),
        }
    }

    /// The dialect is asked for the reply's items only if there is a turn to store.
    fn recorder(&self, job: &Job) -> Recorder {
        let dialect = job.exchange.snapshot.dialects.of(job.request.api).ok();
        Recorder::new(job.request.api, dialect.filter(|_| self.turn.is_some()).cloned())
    }

    fn record(self: Box<Self>, job: Arc<Job>, mut pieces: Pieces) -> Pieces {
        Box::pin(async_stream::try_stream! {
            let (mut recorder, mut size) = (self.recorder(&job), 0);
            // A client may act on the finish reason, so that event and those after it are held
            // until the turn is stored.
            let (mut held, mut held_bytes, mut memory) = (Vec::new(), 0, job.reserve_memory());
            let outcome = loop {
                let piece = match pieces.next().await {
                    Some(Ok(piece)) => piece,
                    failure => break failure.transpose().map(drop),
                };
                size += piece.events.len();
                if size > MAX_RECORDED_BYTES {
                    break Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
                }
                recorder.push(&piece.events).await?;
                held_bytes += if recorder.has_stopped { piece.events.len() } else { 0 };
                memory.resize(recorder.bytes() + held_bytes)?;
                if piece.is_last {
                    held.push(piece);
                    let reply = recorder.finish().await?;
                    break self.keep(&job, reply).await;
                } else if recorder.has_stopped {
                    held.push(piece);
                } else {
                    yield piece;
                }
            };
            outcome?;
            for piece in held {
                yield piece;
            }
        })
    }

    async fn keep(self, job: &Job, reply: RecordedReply) -> Result<()> {
        if let Some(id) = reply.response_id.as_ref().filter(|_| self.needs_receipt) {
            receipt::record(&self.sessions, job, id, reply.tokens).await;
        }
        match self.turn {
            Some(turn) => turn.store(&self.sessions, job, reply).await,
            None => Ok(()),
        }
    }
}

/// Applies edits that leave the request's text alone, so the result keeps its intent.
fn edited(request: &Arc<Request>, edits: &[(&str, Option<&str>)]) -> Result<Arc<Request>> {
    request.edited(edits).inspect(|edited| share_intent(request, edited))
}

fn unavailable(error: anyhow::Error) -> Error {
    let message = "The store of sessions is not available. Try again shortly.";
    Error::refused(StatusCode::SERVICE_UNAVAILABLE, "history_unavailable", message)
        .with_cause(format!("{error:#}"))
}

fn bad_request(code: &'static str, message: impl Into<String>) -> Error {
    Error::refused(StatusCode::BAD_REQUEST, code, message)
}

/// Another caller's id gets the same answer as one that never existed.
fn unknown_response() -> Error {
    bad_request(
        "previous_response_not_found",
        "No response with this `previous_response_id` is stored. It may have expired, or have been \
         made with `store: false`. Send the whole conversation in `input`.",
    )
}
