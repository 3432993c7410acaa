//! What ties a request to earlier ones: where they were served, and what was said.

mod affinity;
mod assemble;
mod history;
mod said;
mod threads;

use std::borrow::Cow;
use std::sync::Arc;

use futures_util::StreamExt;
use http::StatusCode;

use self::affinity::Pins;
use self::history::Pending;
use self::said::{Recorder, Said};
use super::exchange::Job;
use super::reply::{Answer, Pieces};
use crate::api::Api;
use crate::error::{Error, Kind, Result};
use crate::request::Request;

/// Claude Code's header, then Codex's. These clients send their whole conversation each time.
const AGENT_HEADERS: [&str; 4] =
    ["x-claude-code-session-id", "session-id", "session_id", "thread-id"];
/// Bounds the memory that recording one stream takes.
const MAX_RECORDED_BYTES: usize = 256 << 20;

/// What earlier requests mean for the dispatch of this one.
#[derive(Clone, Default)]
pub struct Continuity {
    /// The session's model in each of the route's targets.
    pub replicas: Vec<Arc<str>>,
    /// The model that gave the previous response, and may be alone in knowing it.
    pub holder: Option<String>,
    /// The items before this position came from stored history. Zero if none did.
    pub stored_until: usize,
}

/// What a request says of its place among others.
struct Links<'a> {
    session: Option<Cow<'a, [u8]>>,
    /// The client chose the session's id in order to have its history kept.
    wants_history: bool,
    previous_response: Option<Cow<'a, str>>,
    /// A later request may name this one's response.
    is_referable: bool,
}

/// What is left to do once there is an answer.
pub struct Session {
    pins: Pins,
    turn: Option<Pending>,
}

/// Returns the job as it is to be served: with stored history, and on its session's route.
pub async fn open(job: Arc<Job>) -> Result<(Arc<Job>, Option<Box<Session>>)> {
    let links = Links::of(&job.request)?;
    let has_work = job.request.api != Api::Http
        && (job.request.field("session_id").is_some()
            || history::is_wanted(&job, &links)
            || affinity::is_wanted(&job, &links));
    if !has_work {
        drop(links);
        return Ok((job, None));
    }
    Box::pin(async {
        let mut served = Job::clone(&job);
        let turn = history::recall(&mut served, &links).await?;
        let pins = affinity::follow(&mut served, &links).await?;
        Ok((Arc::new(served), Some(Box::new(Session { pins, turn }))))
    })
    .await
}

impl Session {
    /// Remembers who answered, and stores the turn before the client can see its end.
    pub async fn close(self: Box<Self>, job: Arc<Job>, answer: Answer) -> Result<Answer> {
        self.pins.settle(&job).await;
        match answer {
            _ if self.turn.is_none() && !self.pins.wants_response_id() => Ok(answer),
            Answer::Whole(body) => {
                self.keep(&job, Said::whole(job.request.api, body.clone())).await?;
                Ok(Answer::Whole(body))
            }
            Answer::Stream(pieces) => Ok(Answer::Stream(self.record(job, pieces))),
            Answer::Opaque(..) => Ok(answer),
        }
    }

    fn record(self: Box<Self>, job: Arc<Job>, mut pieces: Pieces) -> Pieces {
        Box::pin(async_stream::try_stream! {
            let (mut recorder, mut size) = (Recorder::new(job.request.api), 0);
            // A client may act on the finish reason, so what comes from then on waits.
            let mut held = Vec::new();
            let outcome = loop {
                let piece = match pieces.next().await {
                    Some(Ok(piece)) => piece,
                    failure => break failure.transpose().map(drop),
                };
                size += piece.events.len();
                if size > MAX_RECORDED_BYTES {
                    break Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
                }
                recorder.push(&piece.events);
                if piece.is_last {
                    held.push(piece);
                    break self.keep(&job, recorder.finish()).await;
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

    async fn keep(self, job: &Job, said: Said) -> Result<()> {
        if let Some(id) = &said.response_id {
            self.pins.claim(job, id).await;
        }
        match self.turn {
            Some(turn) => turn.store(job, said).await,
            None => Ok(()),
        }
    }
}

impl<'a> Links<'a> {
    fn of(request: &'a Request) -> Result<Self> {
        let header = |name: &str| {
            let value = request.head.headers.get(name)?.as_bytes();
            (!value.is_empty()).then_some(Cow::Borrowed(value))
        };
        let in_body = identifier(request, "session_id")?.map(|id| id.into_owned().into_bytes());
        let chosen = header("x-session-id").or(in_body.map(Cow::Owned));
        let is_responses = request.api == Api::Responses;
        Ok(Self {
            wants_history: chosen.is_some(),
            session: chosen.or_else(|| AGENT_HEADERS.into_iter().find_map(header)),
            previous_response: match is_responses {
                true => identifier(request, "previous_response_id")?,
                false => None,
            },
            is_referable: is_responses
                && request.field("store").is_none_or(|store| store.raw() != "false"),
        })
    }
}

/// An id in the body. `7`, `7.0` and `"7"` are the same one.
fn identifier<'a>(request: &'a Request, name: &str) -> Result<Option<Cow<'a, str>>> {
    let given = request.field(name).filter(|id| !id.is_null() && request.api != Api::Http);
    let Some(given) = given else { return Ok(None) };
    let number = || given.as_f64().map(|_| given.raw().trim_end_matches(".0").into());
    match given.as_str().or_else(number) {
        Some(id) => Ok(Some(id).filter(|id| !id.is_empty())),
        None => Err(bad_request("invalid_type", format!("`{name}` must be a string."))),
    }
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
