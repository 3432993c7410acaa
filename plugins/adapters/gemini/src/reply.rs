//! Reads Gemini's replies. A frame of a stream has the shape of a whole one.

use agentrouter_sdk::json::{RawValue, Text, from_upstream, nullable};
use agentrouter_sdk::{Event, Failure, StopReason, ToolNames, Usage, report_terms};
use builtin_common::{WholeCalls, WholeFrames};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::signature;

#[derive(Default, Serialize, Deserialize)]
pub struct Decoder {
    names: ToolNames,
    calls: WholeCalls,
    has_text: bool,
    stopped: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    candidates: Vec<Candidate<'a>>,
    prompt_feedback: Option<Feedback>,
    embeddings: Option<Vec<Vector<'a>>>,
    usage_metadata: Option<Tokens>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    #[serde(borrow)]
    content: Option<Parts<'a>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    parts: Vec<Part<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Text<'a>>,
    function_call: Option<FunctionCall<'a>>,
    inline_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct FunctionCall<'a> {
    id: Option<String>,
    name: String,
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Vector<'a> {
    #[serde(borrow)]
    values: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: Option<u32>,
    tool_use_prompt_token_count: Option<u32>,
    cached_content_token_count: Option<u32>,
    candidates_token_count: Option<u32>,
    thoughts_token_count: Option<u32>,
    service_tier: Option<String>,
    /// Vertex has this in place of `service_tier`.
    traffic_type: Option<String>,
}

impl Decoder {
    pub fn new(names: ToolNames, calls: WholeCalls) -> Self {
        Self { names, calls, ..Self::default() }
    }

    fn part(&mut self, part: Part, events: &mut Vec<Event>) -> Result<(), Failure> {
        if part.inline_data.is_some() {
            return Err(Failure::invalid("the model answered with media, which chat cannot carry"));
        }
        let text = part.text.filter(|text| !text.is_empty()).map(|text| text.decode().into_owned());
        let (thought, answer) =
            if part.thought == Some(true) { (text, None) } else { (None, text) };
        events.extend(thought.map(Event::Reasoning));
        // Gemini requires only a call's signature. One that follows the answer's text is dropped:
        // it would make an empty reasoning block at the end, where clients look for the answer.
        let call = part.function_call.as_ref().map(|_| self.calls.count());
        let signed = part.thought_signature.filter(|_| call.is_some() || !self.has_text);
        events.extend(
            signed.map(|it| Event::Signature(signature::with_position(&it.decode(), call))),
        );
        self.has_text |= answer.is_some();
        events.extend(answer.map(Event::Text));
        if let Some(FunctionCall { id, name, args }) = part.function_call {
            self.calls.push(id, self.names.restore(&name), args, events);
        }
        Ok(())
    }
}

impl WholeFrames for Decoder {
    /// Returns whether the reply is complete: it has stopped, and its usage has come.
    fn read(&mut self, json: &str, events: &mut Vec<Event>) -> Result<bool, Failure> {
        let reply: Reply = from_upstream(json)?;
        if reply.error.is_some() {
            return Err(Failure::from_reply(200, json));
        }
        let usage = reply.usage_metadata.and_then(Tokens::usage);
        let blocked = reply.prompt_feedback.and_then(|feedback| feedback.block_reason);
        let mut stop = blocked.map(|_| StopReason::ContentFilter);
        if let Some(candidate) = reply.candidates.into_iter().next() {
            for part in candidate.content.into_iter().flat_map(|content| content.parts) {
                self.part(part, events)?;
            }
            stop = stop.or(stop_reason(candidate.finish_reason.as_deref().unwrap_or_default())?);
        }
        if let Some(vectors) = reply.embeddings {
            events.extend((0..).zip(vectors).map(|(at, it)| Event::embedding(at, it.values)));
            stop = Some(StopReason::EndTurn);
        }
        self.stopped |= stop.is_some();
        events.extend(usage.map(Event::Usage));
        events.extend(stop.map(Event::Stop));
        Ok(self.stopped && usage.is_some())
    }
}

impl Tokens {
    fn usage(self) -> Option<Usage> {
        if let Some(tier) = self.service_tier.or(self.traffic_type) {
            report_terms(&[tier], None);
        }
        let thoughts = self.thoughts_token_count.unwrap_or(0);
        let tool_prompts = self.tool_use_prompt_token_count.unwrap_or(0);
        Some(Usage {
            input_tokens: self.prompt_token_count?.saturating_add(tool_prompts),
            output_tokens: self.candidates_token_count.unwrap_or(0).saturating_add(thoughts),
            cache_read_tokens: self.cached_content_token_count.unwrap_or(0),
            cache_write_tokens: 0,
            reasoning_tokens: thoughts,
        })
    }
}

fn stop_reason(reason: &str) -> Result<Option<StopReason>, Failure> {
    let has_finished = !matches!(reason, "" | "FINISH_REASON_UNSPECIFIED");
    has_finished.then(|| StopReason::from_provider(reason)).transpose()
}
