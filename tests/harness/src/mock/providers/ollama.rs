//! Ollama's native API.

use serde_json::{Value, json};

use super::chat::read_tools;
use super::rules::{self, check};
use super::{Frame, Provider, embedding};
use crate::json::{Lookup, array_or_null, non_empty};
use crate::mock::turn::words;
use crate::{Conversation, Message, Reasoning, Received, Stop, ToolCall, Turn};

pub(super) struct Ollama;

impl Provider for Ollama {
    fn read(&self, request: &Received) -> Result<Conversation, String> {
        let body = &request.body;
        // The real server ignores these, which would hide an adapter's mistake.
        rules::none_of(body, &["max_tokens", "temperature", "stop", "response_format"])?;
        let mut conversation = Conversation {
            tools: read_tools(body)?,
            max_tokens: body["options"]["num_predict"].as_u64(),
            schema: body.get("format").filter(|format| format.is_object()).cloned(),
            ..Conversation::new(body.need("model")?).streamed(body["stream"] != false)
        };
        for tool in &conversation.tools {
            check(!tool.parameters["type"].is_array(), "the parameters' `type` must be a string")?;
            check_schema(&tool.parameters)?;
        }
        match request.path.as_str() {
            "/api/generate" => conversation.inputs = vec![body.need("prompt")?.into()],
            "/api/embed" => {
                let input = &body["input"];
                let items = input.as_array().map_or(std::slice::from_ref(input), Vec::as_slice);
                for item in items {
                    rules::only(item, &["text", "image", "audio"])?;
                    let text = item.is_object().then(|| item["text"].as_str().unwrap_or_default());
                    let text = text.or(item.as_str()).ok_or("invalid input type")?;
                    conversation.inputs.push(text.to_owned());
                }
                conversation.stream = false;
            }
            _ => {
                let messages = body.list("messages").iter().map(read_message);
                conversation.messages = messages.collect::<Result<_, _>>()?;
            }
        }
        Ok(conversation)
    }

    fn reply(&self, request: &Received, turn: &Turn) -> Value {
        let (conversation, answer) = (&request.conversation, &turn.answer);
        if request.path != "/api/embed" {
            let reasoning = Reasoning::joined(&answer.reasoning);
            return piece(request, &reasoning, &answer.text, &answer.calls).merged(ending(turn));
        }
        let vectors: Vec<_> = conversation.inputs.iter().map(|input| embedding(input)).collect();
        let tokens = answer.usage.input;
        json!({ "model": conversation.model, "embeddings": vectors, "prompt_eval_count": tokens })
    }

    fn stream(&self, request: &Received, turn: &Turn) -> Vec<Frame> {
        let reasoning = Reasoning::joined(&turn.answer.reasoning);
        let output = words(&reasoning)
            .map(|word| piece(request, word, "", &[]))
            .chain(words(&turn.answer.text).map(|word| piece(request, "", word, &[])))
            .chain(turn.answer.calls.chunks(1).map(|call| piece(request, "", "", call)));
        let last = line(&piece(request, "", "", &[]).merged(ending(turn)));
        output.map(|piece| line(&piece).output()).chain([last]).collect()
    }

    fn stream_type(&self) -> &'static str {
        "application/x-ndjson"
    }

    fn error(&self, _: u16, message: &str) -> Value {
        json!({ "error": message })
    }

    fn error_frame(&self, status: u16, message: &str) -> Frame {
        line(&self.error(status, message))
    }

    fn overflow(&self) -> Value {
        self.error(400, "the input length exceeds the context length")
    }
}

/// The server reads these members of a schema into fixed types.
fn check_schema(schema: &Value) -> Result<(), String> {
    check(schema.is_object() || schema.is_null(), "a schema must be an object")?;
    let required = &schema["required"];
    check(required.is_array() || required.is_null(), "`required` must be a list")?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    properties.chain(schema.list("anyOf")).try_for_each(check_schema)
}

fn line(object: &Value) -> Frame {
    Frame::new(format!("{object}\n"))
}

fn piece(request: &Received, thinking: &str, text: &str, calls: &[ToolCall]) -> Value {
    let calls = calls.iter().map(|call| {
        json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments } })
    });
    let optional = json!({ "thinking": non_empty(thinking), "tool_calls": array_or_null(calls) });
    let optional = optional.without_nulls();
    let said = match request.path.as_str() {
        "/api/generate" => optional.merged(json!({ "response": text })),
        _ => json!({ "message": optional.merged(json!({ "role": "assistant", "content": text })) }),
    };
    let model = &request.conversation.model;
    said.merged(json!({ "model": model, "created_at": "2025-01-01T00:00:00Z", "done": false }))
}

fn ending(turn: &Turn) -> Value {
    let unless_zero = |count: u64| Some(count).filter(|&count| count > 0);
    json!({
        "done": true,
        "done_reason": if turn.answer.stop == Stop::Length { "length" } else { "stop" },
        "prompt_eval_count": unless_zero(turn.answer.usage.input),
        "prompt_eval_cached_count": unless_zero(turn.answer.usage.cached),
        "eval_count": unless_zero(turn.answer.usage.output),
    })
    .without_nulls()
}

fn read_message(wire: &Value) -> Result<Message, String> {
    let known =
        ["role", "content", "thinking", "images", "tool_calls", "tool_name", "tool_call_id"];
    rules::only(wire, &known)?;
    check(wire["content"].is_string() || wire["content"].is_null(), "`content` must be a string")?;
    let text = wire["content"].as_str().unwrap_or_default();
    let mut message = Message::new(rules::role(wire.need("role")?)?, text);
    message.reasoning = Reasoning::plain(wire["thinking"].as_str());
    message.call_id =
        wire.optional("tool_call_id").or(wire.optional("tool_name")).unwrap_or_default();
    for image in rules::strings(&wire.list("images").into())? {
        check(!image.contains(':'), "illegal base64 data in `images`")?;
        // Ollama is told no media type.
        message.images.push(format!("data:image/png;base64,{image}"));
    }
    for call in wire.list("tool_calls") {
        let (name, arguments) = (call["function"].need("name")?, &call["function"]["arguments"]);
        check(arguments.is_object(), "`arguments` must be an object")?;
        message.calls.push(ToolCall::new(
            call["id"].as_str().unwrap_or(name),
            name,
            arguments.clone(),
        ));
    }
    Ok(message)
}
