//! Reading a conversation's stored turns, and adding one.
//!
//! A session is one log. So is a chain of responses with its branches: each response id leads to a
//! bookmark in it. A turn is one atomic append, so concurrent turns cannot lose each other's
//! messages.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::assemble::{Assembled, assemble};
use super::ids::SessionIds;
use super::store::{Sessions, Write};
use super::turn::{Draft, Turn};
use super::{LoadedSession, bad_request, delta, unavailable, unknown_response};
use crate::access::{Caller, Fingerprint};
use crate::core::api::Role;
use crate::core::error::Result;
use crate::core::ids::new_id;
use crate::core::memory::MemoryReservation;
use crate::core::request::{Request, rough_input_tokens};
use crate::core::workers::offload_if_large;
use crate::dispatch::{Continuity, Job, Snapshot};
use crate::plugin::RecordedReply;
use crate::store::Digest;
use crate::wire::Node;

/// A turn that is to be stored when its reply is complete.
pub struct PendingTurn {
    write: Write,
    draft: Draft,
    /// The key of the session's bookmark, if it is a session's turn.
    session: Option<Digest>,
    is_referable: bool,
    /// The client relies on stored history, and so must get an error if the turn is lost.
    is_needed: bool,
}

/// Where a response's turn is, or a session's latest.
#[derive(Serialize, Deserialize)]
struct Bookmark {
    log: Digest,
    turn: String,
    is_session: bool,
    /// About how many tokens the conversation up to here adds to a request.
    tokens: u32,
}

pub fn is_wanted(snapshot: &Snapshot, request: &Request, ids: &SessionIds) -> bool {
    // A request that is not a valid conversation is left for the upstream or the dialect to refuse.
    let Some(conversation) = request.api.conversation().filter(|it| it.history.is_some()) else {
        return false;
    };
    let is_conversation = || match request.transcript() {
        Some(items) => {
            items.is_array() || (conversation.may_be_text && items.raw().starts_with('"'))
        }
        None => ids.previous_response.is_some(),
    };
    snapshot.config.sessions.history
        && (ids.wants_history || ids.previous_response.is_some() || ids.is_referable)
        && is_conversation()
        && (ids.previous_response.is_some() || !request.uses_upstream_state())
}

/// The size in tokens of the request's stored history. Only a bookmark is read, so a request that
/// is then refused has cost little.
pub async fn tokens(
    sessions: &Sessions,
    request: &Request,
    caller: &Caller,
    ids: &SessionIds,
) -> Option<u32> {
    let key = match (&ids.previous_response, &ids.session) {
        (Some(id), _) => Bookmark::of_response(caller, id),
        (None, Some(id)) if ids.wants_history && !has_own_turns(request) => {
            Bookmark::of_session(caller, id)
        }
        _ => return None,
    };
    Some(sessions.logs.note::<Bookmark>(key).await.ok()??.tokens)
}

/// Puts the stored turns before the request's own, and notes in `loaded` what is left to store.
pub async fn recall(
    sessions: &Sessions,
    snapshot: &Snapshot,
    request: Arc<Request>,
    caller: &Caller,
    loaded: &mut LoadedSession,
) -> Result<Arc<Request>> {
    let Some(conversation) = request.api.conversation() else { return Ok(request) };
    let (logs, ids) = (&sessions.logs, &loaded.ids);
    let bookmark: Option<Bookmark> = match &ids.previous_response {
        Some(id) => {
            let found = logs.note(Bookmark::of_response(caller, id)).await.map_err(unavailable)?;
            Some(found.ok_or_else(unknown_response)?)
        }
        None => None,
    };
    let session_id = ids.session.as_ref().filter(|_| ids.wants_history && bookmark.is_none());
    if session_id.is_some() && caller.forwarded.is_some() {
        return Err(bad_request(
            "history_needs_keys",
            "This request came through a proxy, behind which the gateway cannot tell one caller \
             from another, so it keeps no history for it. Add `[[keys]]` to the gateway's config, \
             or have a proxy in `server.trusted_proxies` send `X-Forwarded-For`.",
        ));
    }
    let session = session_id.map(|id| Fingerprint::of(caller, "session").and(id).finish());
    let source = match &bookmark {
        Some(bookmark) => Some(bookmark.log),
        None => session.filter(|_| !has_own_turns(&request)),
    };
    let entries = match source {
        Some(log) => logs.read(log).await.map_err(unavailable)?,
        None => Vec::new(),
    };

    let (log_bytes, max_bytes) = (size(&entries), snapshot.config.server.max_body_bytes);
    // A small request can bring a large history into memory, so that counts as a body does.
    let mut memory = MemoryReservation::new(&snapshot.config.server, caller.account_name());
    memory.resize(log_bytes)?;
    let until = bookmark.as_ref().map(|bookmark| bookmark.turn.clone());
    let bytes = log_bytes + request.body.len();
    let assembling = async move {
        assemble(&request, conversation, entries, until, session.is_some(), max_bytes)
    };
    let Assembled { request, stored_until, draft, kept, surplus } =
        offload_if_large(bytes, assembling).await?;
    loaded.continuity =
        Continuity { stored_until, _memory: Some(memory.into()), ..Continuity::default() };

    let write = match (session, bookmark) {
        (Some(log), _) => {
            Write { log, clear: source.is_none(), forget: surplus, ..Write::default() }
        }
        // Each branch reads the whole log, so a branch that is under half of it moves to a new log.
        (None, Some(Bookmark { log, is_session: false, .. }))
            if surplus.is_empty() && size(&kept) * 2 >= log_bytes =>
        {
            Write { log, ..Write::default() }
        }
        (None, _) => {
            let log = Fingerprint::of(caller, "chain").and(new_id()).finish();
            Write { log, append: kept, ..Write::default() }
        }
    };
    let is_stored = (session.is_some() || ids.is_referable) && request.api.is_turn();
    loaded.turn = is_stored.then(|| PendingTurn {
        write,
        draft,
        session: session_id.map(|id| Bookmark::of_session(caller, id)),
        is_referable: ids.is_referable,
        is_needed: source.is_some(),
    });
    Ok(request)
}

/// Makes a response one that no request can continue, and returns whether it was stored. Its turn
/// is erased too, unless a session or a later response builds on that.
pub async fn forget(sessions: &Sessions, caller: &Caller, id: &str) -> Result<bool> {
    let (logs, key) = (&sessions.logs, Bookmark::of_response(caller, id));
    let Some(bookmark) = logs.note::<Bookmark>(key).await.map_err(unavailable)? else {
        return Ok(false);
    };
    let mut writes = vec![Write { log: key, clear: true, ..Write::default() }];
    if !bookmark.is_session {
        let turns = Turn::read_all(logs.read(bookmark.log).await.map_err(unavailable)?);
        if !turns.iter().any(|turn| turn.header.after.as_ref() == Some(&bookmark.turn)) {
            let own = turns.into_iter().filter(|turn| turn.header.id == bookmark.turn);
            let forget = own.map(|turn| turn.entry).collect();
            writes.push(Write { log: bookmark.log, forget, ..Write::default() });
        }
    }
    logs.write(writes).await.map(|()| true).map_err(unavailable)
}

fn size(entries: &[Bytes]) -> usize {
    entries.iter().map(Bytes::len).sum()
}

/// Whether the request brings its own history. A last message from the assistant does not count,
/// because it is the start of the answer that is asked for.
fn has_own_turns(request: &Request) -> bool {
    request.items().rev().skip(1).any(|(role, _)| role == Role::Output)
}

impl PendingTurn {
    pub async fn store(self, sessions: &Sessions, job: &Job, reply: RecordedReply) -> Result<()> {
        let Self { mut write, draft, session, is_referable, is_needed } = self;
        let (turn, tokens) = (new_id(), conversation_tokens(job, &reply));
        if session.is_some() || draft.after.is_some() {
            write.append.push(draft.finish(&turn, reply.items));
        } else if let Some(entry) =
            delta::append(sessions, job, &mut write, draft, &turn, reply.items).await
        {
            sessions.index.put(vec![entry]).await;
        }
        let bookmark = Bookmark { log: write.log, turn, is_session: session.is_some(), tokens };
        let response = reply.response_id.filter(|_| is_referable);
        let response = response.map(|id| Bookmark::of_response(&job.caller, &id));
        let notes = session.into_iter().chain(response).map(|key| Write::note(key, &bookmark));
        match sessions.logs.write(notes.chain([write]).collect()).await {
            Err(error) if is_needed => return Err(unavailable(error)),
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(id = job.exchange.id, error, "a turn was not stored");
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

/// The conversation's size in tokens. It is capped at the largest window on the route, since stored
/// history is cut to fit.
fn conversation_tokens(job: &Job, reply: &RecordedReply) -> u32 {
    let texts = job.request.transcript().map(Node::raw).into_iter();
    let texts = texts.chain(reply.items.iter().map(String::as_str));
    let window =
        job.route.models().map(|model| model.config.context_window.unwrap_or(u32::MAX)).max();
    texts.map(rough_input_tokens).fold(0, u32::saturating_add).min(window.unwrap_or(u32::MAX))
}

impl Bookmark {
    fn of_response(caller: &Caller, id: &str) -> Digest {
        Fingerprint::of(caller, "response").and(id).finish()
    }

    fn of_session(caller: &Caller, id: &[u8]) -> Digest {
        Fingerprint::of(caller, "latest turn").and(id).finish()
    }
}
