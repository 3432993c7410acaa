//! Reads the replies of all three routes. A line of a stream has the shape of a whole one.

use agentrouter_sdk::json::{RawValue, from_upstream};
use agentrouter_sdk::openai::ThinkTags;
use agentrouter_sdk::{Event, Failure, StopReason, ToolNames, Usage};
use builtin_common::ollama::ToolCall;
use builtin_common::{WholeCalls, WholeFrames};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Decoder {
    pub names: ToolNames,
    pub calls: WholeCalls,
    /// Ollama leaves the tags in the content if it does not know that the model thinks.
    pub tags: ThinkTags,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
    response: Option<String>,
    thinking: Option<String>,
    embeddings: Option<Vec<&'a RawValue>>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u32>,
    prompt_eval_cached_count: Option<u32>,
    eval_count: Option<u32>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Message<'a> {
    content: Option<String>,
    thinking: Option<String>,
    #[serde(borrow)]
    tool_calls: Option<Vec<ToolCall<'a>>>,
}

impl WholeFrames for Decoder {
    fn read(&mut self, json: &str, events: &mut Vec<Event>) -> Result<bool, Failure> {
        let reply: Reply = from_upstream(json)?;
        if reply.error.is_some() {
            return Err(Failure::from_reply(200, json));
        }
        let message = reply.message.unwrap_or_default();
        let said = |text: &String| !text.is_empty();
        let thinking = message.thinking.or(reply.thinking).filter(said);
        let has_thinking = thinking.is_some();
        if has_thinking {
            self.tags.reasoning_came_apart();
        }
        events.extend(thinking.map(Event::Reasoning));
        let content = message.content.unwrap_or_default();
        match reply.done {
            Some(true) => self.tags.read_whole(content, has_thinking, events),
            _ => self.tags.read(content, events),
        }
        events.extend(reply.response.filter(said).map(Event::Text));
        for ToolCall { id, function } in message.tool_calls.into_iter().flatten() {
            self.calls.push(id, self.names.restore(&function.name), function.arguments, events);
        }
        let done = reply.done.unwrap_or(reply.embeddings.is_some());
        let vectors = (0..).zip(reply.embeddings.unwrap_or_default());
        events.extend(vectors.map(|(index, vector)| Event::embedding(index, vector)));
        if done {
            self.tags.finish(events);
            // Ollama omits a count that is zero.
            events.push(Event::Usage(Usage {
                cache_read_tokens: reply.prompt_eval_cached_count.unwrap_or(0),
                ..Usage::new(reply.prompt_eval_count.unwrap_or(0), reply.eval_count.unwrap_or(0))
            }));
            let reason = StopReason::from_provider(&reply.done_reason.unwrap_or_default())?;
            events.push(Event::Stop(reason));
        }
        Ok(done)
    }
}
