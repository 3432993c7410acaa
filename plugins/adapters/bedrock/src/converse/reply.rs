//! Reads a Converse reply, whole or streamed.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{RawValue, Text, from_upstream, nullable};
use agentrouter_sdk::{
    BilledCall, Event, Failure, Frame, StopReason, ToolNames, Usage, report_billing, report_terms,
};
use builtin_common::anthropic::REDACTED;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Decoder {
    names: ToolNames,
    /// Converse has no switch for parallel calls. The model asks again for those that are left out.
    only_one_call: bool,
    #[serde(skip)]
    calls: u32,
    /// The calls that have not ended, by the index of their block.
    #[serde(skip)]
    open: BTreeMap<u32, OpenCall>,
    #[serde(skip)]
    signature: String,
}

struct OpenCall {
    index: u32,
    has_arguments: bool,
}

/// A whole reply, or one event of a stream.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(borrow)]
    output: Option<Output<'a>>,
    #[serde(default)]
    content_block_index: u32,
    start: Option<Block<'a>>,
    delta: Option<Block<'a>>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
    service_tier: Option<Tier>,
}

#[derive(Deserialize)]
struct Tier {
    r#type: Option<String>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    message: Turn<'a>,
}

#[derive(Deserialize)]
struct Turn<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    content: Vec<Block<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    tool_use: Option<ToolUse<'a>>,
    reasoning_content: Option<Thought<'a>>,
    image: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolUse<'a> {
    tool_use_id: Option<String>,
    name: Option<String>,
    /// An object in a whole reply, and a string with a piece of one in a stream.
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thought<'a> {
    /// A whole reply has `text` and `signature` in here.
    #[serde(borrow)]
    reasoning_text: Option<Box<Thought<'a>>>,
    text: Option<Text<'a>>,
    signature: Option<String>,
    redacted_content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    /// Cache reads and writes are not included.
    input_tokens: u32,
    output_tokens: u32,
    cache_read_input_tokens: Option<u32>,
    cache_write_input_tokens: Option<u32>,
    cache_details: Option<Vec<CacheWrite>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CacheWrite {
    ttl: String,
    input_tokens: u32,
}

impl Decoder {
    pub fn new(names: ToolNames, only_one_call: bool) -> Self {
        Self { names, only_one_call, ..Self::default() }
    }

    pub fn reply(mut self, body: &str, events: &mut Vec<Event>) -> Result<(), Failure> {
        let reply: Reply = from_upstream(body)?;
        let output = reply.output.ok_or_else(|| Failure::from_reply(200, body))?;
        events.extend(reply.usage.map(|usage| usage.report(reply.service_tier)));
        for block in output.message.content {
            self.add(0, block, events)?;
            self.close(0, events);
        }
        events.extend(reply.stop_reason.as_deref().map(stop).transpose()?);
        Ok(())
    }

    pub fn frame(&mut self, frame: &Frame, events: &mut Vec<Event>) -> Result<(), Failure> {
        let event: Reply = from_upstream(&frame.data)?;
        let position = event.content_block_index;
        match (frame.event.as_deref().unwrap_or_default(), event.delta.or(event.start)) {
            ("contentBlockStart" | "contentBlockDelta", Some(block)) => {
                self.add(position, block, events)?
            }
            ("contentBlockStop", _) => self.close(position, events),
            ("messageStop", _) => {
                events.extend(event.stop_reason.as_deref().map(stop).transpose()?)
            }
            ("metadata", _) => {
                events.extend(event.usage.map(|usage| usage.report(event.service_tier)))
            }
            _ => {}
        }
        Ok(())
    }

    fn add(&mut self, position: u32, block: Block, events: &mut Vec<Event>) -> Result<(), Failure> {
        if block.image.is_some() {
            return Err(Failure::unavailable(
                "the reply holds an image, which cannot be passed on",
            ));
        }
        events.extend(block.text.map(|text| Event::Text(text.decode().into_owned())));
        if let Some(mut thought) = block.reasoning_content {
            if let Some(inner) = thought.reasoning_text.take() {
                thought = *inner;
            }
            events.extend(thought.text.map(|text| Event::Reasoning(text.decode().into_owned())));
            if thought.redacted_content.is_some() && self.signature.is_empty() {
                self.signature.push_str(REDACTED);
            }
            self.signature.extend(thought.signature.or(thought.redacted_content));
        }
        let Some(ToolUse { tool_use_id, name, input }) = block.tool_use else { return Ok(()) };
        if let Some(name) = name.filter(|_| !self.only_one_call || self.calls == 0) {
            let (id, name) = (tool_use_id.unwrap_or_default(), self.names.restore(&name));
            events.push(Event::tool_call(self.calls, id, name));
            self.open.insert(position, OpenCall { index: self.calls, has_arguments: false });
            self.calls += 1;
        }
        if let (Some(call), Some(input)) = (self.open.get_mut(&position), input) {
            let piece = Text::from_raw(input).map(|piece| piece.decode().into_owned());
            let piece = piece.unwrap_or_else(|| input.get().to_owned());
            call.has_arguments |= !piece.is_empty();
            events.push(Event::tool_arguments(call.index, piece));
        }
        Ok(())
    }

    fn close(&mut self, position: u32, events: &mut Vec<Event>) {
        if !self.signature.is_empty() {
            events.push(Event::Signature(std::mem::take(&mut self.signature)));
        }
        let bare = self.open.remove(&position).filter(|call| !call.has_arguments);
        events.extend(bare.map(|call| Event::tool_arguments(call.index, "{}")));
    }
}

fn stop(reason: &str) -> Result<Event, Failure> {
    match reason.starts_with("malformed_") {
        true => Err(Failure::gave_up(reason)),
        false => StopReason::from_provider(reason).map(Event::Stop),
    }
}

impl Tokens {
    fn report(self, tier: Option<Tier>) -> Event {
        if let Some(tier) = tier.and_then(|tier| tier.r#type) {
            report_terms(&[tier], None);
        }
        let read = self.cache_read_input_tokens.unwrap_or(0);
        let written = self.cache_write_input_tokens.unwrap_or(0);
        let input_tokens = self.input_tokens.saturating_add(read).saturating_add(written);
        if let Some(hourly) = self.cache_details.iter().flatten().find(|write| write.ttl == "1h") {
            report_billing(&[BilledCall {
                model: None,
                input_tokens,
                output_tokens: self.output_tokens,
                cache_read_tokens: read,
                cache_write_tokens: written,
                cache_write_one_hour_tokens: hourly.input_tokens,
            }]);
        }
        let usage = Usage::new(input_tokens, self.output_tokens);
        Event::Usage(Usage { cache_read_tokens: read, cache_write_tokens: written, ..usage })
    }
}
