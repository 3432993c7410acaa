//! Writing out what a request only refers to, so that limits, rules, filters and any model read it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use super::ticket::Ticket;
use super::{Part, quotable};
use crate::access::Caller;
use crate::core::api::{Conversation, Kept, Role};
use crate::core::error::{Error, Result};
use crate::core::memory::{MemoryReservation, with_guard};
use crate::core::request::Request;
use crate::core::workers::offload_if_large;
use crate::dispatch::Snapshot;
use crate::features::session::resolution::Resolution;
use crate::features::session::store::Sessions;
use crate::features::session::{bad_request, unavailable};
use crate::wire::{Node, splice};

/// A longer item is no reference, which spares the others a look inside.
const MAX_REFERENCE_BYTES: usize = 1024;
const MAX_REFERENCES: usize = 20_000;

/// For a request that no upstream will get as it stands.
pub fn refuse_unresolved(request: &Request) -> Result<()> {
    let id = Resolution::of(request).and_then(|it| it.unresolved.as_deref());
    id.map_or(Ok(()), |id| Err(unknown_item(id)))
}

/// Returns the request with the items that it refers to, with the dialect's summaries as messages,
/// and without its flag for the background.
pub async fn resolve(
    sessions: &Sessions,
    snapshot: &Snapshot,
    request: Arc<Request>,
    caller: &Caller,
) -> Result<Arc<Request>> {
    let api = request.api.description();
    if api.stored.kept.is_none() && api.stored.summary.is_none() {
        return Ok(request);
    }
    Box::pin(async move {
        let reading = request.clone();
        let reading = async move { (summaries(&reading), references(&reading)) };
        let (summaries, references) = offload_if_large(request.body.len(), reading).await;
        let (mut edits, mut resolution) = (summaries, Resolution::default());
        if let Some(kept) = &api.stored.kept {
            let limit = snapshot.config.server.max_body_bytes;
            let items = find(sessions, caller, &request, references, limit).await?;
            for (pointer, id, item) in items {
                match item {
                    Some(item) => {
                        edits.push((pointer, Some(item)));
                        resolution.has_references = true;
                    }
                    None if kept.own_mark.iter().any(|mark| id.contains(mark)) => {
                        return Err(unknown_item(&id));
                    }
                    None => resolution.unresolved = Some(id),
                }
            }
            let flag = kept.background.as_ref().map(|it| &*it.flag);
            if let Some(flag) = flag.filter(|it| request.api.is_turn() && request.is_set(it)) {
                if request.pointer(flag).is_some_and(|value| !value.is_true()) {
                    let message = format!("`{}` must be true or false.", &flag[1..]);
                    return Err(bad_request("invalid_type", message));
                }
                edits.push((flag.to_owned(), None));
                resolution.is_background = true;
            }
            edits.extend(previous_upstream(sessions, caller, &request, kept).await);
        }
        if edits.is_empty() && resolution.unresolved.is_none() {
            return Ok(request);
        }
        let added: usize = edits.iter().filter_map(|(_, json)| Some(json.as_ref()?.len())).sum();
        let bytes = request.body.len() + added;
        let mut memory = MemoryReservation::new(&snapshot.config.server, caller.account_name());
        memory.resize(bytes)?;
        offload_if_large(bytes, async move { edit(&request, &edits, resolution, memory) }).await
    })
    .await
}

type Edit = (String, Option<String>);

fn edit(
    request: &Arc<Request>,
    edits: &[Edit],
    resolution: Resolution,
    memory: MemoryReservation,
) -> Result<Arc<Request>> {
    let Some(json) = &request.json else { return Ok(request.clone()) };
    let body = splice(json, edits.iter().map(|(at, json)| (at.as_str(), json.as_deref())))
        .map_err(|why| bad_request("invalid_body", format!("The request is malformed: {why}.")))?;
    let mut head = request.head.clone();
    head.extensions.insert(resolution);
    request.derive(head, with_guard(body.into(), memory))
}

/// Each of the request's items, with its position.
fn items(request: &Request) -> impl Iterator<Item = (usize, Node<'_>)> {
    request.transcript().filter(|it| it.is_array()).into_iter().flat_map(Node::values).enumerate()
}

fn pointer_to(conversation: &Conversation, position: usize) -> String {
    format!("{}/{position}", &*conversation.items)
}

/// The edits that turn each of the dialect's summaries into a message from the user.
fn summaries(request: &Request) -> Vec<Edit> {
    let summary = request.api.stored.summary.as_ref();
    let summary = summary.filter(|summary| request.body_contains(&summary.heading));
    let Some((summary, conversation)) = summary.zip(request.api.conversation()) else {
        return Vec::new();
    };
    let as_message = |(position, item)| {
        let text = summary.text.locate(item).pop()?.value;
        let message = || Some(conversation.user_message(text.raw()));
        let is_ours = text.as_str()?.contains(&summary.heading);
        is_ours.then(|| (pointer_to(conversation, position), message()))
    };
    items(request).filter_map(as_message).collect()
}

/// The pointer and the id of each item that has only an id, and perhaps a type.
fn references(request: &Request) -> Vec<(String, String)> {
    let Some((kept, conversation)) =
        request.api.stored.kept.as_ref().zip(request.api.conversation())
    else {
        return Vec::new();
    };
    let short = items(request).filter(|(_, item)| item.raw().len() <= MAX_REFERENCE_BYTES);
    let reference = |(position, item): (usize, Node)| {
        let id = kept.id_of(item)?;
        let is_bare = item.values().filter(|value| !value.is_null()).count() <= 2
            && conversation.role(item) == Role::Unknown;
        is_bare.then(|| (pointer_to(conversation, position), id))
    };
    short.filter_map(reference).take(MAX_REFERENCES + 1).collect()
}

/// Adds to each reference its item, if the caller has one of that id.
async fn find(
    sessions: &Sessions,
    caller: &Caller,
    request: &Request,
    references: Vec<(String, String)>,
    max_bytes: usize,
) -> Result<Vec<(String, String, Option<String>)>> {
    let too_large =
        |message| Err(Error::refused(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message));
    if references.len() > MAX_REFERENCES {
        return too_large(format!("A request may refer to at most {MAX_REFERENCES} items."));
    }
    let ids: BTreeSet<&str> = references.iter().map(|(_, id)| id.as_str()).collect();
    let addresses: Vec<_> = ids.iter().map(|id| Part::Item.at(caller, request.api, id)).collect();
    let found = sessions.shelves.get(&addresses).await.map_err(unavailable)?;
    let found: BTreeMap<_, _> = ids.into_iter().zip(found).collect();
    let item = |id: &str| found[id].as_deref();
    let added: usize = references.iter().filter_map(|(_, id)| Some(item(id)?.len())).sum();
    if added > 0 && request.body.len() + added > max_bytes {
        return too_large(format!(
            "With the items that it refers to, the request is over the limit of {max_bytes} bytes \
             (`server.max_body_bytes`)."
        ));
    }
    let text = |id: &str| item(id).map(|json| String::from_utf8_lossy(json).into_owned());
    Ok(references.iter().map(|(pointer, id)| (pointer.clone(), id.clone(), text(id))).collect())
}

/// A background reply gets its id before any model has seen it, so its model knows it by another.
async fn previous_upstream(
    sessions: &Sessions,
    caller: &Caller,
    request: &Request,
    kept: &Kept,
) -> Option<Edit> {
    let previous = &request.api.stored.previous;
    let id = request.given(previous)?.as_str().filter(|id| Ticket::may_exist(kept, id))?;
    let upstream_id = Ticket::find(sessions, caller, &id).await.ok()??.upstream_id?;
    Some((previous.as_deref()?.to_owned(), Some(Value::from(upstream_id).to_string())))
}

/// Another caller's id gets the same answer as one that never existed.
fn unknown_item(id: &str) -> Error {
    let message = format!(
        "You have no item with the id `{}`. An item can be referred to only by the caller who got \
         it, and is gone once it has expired or been deleted, or a lone gateway has restarted. Send \
         the item in full.",
        quotable(id)
    );
    bad_request("item_not_found", message)
}
