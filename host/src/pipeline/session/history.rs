//! Reading a conversation's stored turns, and adding one.
//!
//! A session is one log. So is a chain of responses: each response id leads to a bookmark, and a
//! chain that branches off from the middle gets a log of its own. A turn is one atomic append, so
//! concurrent turns cannot lose each other's messages.

use bytes::Bytes;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::assemble::{Assembled, Draft, assemble};
use super::said::Said;
use super::{Links, unknown_response};
use crate::api::Api;
use crate::error::{Error, Result};
use crate::pipeline::exchange::{Job, new_id};
use crate::pipeline::fingerprint::Fingerprint;
use crate::pipeline::transcript::{self, Role};
use crate::request::Request;
use crate::store::{Digest, History, Write};
use crate::wire::Node;

/// A turn that is to be stored when its reply is complete.
pub struct Pending {
    write: Write,
    draft: Draft,
    is_session: bool,
    is_referable: bool,
    /// The client counts on the store, and so must hear if the turn is lost.
    is_needed: bool,
}

/// Where a response's turn is.
#[derive(Serialize, Deserialize)]
struct Bookmark {
    log: Digest,
    turn: String,
    is_session: bool,
}

pub fn is_wanted(job: &Job, links: &Links) -> bool {
    let request = &job.request;
    // Anything else is for the upstream or the translation to refuse.
    let is_conversation = || match transcript::of(request) {
        Some(items) => {
            items.is_array() || (request.api == Api::Responses && items.raw().starts_with('"'))
        }
        None => links.previous_response.is_some(),
    };
    job.exchange.snapshot.sessions.history.is_some()
        && (links.wants_history || links.previous_response.is_some() || links.is_referable)
        && is_conversation()
        && (links.previous_response.is_some() || !request.uses_upstream_state())
}

/// Puts the stored turns before the job's own.
pub async fn recall(job: &mut Job, links: &Links<'_>) -> Result<Option<Pending>> {
    let snapshot = job.exchange.snapshot.clone();
    let Some(history) = snapshot.sessions.history.as_ref().filter(|_| is_wanted(job, links)) else {
        if job.request.field("session_id").is_some() {
            job.request = job.request.edited(&[("/session_id", None)])?;
        }
        return Ok(None);
    };
    let bookmark = match &links.previous_response {
        Some(id) => Some(Bookmark::find(history, job, id).await?),
        None => None,
    };
    let session = links.session.as_ref().filter(|_| links.wants_history && bookmark.is_none());
    let session = session.map(|id| Fingerprint::of(&job.caller, "session").and(id).finish());
    let source = match &bookmark {
        Some(bookmark) => Some(bookmark.log),
        None => session.filter(|_| !has_own_turns(&job.request)),
    };
    let entries = match source {
        Some(log) => history.read(log).await.map_err(unavailable)?,
        None => Vec::new(),
    };

    let until = bookmark.as_ref().map(|bookmark| bookmark.turn.clone());
    let (request, max_bytes) = (job.request.clone(), snapshot.config.server.max_body_bytes);
    // A long history would keep the worker's other requests waiting.
    let assembling = spawn_blocking(move || assemble(&request, entries, until, max_bytes));
    let Assembled { request, stored_until, draft, kept, surplus, is_at_tip } =
        assembling.await.map_err(|error| unavailable(error.into()))??;
    (job.request, job.continuity.stored_until) = (request, stored_until);

    let write = match (session, bookmark) {
        (Some(log), _) => {
            Write { log, clear: source.is_none(), forget: surplus, append: Vec::new() }
        }
        (None, Some(Bookmark { log, is_session: false, .. }))
            if is_at_tip && surplus.is_empty() =>
        {
            Write { log, ..Write::default() }
        }
        (None, _) => {
            let log = Fingerprint::of(&job.caller, "chain").and(new_id()).finish();
            Write { log, append: kept, ..Write::default() }
        }
    };
    let (is_session, is_referable) = (session.is_some(), links.is_referable);
    let is_stored = (is_session || is_referable) && job.request.api != Api::CountTokens;
    Ok(is_stored.then_some(Pending {
        write,
        draft,
        is_session,
        is_referable,
        is_needed: source.is_some(),
    }))
}

/// A last message from the assistant is no turn, but the start of the answer that is asked for.
fn has_own_turns(request: &Request) -> bool {
    let items = transcript::of(request).into_iter().flat_map(Node::values);
    items.rev().skip(1).any(|item| transcript::role(item) == Role::Output)
}

impl Pending {
    pub async fn store(self, job: &Job, said: Said) -> Result<()> {
        let Self { mut write, draft, is_session, is_referable, is_needed } = self;
        let Some(history) = &job.exchange.snapshot.sessions.history else { return Ok(()) };
        let bookmark = Bookmark { log: write.log, turn: new_id(), is_session };
        write.append.push(draft.finish(&bookmark.turn, said.items));
        let mut outcome = history.write(write).await;
        if let Some(id) = said.response_id.filter(|_| is_referable && outcome.is_ok()) {
            let append = vec![Bytes::from(serde_json::json!(bookmark).to_string())];
            let log = Bookmark::key(job, &id);
            outcome = history.write(Write { log, clear: true, append, ..Write::default() }).await;
        }
        match outcome {
            Err(error) if is_needed => Err(unavailable(error)),
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(id = job.exchange.id, error, "a turn was not stored");
                Ok(())
            }
            Ok(()) => Ok(()),
        }
    }
}

impl Bookmark {
    fn key(job: &Job, response_id: &str) -> Digest {
        Fingerprint::of(&job.caller, "response").and(response_id).finish()
    }

    async fn find(history: &History, job: &Job, response_id: &str) -> Result<Self> {
        let found = history.read(Self::key(job, response_id)).await.map_err(unavailable)?;
        let bookmark = found.first().and_then(|entry| serde_json::from_slice(entry).ok());
        bookmark.ok_or_else(unknown_response)
    }
}

fn unavailable(error: anyhow::Error) -> Error {
    let message = "The store of session history is not available. Try again shortly.";
    Error::refused(StatusCode::SERVICE_UNAVAILABLE, "history_unavailable", message)
        .with_cause(format!("{error:#}"))
}
