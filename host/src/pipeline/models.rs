//! The names of targets as clients see them: lists of models, and a suffix that may be left out.

use std::sync::Arc;

use http::request::Parts;
use serde_json::Value;

use super::respond::{self, Response};
use crate::access::Caller;
use crate::config;
use crate::core::api::{Ability, Api, Listed, ModelList, Wanted};
use crate::core::error::Result;
use crate::core::request::Request;
use crate::dispatch::{Exchange, Snapshot};
use crate::wire::Document;

/// A dialect's list of the targets that the caller may use, or its entry for one of them.
pub fn list(
    exchange: &Exchange,
    head: &Parts,
    body: Option<&Document>,
    caller: &Caller,
) -> Result<Option<Response>> {
    let (api, snapshot) = (exchange.api, &exchange.snapshot);
    if api.model_list(head, None).is_none() {
        return Ok(None);
    }
    let respelt = body.and_then(|body| Document::parse_text(api.respell(body).ok()??).ok());
    let Some((list, wanted)) = api.model_list(head, respelt.as_ref().or(body)) else {
        return Ok(None);
    };
    let usable = snapshot.targets_of(caller);
    let json = match wanted {
        Wanted::InBody => return Ok(None),
        Wanted::All => {
            list.all(&usable.map(|(name, first)| listed(snapshot, name, first)).collect::<Vec<_>>())
        }
        Wanted::One(asked) => {
            let wanted = usual_name(snapshot, api, &asked).unwrap_or(asked);
            let found = { usable }.find(|(name, _)| **name == wanted);
            let entry = found.and_then(|(name, first)| list.entry(&listed(snapshot, name, first)));
            entry.ok_or_else(|| ModelList::not_found(&wanted))?
        }
    };
    Ok(Some(respond::whole(json.into())))
}

/// `first` is the target that `name` stands for. An ability that is unknown counts as present, as
/// it does in routing.
fn listed<'a>(snapshot: &Snapshot, name: &'a str, first: &str) -> Listed<'a> {
    let group = snapshot.routing.targets.peek(first);
    let models: Vec<&config::Model> =
        group.iter().flat_map(|it| &it.members).map(|it| &it.config).collect();
    let any = |has: fn(&config::Model) -> bool| models.iter().any(|model| has(model));
    let embeds = any(|model| model.facts.get("embeds") == Some(&Value::Bool(true)));
    let chats = !embeds;
    let abilities = [
        (Ability::Chat, chats),
        (Ability::Embeddings, embeds),
        (
            Ability::Tools,
            chats && (models.is_empty() || any(|it| it.supports.tools != Some(false))),
        ),
        (
            Ability::Vision,
            chats && (models.is_empty() || any(|it| it.supports.vision != Some(false))),
        ),
        (Ability::Reasoning, any(reasons)),
    ];
    Listed {
        name,
        context_window: models.iter().filter_map(|model| model.context_window).max(),
        max_output_tokens: models.iter().filter_map(|model| model.max_output_tokens).max(),
        abilities: abilities.into_iter().filter_map(|(it, has)| has.then_some(it)).collect(),
    }
}

fn reasons(model: &config::Model) -> bool {
    let levels = ["reasoning_levels", "usual_reasoning_levels"].into_iter();
    levels.filter_map(|fact| model.facts.get(fact)?.as_array()).any(|levels| !levels.is_empty())
}

/// The request with its model named as the config names it, so that no rule sees another name.
pub fn with_usual_name(snapshot: &Snapshot, request: Arc<Request>) -> Result<Arc<Request>> {
    let pointer =
        request.api.request.model.as_deref().filter(|_| request.api.model_suffix().is_some());
    let name = pointer.and_then(|_| usual_name(snapshot, request.api, &request.model()?));
    match pointer.zip(name) {
        Some((pointer, name)) => request.edited(&[(pointer, Some(&Value::from(name).to_string()))]),
        None => Ok(request),
    }
}

/// The name with or without the API's suffix, whichever is a target's. None if `asked` is right.
fn usual_name(snapshot: &Snapshot, api: Api, asked: &str) -> Option<String> {
    let suffix = api.model_suffix()?;
    let is_target = |name: &str| snapshot.routing.targets.listing().contains_key(name);
    match asked.strip_suffix(suffix) {
        _ if is_target(asked) => None,
        Some(bare) => Some(bare.to_owned()),
        None => Some(format!("{asked}{suffix}")).filter(|name| is_target(name)),
    }
}
