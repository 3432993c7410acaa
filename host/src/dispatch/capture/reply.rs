//! Puts the text and the tool calls of a reply together, by its API's description.

use http::header::CONTENT_ENCODING;
use serde_json::{Value, json};

use crate::config::Scrubber;
use crate::core::api::{Api, Content, Operation};
use crate::core::memory::MemoryReservation;
use crate::dispatch::answer::Answer;
use crate::telemetry::shortened;
use crate::wire::{decode, unescape};

const MAX_BYTES: usize = 1 << 20;
/// A call counts for this much beside its texts, so that empty ones are bounded too.
const CALL_BYTES: usize = 64;

pub struct Reply {
    api: Api,
    form: Form,
    text: Vec<u8>,
    calls: Vec<Call>,
    bytes: usize,
    is_cut: bool,
    memory: MemoryReservation,
}

#[derive(Clone, Copy)]
enum Form {
    /// There is no reply yet, or it has no text to read, such as vectors.
    None,
    Whole,
    Events,
    /// The API does not say where its texts are, so the bytes are kept as they come.
    Plain,
}

#[derive(Default)]
struct Call {
    /// Tells it from the other calls of a stream, whose pieces may interleave.
    block: Option<u32>,
    name: Option<String>,
    arguments: String,
}

impl Reply {
    pub fn new(api: Api, memory: MemoryReservation) -> Self {
        let (text, calls) = Default::default();
        Self { api, form: Form::None, text, calls, bytes: 0, is_cut: false, memory }
    }

    pub fn begin(&mut self, answer: &Answer) {
        let api = self.api;
        self.form = match answer {
            _ if api.operation == Operation::Embeddings => Form::None,
            Answer::Opaque(head, _) if head.headers.contains_key(CONTENT_ENCODING) => Form::None,
            Answer::Whole(_) if api.describes_content() => Form::Whole,
            Answer::Stream(_) if api.describes_content() => Form::Events,
            _ => Form::Plain,
        };
    }

    pub fn read(&mut self, bytes: &[u8]) {
        match self.form {
            _ if self.is_cut => {}
            Form::None => {}
            Form::Whole => self.read_json(&decode(bytes)),
            Form::Events => self.api.framing().for_each(bytes, |_, data| self.read_json(data)),
            Form::Plain => self.add_text(bytes),
        }
    }

    fn read_json(&mut self, json: &str) {
        let first_new = self.calls.len();
        for piece in self.api.pieces(json).into_iter().filter(|piece| piece.choice == 0) {
            let text = || unescape(piece.json).unwrap_or(piece.json.into());
            let (block, is_name) = (piece.block, piece.kind == Content::CallName);
            match piece.kind {
                Content::Text => self.add_text(text().as_bytes()),
                Content::CallName | Content::CallArguments | Content::CallInput => {
                    self.add_to_call(block, is_name, &text(), first_new);
                }
                _ => {}
            }
        }
    }

    fn add_text(&mut self, text: &[u8]) {
        let room = self.room_for(text.len());
        self.text.extend_from_slice(&text[..room]);
    }

    /// A call without a block lies whole in one event, whose calls begin at `first_new`. Its name
    /// and its arguments may come in either order.
    fn add_to_call(&mut self, block: Option<u32>, is_name: bool, text: &str, first_new: usize) {
        if self.is_cut {
            return;
        }
        let last = match block {
            Some(_) => self.calls.iter().rposition(|call| call.block == block),
            None => self.calls.len().checked_sub(1).filter(|last| *last >= first_new),
        };
        // Some servers repeat a call's name with each piece of its arguments.
        let takes_it = |call: &Call| match is_name {
            true => call.name.as_ref().is_none_or(|name| block.is_some() && name == text),
            false => block.is_some() || call.arguments.is_empty(),
        };
        let position = last.filter(|last| takes_it(&self.calls[*last])).unwrap_or_else(|| {
            self.bytes += CALL_BYTES;
            self.calls.push(Call { block, ..Call::default() });
            self.calls.len() - 1
        });
        let text = &text[..text.floor_char_boundary(self.room_for(text.len()))];
        match is_name {
            true => self.calls[position].name = Some(text.to_owned()),
            false => self.calls[position].arguments.push_str(text),
        }
    }

    /// How many of `bytes` more can be kept. A lack of memory cuts the capture, never the reply.
    fn room_for(&mut self, bytes: usize) -> usize {
        let room = if self.is_cut { 0 } else { bytes.min(MAX_BYTES.saturating_sub(self.bytes)) };
        let room = self.memory.resize(self.bytes + room).map_or(0, |()| room);
        self.bytes += room;
        self.is_cut |= room < bytes;
        room
    }

    pub fn describe(self, scrubber: &Scrubber) -> Option<Value> {
        if matches!(self.form, Form::None) {
            return None;
        }
        // The cut may have left half a secret, which cannot be scrubbed, so the last word goes too.
        let clean = |text: &str| match self.is_cut && text.contains(' ') {
            true => scrubber.scrub(&shortened(text, text.len() - 1, ' ')).into_owned(),
            false => scrubber.scrub(text).into_owned(),
        };
        let calls = self.calls.iter().map(|call| {
            let name = call.name.as_deref().map(|name| scrubber.scrub(name));
            json!({ "name": name, "arguments": clean(&call.arguments) })
        });
        Some(json!({
            "text": clean(&String::from_utf8_lossy(&self.text)),
            "tool_calls": calls.collect::<Value>(),
            "truncated": self.is_cut,
        }))
    }
}
