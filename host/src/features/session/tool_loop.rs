//! A note that lasts for one tool loop: from a person's prompt to the answer that calls no tool.
//! The loop is known by what the person has written, so it needs no session id.

use bytes::Bytes;

use super::ids::SessionIds;
use super::store::{Address, Sessions, Shelf};
use crate::access::Fingerprint;
use crate::core::api::Role;
use crate::core::request::Request;
use crate::dispatch::Job;
use crate::store::Digest;
use crate::wire::Node;

pub struct ToolLoop {
    /// Where the loop's first turn leaves the note. Loops that begin alike share this place.
    opening: Address,
    /// Later turns also know the id of the loop's first call, and keep the note under that.
    own: Option<Address>,
    /// Some servers repeat their ids, so in the second turn `own` may hold an earlier loop's note.
    is_second_turn: bool,
}

impl ToolLoop {
    /// `subject` keeps notes of different kinds apart, and `latest` is what the person last wrote.
    pub fn of(job: &Job, subject: &Digest, latest: &str) -> Self {
        let request = &job.request;
        let session = SessionIds::of(request).ok().flatten().and_then(|ids| ids.session);
        let start = Fingerprint::new("tool loop").and(subject).and(session.unwrap_or_default());
        let mut key = request.transcript().and_then(Node::as_str).into_iter().fold(start, and_text);
        let (mut first_result, mut rounds, mut is_after_results) = (None, 0, false);
        for (role, item) in request.items() {
            match role {
                // Clients add notes of their own to a turn of results, as messages from the user.
                Role::Prompt if !is_after_results => {
                    (key, first_result, rounds) = (and_prompt(key, item), None, 0);
                }
                Role::Result if !is_after_results => {
                    (first_result, is_after_results) = (first_result.or(Some(item)), true);
                    rounds += 1;
                }
                Role::Output => is_after_results = false,
                _ => {}
            }
        }
        let id = hex::encode(key.and(latest).finish());
        let address = |id: &str| Address::new(Shelf::ToolLoops, &job.caller, "note", id);
        let own = first_result.filter(|_| is_after_results).map(|result| {
            let call = request.api.conversation().and_then(|it| it.results(result).next());
            address(&format!("{id}:{}", call.unwrap_or_default()))
        });
        Self { opening: address(&id), own, is_second_turn: rounds == 1 }
    }

    /// The note of an earlier turn, and whether it is in the loop's own place already.
    pub async fn recall(&self, sessions: &Sessions) -> Option<(Bytes, bool)> {
        let mut places = [(self.own?, true), (self.opening, false)];
        if self.is_second_turn {
            places.reverse();
        }
        for (address, is_own) in places {
            // While Redis is down the loop goes on, with what this gateway remembers.
            if let Ok(Some(note)) = sessions.shelves.one(address).await {
                return Some((note, is_own));
            }
        }
        None
    }

    pub async fn remember(&self, sessions: &Sessions, note: Vec<u8>) {
        let (shelves, address) = (&sessions.shelves, self.own.unwrap_or(self.opening));
        shelves.put(&sessions.logs, vec![(address, note)], shelves.ttl_seconds).await;
    }
}

/// Whether the request hands back tools' results, and so is a later turn of a loop.
pub fn is_in_tool_loop(request: &Request) -> bool {
    let turn = request.items().rev().map(|(role, _)| role);
    turn.take_while(|role| *role != Role::Output).any(|role| role == Role::Result)
}

/// Only the text is hashed, because clients move cache markers and turn strings into parts.
fn and_prompt(key: Fingerprint, item: Node) -> Fingerprint {
    let content = item.get("content").or_else(|| item.get("parts"));
    let parts = content.into_iter().flat_map(Node::values).filter_map(|part| part.get("text"));
    parts.chain(content).filter_map(Node::as_str).fold(key, and_text)
}

fn and_text(key: Fingerprint, text: impl AsRef<str>) -> Fingerprint {
    key.and(text.as_ref())
}
