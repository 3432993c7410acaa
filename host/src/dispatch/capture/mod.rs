//! One request's prompt and reply, on their way to the request log.

mod reply;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde_json::json;

use self::reply::Reply;
use super::answer::Answer;
use crate::config::Scrubber;
use crate::core::api::Api;
use crate::core::memory::MemoryReservation;
use crate::core::request::Request;
use crate::store::request_log::Captured;
use crate::telemetry::{Name, SpanDetail, Summary};
use crate::wire::{Document, Node, range_in};

const MAX_BODY_BYTES: usize = 16 << 20;
/// A shorter value, unless it is an object in a list, is not worth storing by itself.
const MIN_PART_BYTES: usize = 256;
const MAX_PARTS: usize = 20_000;

/// It holds no `Request`, since that can refer to the exchange which holds this.
pub struct Capture {
    path: String,
    body: Bytes,
    json: Option<Arc<Document>>,
    /// The filters that changed the request.
    editors: Vec<Name>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    reply: Option<Reply>,
    /// The filters that see the reply after it is captured, and have nothing to put back in it.
    later_filters: Vec<Name>,
    /// A later call went to a model that got what the filters took out of this one.
    is_outdated: bool,
}

impl Capture {
    /// `api` is the one that the reply will be in.
    pub(super) fn new(
        request: &Request,
        editors: Vec<Name>,
        api: Api,
        memory: MemoryReservation,
    ) -> Self {
        let (path, body, json) = (path_of(request), request.body.clone(), request.json.clone());
        let state = State { reply: Some(Reply::new(api, memory)), ..State::default() };
        Self { path, body, json, editors, state: state.into() }
    }

    /// Whether a later call may be captured in this one's place. It may not if it holds what a
    /// filter took out of this one, and then its reply may quote that too.
    pub(super) fn gives_way_to(&self, later: &Self) -> bool {
        let is_as_filtered = self.editors.iter().all(|filter| later.is_edited_by(*filter));
        self.state.lock().is_outdated |= !is_as_filtered;
        is_as_filtered
    }

    /// Notes that a filter is going to see the reply after it has been captured.
    pub(super) fn precedes(&self, filter: Name) {
        if !self.is_edited_by(filter) {
            self.state.lock().later_filters.push(filter);
        }
    }

    pub(super) fn is_edited_by(&self, filter: Name) -> bool {
        self.editors.contains(&filter)
    }

    /// Reads the answer as it passes.
    pub fn watch(self: &Arc<Self>, answer: Answer) -> Answer {
        let capture = self.clone();
        self.state.lock().reply.iter_mut().for_each(|reply| reply.begin(&answer));
        let read = move |bytes: &[u8]| {
            if let Some(reply) = &mut capture.state.lock().reply {
                reply.read(bytes);
            }
        };
        match answer {
            Answer::Whole(body) => {
                read(&body);
                Answer::Whole(body)
            }
            Answer::Stream(pieces) => {
                Answer::Stream(Box::pin(pieces.inspect_ok(move |piece| read(&piece.events))))
            }
            Answer::Opaque(head, pieces) => {
                Answer::Opaque(head, Box::pin(pieces.inspect_ok(move |piece| read(&piece.events))))
            }
        }
    }

    /// What the log is to keep. None if a filter refused the request or failed on it, since an
    /// earlier call may then hold the very text that it refused.
    pub(super) fn finish(&self, request: &Summary, scrubber: &Scrubber) -> Option<Captured> {
        let State { reply, later_filters, is_outdated } = std::mem::take(&mut *self.state.lock());
        let mut is_withheld = is_outdated;
        for span in &request.spans {
            let SpanDetail::Filter(run) = &span.detail else { continue };
            if span.failure.is_some() && !run.is_reply {
                return None;
            }
            is_withheld |= span.failure.is_some()
                || (run.is_reply && run.has_changed && later_filters.contains(&run.name));
        }
        let text = match &self.json {
            _ if self.body.len() > MAX_BODY_BYTES => Err("too_large"),
            Some(json) => Ok((json.root().raw(), cuts(json.root()))),
            None => str::from_utf8(&self.body).map(|text| (text, Vec::new())).or(Err("binary")),
        };
        let about = json!({
            "path": scrubber.scrub(&self.path),
            "body_omitted": text.as_ref().err(),
            "reply": reply.filter(|_| !is_withheld).and_then(|reply| reply.describe(scrubber)),
            "reply_omitted": is_withheld.then_some("filtered"),
        });
        let (body, cuts) = text.unwrap_or_default();
        Some(Captured { about: about.to_string(), body: body.to_owned(), cuts })
    }
}

/// The path at which the request can be sent again. A client's query may hold a credential, so
/// only the parameters that the API needs are there.
fn path_of(request: &Request) -> String {
    let mut path = request.head.uri.path().to_owned();
    let needed = request.api.stream.iter().filter(|_| request.streamed()).flat_map(|it| &it.query);
    for (position, (name, value)) in needed.enumerate() {
        path.extend([if position == 0 { "?" } else { "&" }, name, "=", value]);
    }
    path
}

/// The offsets at which a body is cut into parts that later turns will repeat: each message and
/// tool, and each long member, such as a system prompt.
fn cuts(body: Node) -> Vec<usize> {
    let mut cuts = Vec::new();
    for member in body.values() {
        let range = range_in(body.raw(), member.raw());
        let is_part = |item: &Node| item.is_object() || item.raw().len() >= MIN_PART_BYTES;
        if member.is_array() {
            cuts.push(range.start);
            let items = member.values().filter(is_part);
            cuts.extend(items.map(|item| range_in(body.raw(), item.raw()).end));
        } else if range.len() >= MIN_PART_BYTES {
            cuts.extend([range.start, range.end]);
        }
    }
    cuts.truncate(MAX_PARTS);
    cuts
}
