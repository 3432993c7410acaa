//! The client's end of a stream, where the gateway adds keep-alives and error events of its own.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::errors::{error_body, openai_error};
use super::{Api, Shape};
use crate::error::Error;
use crate::wire::{Framer, Node, RawValue, range_in, write_event};

pub struct Outlet {
    api: Api,
    request_id: String,
    responses: Responses,
}

/// A Responses event names its response and is numbered, so ours must fit in with the others.
/// Most streams need none of ours, so nothing is parsed until one is written.
#[derive(Default)]
struct Responses {
    /// The response object, as far as our own events need it.
    response: Value,
    first_sent: Option<Bytes>,
    last_sent: Option<Bytes>,
    /// Set once we have written an event: from then on, every event is numbered here.
    next_sequence: Option<u64>,
    /// The client may name this response in a later request, so its id must be the model's own.
    may_be_stored: bool,
}

#[derive(Deserialize)]
struct Numbered<'a> {
    r#type: Option<&'a str>,
    sequence_number: Option<&'a RawValue>,
    response: Option<Identified<'a>>,
}

#[derive(Deserialize)]
struct Identified<'a> {
    #[serde(borrow)]
    id: &'a RawValue,
}

impl Outlet {
    pub fn new(api: Api, request_id: &str, model: &str, created: u64) -> Self {
        let response = match api {
            Api::Responses => json!({
                "id": format!("resp_{request_id}"), "object": "response", "created_at": created,
                "model": model, "status": "in_progress", "output": [],
                "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            }),
            _ => Value::Null,
        };
        let responses = Responses { response, may_be_stored: true, ..Responses::default() };
        Self { api, request_id: request_id.to_owned(), responses }
    }

    /// Takes the request's `store`.
    pub fn with_store(mut self, store: Option<Node>) -> Self {
        self.responses.may_be_stored = store.is_none_or(|store| store.raw() != "false");
        self
    }

    /// Takes whole events on their way to the client.
    pub fn pass(&mut self, events: Bytes) -> Bytes {
        if self.api == Api::Responses { self.responses.pass(events) } else { events }
    }

    /// Something that resets the client's idle timer. Codex ignores comments, but it stores
    /// nothing, so its response can be opened before the model has named it.
    pub fn keep_alive(&mut self) -> Bytes {
        match self.api {
            Api::Responses if self.responses.has_begun() || !self.responses.may_be_stored => {
                self.responses.write("response.in_progress", |_| {})
            }
            Api::Messages => Bytes::from_static(b"event: ping\ndata: {\"type\":\"ping\"}\n\n"),
            _ => Bytes::from_static(b": keep-alive\n\n"),
        }
    }

    /// The last event of a stream that cannot go on. Codex ignores `error` events.
    pub fn fail(&mut self, error: &Error) -> Bytes {
        let (shape, event) = match self.api {
            Api::Responses => {
                let error = openai_error(error);
                let code = if error["code"].is_null() { &error["type"] } else { &error["code"] };
                return self.responses.write("response.failed", |response| {
                    response["status"] = "failed".into();
                    response["error"] = json!({ "code": code, "message": error["message"] });
                });
            }
            Api::Messages => (Shape::Anthropic, Some("error")),
            _ => (Shape::OpenAi, None),
        };
        let mut out = Vec::new();
        write_event(&mut out, event, &[&error_body(shape, error, &self.request_id).to_string()]);
        out.into()
    }
}

impl Responses {
    fn pass(&mut self, events: Bytes) -> Bytes {
        let Some(next_sequence) = &mut self.next_sequence else {
            self.first_sent.get_or_insert_with(|| events.clone());
            self.last_sent = Some(events.clone());
            return events;
        };
        let (mut out, id) = (Vec::with_capacity(events.len()), self.response["id"].to_string());
        for_each_event(&events, |name, data| match serde_json::from_str(data) {
            // We opened the response ourselves while the model was silent.
            Ok(Numbered { r#type: Some("response.created"), .. }) => {}
            Ok(Numbered { sequence_number, response, .. }) => {
                let number = next_sequence.to_string();
                let changes = [(sequence_number, &number), (response.map(|it| it.id), &id)];
                let mut changes = changes.map(|(old, new)| Some((range_in(data, old?.get()), new)));
                changes.sort_by_key(|change| change.as_ref().map(|(range, _)| range.start));
                let (mut pieces, mut done) = (Vec::with_capacity(5), 0);
                for (range, new) in changes.into_iter().flatten() {
                    pieces.extend([&data[done..range.start], new.as_str()]);
                    done = range.end;
                }
                pieces.push(&data[done..]);
                write_event(&mut out, name, &pieces);
                *next_sequence += 1;
            }
            Err(_) => write_event(&mut out, name, &[data]),
        });
        out.into()
    }

    fn has_begun(&self) -> bool {
        self.first_sent.is_some() || self.next_sequence.is_some()
    }

    fn write(&mut self, kind: &str, change: impl FnOnce(&mut Value)) -> Bytes {
        let mut out = Vec::new();
        if self.next_sequence.is_none() && !self.take_over() {
            self.append(&mut out, "response.created");
        }
        change(&mut self.response);
        self.append(&mut out, kind);
        out.into()
    }

    /// Learns the response's id and the next number from what has been sent, if anything has.
    fn take_over(&mut self) -> bool {
        let (Some(first), Some(last)) = (self.first_sent.take(), self.last_sent.take()) else {
            return false;
        };
        let parse = |data: &str| serde_json::from_str::<Value>(data).unwrap_or_default();
        for_each_event(&first, |_, data| {
            if let id @ Value::String(_) = &parse(data)["response"]["id"] {
                self.response["id"] = id.clone();
            }
        });
        for_each_event(&last, |_, data| {
            self.next_sequence =
                parse(data)["sequence_number"].as_u64().map(|last| last.saturating_add(1));
        });
        true
    }

    fn append(&mut self, out: &mut Vec<u8>, kind: &str) {
        let sequence = self.next_sequence.get_or_insert(0);
        let event =
            json!({ "type": kind, "response": self.response, "sequence_number": *sequence });
        write_event(out, Some(kind), &[&event.to_string()]);
        *sequence += 1;
    }
}

pub fn for_each_event(events: &[u8], mut visit: impl FnMut(Option<&str>, &str)) {
    let mut framer = Framer::events();
    framer.push(events);
    while let Some(frame) = framer.next_frame() {
        visit(frame.event.as_deref(), &frame.data);
    }
}
