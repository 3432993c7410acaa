//! Google's Gemini.

use serde_json::{Value, json};

use super::rules::{self, check};
use super::{Frame, Provider, embedding, models};
use crate::json::{Lookup, non_empty};
use crate::mock::turn::words;
use crate::{
    Conversation, Message, Reasoning, Received, Role, Stop, Tool, ToolCall, ToolChoice, Turn,
};

const OPERATIONS: [&str; 5] = [
    "generateContent",
    "streamGenerateContent",
    "batchEmbedContents",
    "embedContent",
    "countTokens",
];
const FIELDS: &[&str] = &[
    "cachedContent",
    "contents",
    "generationConfig",
    "safetySettings",
    "systemInstruction",
    "toolConfig",
    "tools",
];
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

/// The model and the operation that a path names.
pub(super) fn operation(path: &str) -> Option<(&str, &str)> {
    let path = path.split('?').next()?;
    let named = path.strip_prefix("/v1beta/models/").or(path.strip_prefix("/v1/models/"))?;
    named.rsplit_once(':').filter(|(_, operation)| OPERATIONS.contains(operation))
}

impl Provider for Gemini {
    fn credential<'a>(&self, request: &'a Received) -> Option<&'a str> {
        request.header("x-goog-api-key")
    }

    fn read(&self, request: &Received) -> Result<Conversation, String> {
        let (body, (model, operation)) = (&request.body, operation(&request.path).unwrap());
        let mut conversation = Conversation::new(model).streamed(operation.starts_with("stream"));
        let single = (operation == "embedContent").then_some(body);
        for embed in body.list("requests").iter().chain(single) {
            check(embed["model"] == format!("models/{model}"), "`model` must match the path")?;
            conversation.inputs.push(embed["content"]["parts"][0].need("text")?.into());
        }
        if operation.to_lowercase().contains("embed") {
            return Ok(conversation);
        }
        rules::only(body, FIELDS)?;
        check(!conversation.stream || request.path.contains("alt=sse"), "`alt=sse` is required")?;
        if let Some(system) = body.get("systemInstruction") {
            read_content(Role::System, system, &mut conversation.messages)?;
        }
        let turns = turns(body.list("contents"));
        for content in &turns {
            let role = match content.need("role")? {
                "user" => Role::User,
                "model" => Role::Assistant,
                other => return Err(format!("unknown role `{other}`")),
            };
            read_content(role, content, &mut conversation.messages)?;
        }
        check_calls(&turns, !model.starts_with("gemini-2"))?;
        for function in body.list("tools").iter().flat_map(|tool| tool.list("functionDeclarations"))
        {
            conversation.tools.push(read_tool(function)?);
        }
        let calling = &body["toolConfig"]["functionCallingConfig"];
        conversation.tool_choice = calling["mode"].as_str().map(|mode| {
            match (mode, calling["allowedFunctionNames"][0].as_str()) {
                ("ANY", Some(name)) => ToolChoice::Named(name.into()),
                ("ANY", None) => ToolChoice::Required,
                ("NONE", _) => ToolChoice::None,
                _ => ToolChoice::Auto,
            }
        });
        check(
            calling["mode"] != "ANY"
                || body["generationConfig"]["responseMimeType"] != "application/json",
            "a forced function call cannot have a JSON response type",
        )?;
        let seed = body["generationConfig"]["seed"].as_i64();
        check(seed.is_none_or(|seed| i32::try_from(seed).is_ok()), "`seed` must be an int32")?;
        conversation.max_tokens = body["generationConfig"]["maxOutputTokens"].as_u64();
        conversation.schema = body["generationConfig"].get("responseJsonSchema").cloned();
        rules::tool_use(&conversation, |name| {
            let starts_well =
                name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
            check(starts_well, "a function's name must start with a letter or an underscore")?;
            rules::identifier(&name.replace(['.', ':'], "_"), 128)
        })?;
        models::gemini(&body["generationConfig"], &conversation)?;
        Ok(conversation)
    }

    fn reply(&self, request: &Received, turn: &Turn) -> Value {
        let inputs = &request.conversation.inputs;
        if request.path.ends_with(":countTokens") {
            return json!({ "totalTokens": turn.answer.usage.input });
        } else if request.path.ends_with(":embedContent") {
            return json!({ "embedding": { "values": embedding(&inputs[0]) } });
        }
        if inputs.is_empty() {
            return result(
                request,
                turn,
                &parts(turn, |text| Vec::from_iter(non_empty(text))),
                true,
            );
        }
        let vectors = inputs.iter().map(|input| json!({ "values": embedding(input) }));
        json!({ "embeddings": vectors.collect::<Value>() })
    }

    fn stream(&self, request: &Received, turn: &Turn) -> Vec<Frame> {
        let mut parts = parts(turn, |text| words(text).collect());
        if turn.answer.calls.is_empty() && parts.last().is_none_or(|last| last["text"] != "") {
            parts.push(json!({ "text": "" }));
        }
        let frames = parts.chunks(1).enumerate().map(|(index, part)| {
            let data = result(request, turn, part, index + 1 == parts.len());
            Frame { text: format!("data: {data}\r\n\r\n"), is_output: part[0]["text"] != "" }
        });
        frames.collect()
    }

    fn error(&self, code: u16, message: &str) -> Value {
        let status = match code {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            400..500 => "INVALID_ARGUMENT",
            503 => "UNAVAILABLE",
            _ => "INTERNAL",
        };
        json!({ "error": { "code": code, "message": message, "status": status } })
    }

    fn overflow(&self) -> Value {
        let message =
            "The input token count (9000) exceeds the maximum number of tokens allowed (8192).";
        self.error(400, message)
    }
}

/// The signature goes on the first call, or else on an empty last part.
fn parts(turn: &Turn, split: fn(&str) -> Vec<&str>) -> Vec<Value> {
    let answer = &turn.answer;
    let thoughts = answer.reasoning.iter().flat_map(|block| split(&block.text));
    let mut parts: Vec<Value> =
        thoughts.map(|text| json!({ "text": text, "thought": true })).collect();
    parts.extend(split(&answer.text).into_iter().map(|text| json!({ "text": text })));
    let mut signature = answer.reasoning.iter().find_map(|block| block.signature.as_ref());
    for call in &answer.calls {
        let call = json!({ "name": call.name, "args": call.arguments });
        parts.push(
            json!({ "functionCall": call, "thoughtSignature": signature.take() }).without_nulls(),
        );
    }
    parts.extend(signature.map(|signature| json!({ "text": "", "thoughtSignature": signature })));
    parts
}

fn result(request: &Received, turn: &Turn, parts: &[Value], is_last: bool) -> Value {
    let usage = turn.answer.usage;
    let mut candidate = json!({ "content": { "role": "model", "parts": parts }, "index": 0 });
    let mut counts = json!({ "promptTokenCount": usage.input, "totalTokenCount": usage.input });
    if is_last {
        candidate["finishReason"] = match turn.answer.stop {
            Stop::End | Stop::ToolUse => "STOP".into(),
            Stop::Length => "MAX_TOKENS".into(),
            Stop::Filtered => "SAFETY".into(),
        };
        counts = counts.merged(json!({
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
        }));
    }
    json!({
        "candidates": [candidate], "usageMetadata": counts,
        "modelVersion": request.conversation.model, "responseId": "mock",
    })
}

/// Calls and results pair by name, so the name stands in for the id.
fn read_content(role: Role, content: &Value, messages: &mut Vec<Message>) -> Result<(), String> {
    check(!content.list("parts").is_empty(), "`parts` must not be empty")?;
    let mut message = Message::new(role, "");
    for part in content.list("parts") {
        let signature = part["thoughtSignature"].as_str().filter(|it| *it != PLACEHOLDER_SIGNATURE);
        let thought = part["text"].as_str().filter(|_| part["thought"] == true);
        if thought.is_some() || signature.is_some() {
            message.reasoning.push(Reasoning::new(thought.unwrap_or_default(), signature));
        }
        if let Some(call) = part.get("functionCall") {
            check(!call["args"].is_string(), "`args` must be an object")?;
            let name = call.need("name")?;
            message.calls.push(ToolCall::new(name, name, call["args"].clone()));
        } else if let Some(result) = part.get("functionResponse") {
            let response = &result["response"];
            let fields = response.as_object().ok_or("`response` must be an object")?;
            let text = fields.values().next().and_then(Value::as_str).filter(|_| fields.len() == 1);
            let text = text.map_or_else(|| response.to_string(), str::to_owned);
            let call_id = result.need("name")?.into();
            messages.push(Message { call_id, ..Message::new(Role::Tool, &text) });
        } else if let Some(inline) = part.get("inlineData") {
            let (kind, data) = (inline.need("mimeType")?, inline.need("data")?);
            message.images.push(format!("data:{kind};base64,{data}"));
        } else if let Some(file) = part.get("fileData") {
            message.images.push(file.need("fileUri")?.into());
        } else if thought.is_none() {
            rules::only(part, &["text", "thoughtSignature"])?;
            check(!part.need("text")?.is_empty() || signature.is_some(), "a text part is empty")?;
            message.add_text(part.need("text")?);
        }
    }
    messages.extend(Some(message).filter(|message| *message != Message::new(role, "")));
    Ok(())
}

/// Google's clients keep each event of a stream as a content of its own.
fn turns(contents: &[Value]) -> Vec<Value> {
    let runs = contents.chunk_by(|one, next| one["role"] == "model" && next["role"] == "model");
    let joined = |run: &[Value]| {
        let mut parts = run[0].list("parts").to_vec();
        let is_text = |part: &Value| *part == json!({ "text": part["text"] });
        for part in run[1..].iter().flat_map(|content| content.list("parts")) {
            match parts.last_mut().filter(|last| is_text(last) && is_text(part)) {
                Some(last) => {
                    last["text"] = [last.string("text"), part.string("text")].concat().into()
                }
                None => parts.push(part.clone()),
            }
        }
        json!({ "role": run[0]["role"], "parts": parts })
    };
    runs.map(joined).collect()
}

fn check_calls(contents: &[Value], needs_signatures: bool) -> Result<(), String> {
    let having = |content: &Value, key: &str| -> Vec<Value> {
        content.list("parts").iter().filter(|part| part.get(key).is_some()).cloned().collect()
    };
    check(
        contents.first().is_none_or(|first| having(first, "functionCall").is_empty()),
        "a function call must come after a user's turn or a function response",
    )?;
    let paired = |pair: &[Value]| {
        having(&pair[0], "functionCall").len() == having(&pair[1], "functionResponse").len()
    };
    check(contents.windows(2).all(paired), "a turn needs as many responses as there were calls")?;
    let current_turn = contents.iter().rev().take_while(|content| {
        content["role"] == "model" || !having(content, "functionResponse").is_empty()
    });
    let mut first_calls =
        current_turn.filter_map(|it| having(it, "functionCall").into_iter().next());
    let signed = first_calls.all(|call| call["thoughtSignature"].is_string());
    check(signed || !needs_signatures, "a function call is missing its thought_signature")
}

fn read_tool(function: &Value) -> Result<Tool, String> {
    let parameters = match (function.get("parameters"), function.get("parametersJsonSchema")) {
        (Some(_), Some(_)) => return Err("send `parameters` or `parametersJsonSchema`".into()),
        (Some(subset), None) => check_subset(subset).map(|()| subset.clone())?,
        (None, schema) => schema.cloned().unwrap_or_default(),
    };
    rules::none_of(function, &["strict", "cache_control"])?;
    Ok(Tool { name: function.need("name")?.into(), parameters })
}

fn check_subset(schema: &Value) -> Result<(), String> {
    let known = "type format title description nullable enum items minItems maxItems properties \
                 required minLength maxLength pattern minimum maximum anyOf default example";
    rules::only(schema, &known.split_whitespace().collect::<Vec<_>>())?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.values());
    properties.chain(schema.get("items")).chain(schema.list("anyOf")).try_for_each(check_subset)
}
