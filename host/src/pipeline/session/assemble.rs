//! Stored turns and a request's own items, as one request.
//!
//! A stored turn is a JSON object: its `api`, its `id`, its `items`, perhaps the id of the turn
//! that it comes `after`, and a `preamble` if it changed the system prompt.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::{bad_request, threads, unknown_response};
use crate::api::Api;
use crate::error::Result;
use crate::pipeline::transcript;
use crate::request::Request;
use crate::wire::{Document, Node};

pub struct Assembled {
    pub request: Arc<Request>,
    pub stored_until: usize,
    pub draft: Draft,
    /// The entries that a log of this conversation should go on holding.
    pub kept: Vec<Bytes>,
    /// Those that it should lose, because it has outgrown its limit.
    pub surplus: Vec<Bytes>,
    /// The conversation ends with the last entry.
    pub is_at_tip: bool,
}

/// A turn that lacks only its reply.
pub struct Draft {
    api: Api,
    after: Option<String>,
    preamble: Option<String>,
    items: Vec<String>,
}

/// The system prompt, as JSON. It is sent once, however many turns repeat it.
#[derive(PartialEq, Default)]
struct Preamble<'a> {
    /// The value of `system` or `instructions`.
    field: Option<&'a str>,
    items: Vec<&'a str>,
}

struct Turn {
    entry: Bytes,
    json: Document,
}

/// `entries` is a whole log. With `until`, only the turns that led up to that one count.
pub fn assemble(
    request: &Arc<Request>,
    entries: Vec<Bytes>,
    until: Option<String>,
    max_bytes: usize,
) -> Result<Assembled> {
    let api = if request.api == Api::CountTokens { Api::Messages } else { request.api };
    let parse = |entry: Bytes| Some(Turn { json: Document::parse(entry.clone()).ok()?, entry });
    let mut stored: Vec<Turn> = entries.into_iter().filter_map(parse).collect();
    let is_at_tip = stored.last().and_then(|turn| turn.text("id")).as_deref() == until.as_deref();
    if let Some(last) = &until {
        stored = ancestry(stored, last).ok_or_else(unknown_response)?;
    }
    refuse_another_api(api, &mut stored)?;

    let given = transcript::of(request);
    let as_list = |text: Node| transcript::list(&[transcript::message("user", text.raw())]);
    let text = given.filter(|given| !given.is_array()).map(as_list);
    let text = text.and_then(|list| Document::parse(list.into()).ok());
    let list = text.as_ref().map(Document::root).or(given);
    let mut own: Vec<Node> = list.into_iter().flat_map(Node::values).collect();
    let earlier = stored.iter().rev().find_map(Turn::preamble).unwrap_or_default();
    let preamble = match until {
        // As in the Responses API itself: items only add up, and `instructions` is not inherited.
        Some(_) => Preamble { field: None, items: earlier.items.clone() },
        None => Preamble::take(request, &mut own, &earlier),
    };

    let mut turns: Vec<Vec<Node>> = stored.iter().map(Turn::items).collect();
    turns.push(own);
    let threads = threads::arrange(&turns);
    let mut items: Vec<Cow<str>> = preamble.items.iter().copied().map(Cow::from).collect();
    let order: Vec<usize> = threads.concat();
    for (position, &turn) in order.iter().enumerate() {
        items.extend(turns[turn].iter().map(|item| Cow::from(item.raw())));
        if let Some(&next) = order.get(position + 1) {
            let missing = threads::missing_results(api, &turns[turn], &turns[next]);
            items.extend(missing.into_iter().map(Cow::from));
        }
    }
    let own = &turns[stored.len()];
    let list = (!stored.is_empty()).then(|| transcript::list(&items));
    let (kept, surplus) = split_surplus(&stored, &threads, max_bytes);
    let is_news = preamble != earlier || !surplus.is_empty();
    Ok(Assembled {
        request: edit(request, list.as_deref(), preamble.field)?,
        stored_until: if stored.is_empty() { 0 } else { items.len() - own.len() },
        draft: Draft {
            api,
            after: until,
            preamble: is_news.then(|| preamble.json()),
            items: own.iter().map(|item| item.raw().to_owned()).collect(),
        },
        kept,
        surplus,
        is_at_tip,
    })
}

/// A turn with no `after` follows the one before it in the log.
fn ancestry(log: Vec<Turn>, last: &str) -> Option<Vec<Turn>> {
    let (mut wanted, mut found) = (Some(last.to_owned()), Vec::new());
    for turn in log.into_iter().rev() {
        if wanted.is_none() || turn.text("id").as_deref() == wanted.as_deref() {
            wanted = turn.text("after").map(Cow::into_owned);
            found.push(turn);
        }
    }
    found.reverse();
    (!found.is_empty()).then_some(found)
}

/// Of first turns that raced in different APIs, the last decides.
fn refuse_another_api(api: Api, stored: &mut Vec<Turn>) -> Result<()> {
    let last = stored.last().and_then(|turn| turn.text("api"));
    if let Some(other) = last.filter(|other| other != api.name()) {
        let message = format!(
            "This session's history is in the `{other}` API. Go on in that API, use a new session \
             id, or send the whole conversation, which replaces the history."
        );
        return Err(bad_request("session_api_mismatch", message));
    }
    stored.retain(|turn| turn.text("api").is_some_and(|name| name == api.name()));
    Ok(())
}

/// Puts the history in, and takes out what only the gateway is to act on.
fn edit(request: &Arc<Request>, list: Option<&str>, system: Option<&str>) -> Result<Arc<Request>> {
    let mut edits = vec![("/session_id", None)];
    if request.api == Api::Responses {
        edits.push(("/previous_response_id", None));
        // It is the default, and would be reported as a hint that the provider drops.
        edits.extend(
            request.field("store").filter(|store| store.is_true()).map(|_| ("/store", None)),
        );
    }
    edits.retain(|(pointer, _)| request.pointer(pointer).is_some());
    if list.is_some() {
        edits.extend(transcript::pointer(request.api).map(|pointer| (pointer, list)));
        edits.extend(system.and(system_pointer(request.api)).map(|pointer| (pointer, system)));
    }
    if edits.is_empty() { Ok(request.clone()) } else { request.edited(&edits) }
}

fn system_pointer(api: Api) -> Option<&'static str> {
    match api {
        Api::Messages | Api::CountTokens => Some("/system"),
        Api::Responses => Some("/instructions"),
        _ => None,
    }
}

/// A log over its limit keeps only the newest threads, down to half, so that this is rare.
fn split_surplus(
    stored: &[Turn],
    threads: &[Vec<usize>],
    max_bytes: usize,
) -> (Vec<Bytes>, Vec<Bytes>) {
    let size = |turn: &usize| stored.get(*turn).map_or(0, |turn| turn.entry.len());
    let is_over = (0..stored.len()).map(|turn| size(&turn)).sum::<usize>() > max_bytes;
    let (mut is_kept, mut total) = (vec![!is_over; stored.len() + 1], 0);
    for (age, thread) in threads.iter().rev().enumerate() {
        total += thread.iter().map(size).sum::<usize>();
        if age == 0 || total <= max_bytes / 2 {
            thread.iter().for_each(|turn| is_kept[*turn] = true);
        }
    }
    let entries = |kept: bool| {
        let chosen = stored.iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept == kept);
        chosen.map(|(turn, _)| turn.entry.clone()).collect()
    };
    (entries(true), entries(false))
}

impl Turn {
    fn text(&self, member: &str) -> Option<Cow<'_, str>> {
        self.json.get(member)?.as_str()
    }

    fn items(&self) -> Vec<Node<'_>> {
        self.json.get("items").into_iter().flat_map(Node::values).collect()
    }

    fn preamble(&self) -> Option<Preamble<'_>> {
        let preamble = self.json.get("preamble")?;
        Some(Preamble {
            field: preamble.get("field").filter(|field| !field.is_null()).map(Node::raw),
            items: preamble.get("items")?.values().map(Node::raw).collect(),
        })
    }
}

impl<'a> Preamble<'a> {
    /// Takes the request's system prompt out of its items. What it leaves out stays as it was.
    fn take(request: &'a Request, own: &mut Vec<Node<'a>>, earlier: &Self) -> Self {
        let field = system_pointer(request.api).and_then(|pointer| request.pointer(pointer));
        let items = match transcript::lead(own) {
            0 => earlier.items.clone(),
            lead => own.drain(..lead).map(Node::raw).collect(),
        };
        Self {
            field: field.filter(|field| !field.is_null()).map(Node::raw).or(earlier.field),
            items,
        }
    }

    fn json(&self) -> String {
        let (field, items) = (self.field.unwrap_or("null"), transcript::list(&self.items));
        format!(r#"{{"field":{field},"items":{items}}}"#)
    }
}

impl Draft {
    pub fn finish(mut self, id: &str, reply: Vec<String>) -> Bytes {
        self.items.extend(reply);
        let (api, id, after) = (self.api.name(), Value::from(id), Value::from(self.after));
        let (preamble, items) =
            (self.preamble.as_deref().unwrap_or("null"), transcript::list(&self.items));
        format!(
            r#"{{"api":"{api}","id":{id},"after":{after},"preamble":{preamble},"items":{items}}}"#
        )
        .into()
    }
}
