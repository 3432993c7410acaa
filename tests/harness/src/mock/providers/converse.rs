//! Bedrock's Converse. It refuses unknown fields, and what the model behind it lacks.

use serde_json::{Value, json};

use super::Frame;
use super::bedrock::event;
use super::rules::{self, check};
use crate::json::{Lookup, non_empty};
use crate::mock::turn::{fragments, words};
use crate::{Conversation, Message, Reasoning, Role, Stop, Tool, ToolCall, ToolChoice, Turn};

const FIELDS: &[&str] = &[
    "additionalModelRequestFields",
    "guardrailConfig",
    "inferenceConfig",
    "messages",
    "outputConfig",
    "serviceTier",
    "system",
    "toolConfig",
];

pub(super) fn read(model: &str, body: &Value) -> Result<Conversation, String> {
    rules::only(body, FIELDS)?;
    let (inference, tools) = (&body["inferenceConfig"], &body["toolConfig"]);
    rules::only(inference, &["maxTokens", "temperature", "topP", "stopSequences"])?;
    check(inference["temperature"].as_f64() <= Some(1.0), "`temperature` must be at most 1")?;
    for field in ["temperature", "topP"] {
        let samples = !model.contains("openai.gpt-5") && !model.contains("xai.grok");
        let complaint = format!("This model doesn't support the {field} field.");
        check(samples || inference[field].is_null(), &complaint)?;
    }
    let caches = model.contains("nova") || model.contains("claude");
    let points = body.to_string().matches("\"cachePoint\":").count();
    check(caches || points == 0, "This model doesn't support the cachePoint field.")?;
    check(points <= 4, "A maximum of 4 blocks with cache_control may be provided.")?;

    let mut conversation = Conversation::new(model);
    if !body["system"].is_null() {
        read_turn(Role::System, body.list("system"), &mut conversation.messages)?;
    }
    for (turn, role) in body.list("messages").iter().zip(["user", "assistant"].iter().cycle()) {
        rules::only(turn, &["role", "content"])?;
        check(turn["role"] == *role, "A conversation must start with the user, and alternate.")?;
        let mut kinds = turn.list("content").iter().map(|block| block.get("toolResult").is_some());
        let is_mixed = kinds.next() == Some(true) && kinds.any(|is_result| !is_result);
        let complaint =
            "Conversation blocks and tool result blocks cannot be provided in the same turn.";
        check(!is_mixed || !model.contains("llama"), complaint)?;
        read_turn(rules::role(role)?, turn.list("content"), &mut conversation.messages)?;
    }
    for tool in tools.list("tools") {
        rules::only(
            tool,
            if model.contains("nova") { &["toolSpec"] } else { &["toolSpec", "cachePoint"] },
        )?;
        let Some(tool) = tool.get("toolSpec") else { continue };
        rules::only(tool, &["name", "description", "inputSchema"])?;
        let parameters = tool["inputSchema"]["json"].clone();
        check(parameters["type"] == "object", "`inputSchema.json.type` must be object")?;
        check(tool["description"] != "", "`description` must not be empty")?;
        conversation.tools.push(Tool { name: tool.need("name")?.into(), parameters });
    }
    for call in conversation.messages.iter().flat_map(|message| &message.calls) {
        let fits = call.id.len() == 9 && call.id.bytes().all(|it| it.is_ascii_alphanumeric());
        let complaint = "Tool call id must be a-z, A-Z, 0-9, with a length of 9.";
        check(fits || !model.contains("mistral."), complaint)?;
    }
    let has_calls = conversation.messages.iter().any(|message| !message.calls.is_empty());
    let complaint = "The toolConfig field must be defined when using toolUse and toolResult.";
    check(!conversation.tools.is_empty() || (!has_calls && tools.is_null()), complaint)?;
    let choice = &tools["toolChoice"];
    rules::only(choice, &["auto", "any", "tool"])?;
    conversation.tool_choice = match choice["tool"]["name"].as_str() {
        Some(name) => Some(ToolChoice::Named(name.into())),
        None => choice.get("any").map(|_| ToolChoice::Required),
    };
    conversation.max_tokens = inference["maxTokens"].as_u64();
    let schema = body.pointer("/outputConfig/textFormat/structure/jsonSchema/schema");
    conversation.schema = schema.and_then(|schema| schema.as_str()?.parse().ok());
    rules::tool_use(&conversation, |name| rules::identifier(name, 64))?;
    Ok(conversation)
}

/// Each tool result becomes a message of its own, before the rest of its turn.
fn read_turn(role: Role, blocks: &[Value], messages: &mut Vec<Message>) -> Result<(), String> {
    check(!blocks.is_empty(), "The content field is empty.")?;
    let has = |kind: &str| blocks.iter().any(|block| block.get(kind).is_some());
    check(!has("document") || has("text"), "A text block must be included when using documents.")?;
    let has_media = has("image") || has("document");
    check(!has_media || role != Role::Assistant, "Only the user can send images and documents.")?;
    let marks_document =
        |pair: &[Value]| pair[0]["document"].is_object() && pair[1]["cachePoint"].is_object();
    check(!blocks.windows(2).any(marks_document), "content.type: Field required")?;
    let mut message = Message::new(role, "");
    for block in blocks {
        let members: Vec<_> = block.as_object().into_iter().flatten().collect();
        let [(kind, value)] = members[..] else { return Err("a block has one member".into()) };
        match kind.as_str() {
            "text" => {
                check(!block.need("text")?.trim().is_empty(), "The text field is blank.")?;
                message.add_text(block.need("text")?);
            }
            "image" => {
                let (format, data) = (value.need("format")?, value["source"].need("bytes")?);
                message.images.push(format!("data:image/{format};base64,{data}"));
            }
            "document" => {
                rules::identifier(&value.need("name")?.replace([' ', '(', ')'], "-"), 200)?
            }
            "cachePoint" => check(value["type"] == "default", "unknown type of cache point")?,
            "reasoningContent" => message.reasoning.push(match value.get("reasoningText") {
                Some(thought) => {
                    Reasoning::new(thought.need("text")?, thought["signature"].as_str())
                }
                None => Reasoning::new("", Some(value.need("redactedContent")?)),
            }),
            "toolUse" => {
                let id = value.need("toolUseId")?;
                rules::identifier(&id.replace(['.', ':'], "_"), 64)?;
                check(value["input"].is_object(), "`input` must be an object")?;
                message.calls.push(ToolCall::new(id, value.need("name")?, value["input"].clone()));
            }
            "toolResult" => {
                rules::only(value, &["toolUseId", "content", "status"])?;
                read_turn(Role::Tool, value.list("content"), messages)?;
                messages.last_mut().unwrap().call_id = value.need("toolUseId")?.into();
            }
            other => return Err(format!("unknown block `{other}`")),
        }
    }
    messages.extend(Some(message).filter(|message| *message != Message::new(role, "")));
    Ok(())
}

pub(super) fn reply(asked: &Value, turn: &Turn) -> Value {
    let (answer, usage) = (&turn.answer, turn.answer.usage);
    let thoughts = answer.reasoning.iter().map(|block| match block.text.as_str() {
        "" => json!({ "redactedContent": block.signature }),
        text => json!({ "reasoningText": json!({ "text": text, "signature": block.signature }).without_nulls() }),
    });
    let mut content: Vec<Value> = thoughts.map(|it| json!({ "reasoningContent": it })).collect();
    content.extend(non_empty(&answer.text).map(|text| json!({ "text": text })));
    content.extend(answer.calls.iter().map(|call| {
        json!({ "toolUse": { "toolUseId": call.id, "name": call.name, "input": call.arguments } })
    }));
    let stop_reason = match answer.stop {
        Stop::End => "end_turn",
        Stop::Length => "max_tokens",
        Stop::ToolUse => "tool_use",
        Stop::Filtered => "guardrail_intervened",
    };
    json!({
        "output": { "message": { "role": "assistant", "content": content } },
        "stopReason": stop_reason,
        "usage": {
            "inputTokens": usage.input - usage.cached - usage.cache_written,
            "cacheReadInputTokens": usage.cached, "cacheWriteInputTokens": usage.cache_written,
            "outputTokens": usage.output, "totalTokens": usage.input + usage.output,
        },
        "metrics": { "latencyMs": 1 },
        "serviceTier": { "type": asked["serviceTier"]["type"].as_str().unwrap_or("default") },
    })
}

pub(super) fn stream(asked: &Value, turn: &Turn) -> Vec<Frame> {
    let whole = reply(asked, turn);
    let mut frames = vec![event("messageStart", json!({ "role": "assistant" }))];
    for (index, block) in whole["output"]["message"].list("content").iter().enumerate() {
        let of_block =
            |name, fields: Value| event(name, fields.merged(json!({ "contentBlockIndex": index })));
        if let Some(call) = block.get("toolUse") {
            let start =
                json!({ "toolUse": { "toolUseId": call["toolUseId"], "name": call["name"] } });
            frames.push(of_block("contentBlockStart", json!({ "start": start })).output());
        }
        let deltas = deltas(block).into_iter().map(|delta| json!({ "delta": delta }));
        frames.extend(deltas.map(|delta| of_block("contentBlockDelta", delta).output()));
        frames.push(of_block("contentBlockStop", json!({})));
    }
    frames.push(event("messageStop", json!({ "stopReason": whole["stopReason"] })));
    let metadata = json!({
        "usage": whole["usage"], "metrics": whole["metrics"], "serviceTier": whole["serviceTier"],
    });
    frames.push(event("metadata", metadata));
    frames
}

fn deltas(block: &Value) -> Vec<Value> {
    if let Some(call) = block.get("toolUse") {
        // A call without arguments streams only the empty piece.
        let input =
            Some(call["input"].to_string()).filter(|input| input != "{}").unwrap_or_default();
        let pieces = [String::new()].into_iter().chain(fragments(&input));
        return pieces.map(|piece| json!({ "toolUse": { "input": piece } })).collect();
    }
    if let Some(thought) = block.pointer("/reasoningContent/reasoningText") {
        let texts = words(thought.string("text")).map(|word| json!({ "text": word }));
        let signature = thought.get("signature").map(|it| json!({ "signature": it }));
        return texts.chain(signature).map(|it| json!({ "reasoningContent": it })).collect();
    }
    match block["text"].as_str() {
        Some(text) => words(text).map(|word| json!({ "text": word })).collect(),
        None => vec![block.clone()],
    }
}
