//! Asking the upstream that gave a reply for its own copy, or to delete that.

use std::sync::Arc;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::access::Caller;
use crate::core::api::{ActionPath, Api, Watcher, unversioned};
use crate::core::error::{Error, Kind, Result};
use crate::core::memory::MemoryReservation;
use crate::core::request::Request;
use crate::dispatch::{Exchange, Snapshot};
use crate::upstream::{Admission, Model};
use crate::wire::{Document, range_in, splice};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// These calls carry no content and generate nothing, so there is nothing to charge.
struct Unbilled;

impl Admission for Unbilled {}

pub async fn model_named(snapshot: &Snapshot, name: &str) -> Option<Arc<Model>> {
    let (targets, is_named) = (&snapshot.routing.targets, |it: &Arc<Model>| it.name() == name);
    if let Some(model) = targets.models().into_iter().find(is_named) {
        return Some(model);
    }
    let target = name.rsplit_once('#').map_or(name, |(target, _)| target);
    targets.find(target).await?.members.iter().find(|it| is_named(it)).cloned()
}

/// Makes the call at `path` for the reply `id`. None if the upstream has no such reply, or keeps
/// none at all.
pub async fn ask(
    exchange: &Exchange,
    caller: &Caller,
    (api, path): (Api, &ActionPath),
    model: &Arc<Model>,
    id: &str,
    query: &str,
) -> Result<Option<Bytes>> {
    // The adapter knows where the API is, and the action's path goes on from there.
    let base = api.canonical_path().map(unversioned);
    let Some(between) = base.and_then(|base| path.before_id.strip_prefix(base)) else {
        return Ok(None);
    };
    let snapshot = &exchange.snapshot;
    let empty = Request::composed(api.head(), "{}", caller.key_view(), snapshot.clone())?;
    let Some(mut call) = model.relay(&empty).await?.map(|it| it.call) else { return Ok(None) };
    let (start, own_query) = call.path.split_once('?').unwrap_or((&call.path, ""));
    let queries: Vec<&str> = [own_query, query].into_iter().filter(|it| !it.is_empty()).collect();
    let id = utf8_percent_encode(id, ESCAPED).to_string();
    let target = format!("{start}{between}{id}{}?{}", path.after_id, queries.join("&"));
    call.path = target.trim_end_matches('?').to_owned();

    exchange.note(|record| record.model = Some(model.clone()));
    let reply = model.send(&Unbilled, path.method.clone(), &call, &[], Bytes::new().into()).await?;
    let (head, mut body) = reply.into_parts();
    match head.status.as_u16() {
        200..300 => body.decode(&head.headers),
        400 | 404 | 405 | 410 | 501 => return Ok(None),
        status => return Err(Error::upstream(Kind::Unavailable, &format!("answered {status}"))),
    }
    let mut memory = MemoryReservation::new(&snapshot.config.server, caller.account_name());
    let mut whole = Vec::new();
    while model.read(&mut body, &mut whole).await? {
        if whole.len() > exchange.max_reply_bytes() {
            return Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
        }
        memory.resize(whole.len())?;
    }
    Ok(Some(whole.into()))
}

/// An upstream's copy of a reply, with the id and the model's name by which the client knows it.
pub fn renamed(api: Api, copy: &Document, id: &str, model: &Model) -> Option<Bytes> {
    let (pointer, id) = (&*api.description().stored.kept.as_ref()?.id, serde_json::json!(id));
    let mut json = splice(copy, [(pointer, Some(id.to_string().as_str()))]).ok()?;
    let name = Watcher::new(api).read(&json)?.model.map(|name| range_in(&json, name));
    if let Some(name) = name {
        json.replace_range(name, &serde_json::json!(model.config.group()).to_string());
    }
    Some(json.into())
}
