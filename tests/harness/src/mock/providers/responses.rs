//! OpenAI's Responses.

use serde_json::{Value, json};

use super::rules::{self, check};
use super::{Frame, Provider, Vendor, models};
use crate::api::responses::{items, read_call, read_reasoning, streamed_text};
use crate::json::Lookup;
use crate::mock::turn::{fragments, words};
use crate::{Conversation, Message, Received, Role, Stop, Tool, Turn};

const CHAT_FIELDS: &[&str] =
    &["messages", "max_tokens", "response_format", "reasoning_effort", "reasoning_budget", "stop"];
const LONGEST_CALL_ID: usize = 64;
/// Later than any event of a scripted stream.
const FAILURE_SEQUENCE_NUMBER: u32 = 1_000_000;

pub(super) struct Responses(pub Vendor);

impl Provider for Responses {
    fn credential<'a>(&self, request: &'a Received) -> Option<&'a str> {
        self.0.credential(request)
    }

    fn read(&self, request: &Received) -> Result<Conversation, String> {
        let body = &request.body;
        rules::none_of(body, CHAT_FIELDS)?;
        rules::none_of(&body["stream_options"], &["include_usage"])?;
        let mut conversation = Conversation {
            tool_choice: rules::tool_choice(&body["tool_choice"], "/name")?,
            max_tokens: body["max_output_tokens"].as_u64(),
            schema: body.pointer("/text/format/schema").cloned(),
            ..self.0.begin(request)?
        };
        check(conversation.max_tokens.is_none_or(|most| most >= 16), "`max_output_tokens` < 16")?;
        for (key, role) in [("instructions", Role::System), ("input", Role::User)] {
            conversation.messages.extend(body[key].as_str().map(|text| Message::new(role, text)));
        }
        for item in body.list("input") {
            let is_plain = item["type"] == "reasoning" && !item.list("content").is_empty();
            check(
                !is_plain || !conversation.model.starts_with("gpt-5"),
                "a reasoning item's `content` must be empty",
            )?;
            read_item(item, &mut conversation.messages)?;
        }
        for tool in body.list("tools") {
            if matches!(tool.need("type")?, "function" | "custom") {
                let (name, parameters) = (tool.need("name")?.into(), tool["parameters"].clone());
                conversation.tools.push(Tool { name, parameters });
            }
        }
        rules::tool_use(&conversation, |name| rules::identifier(name, 64))?;
        models::gpt(request, &conversation, &body["reasoning"]["effort"])?;
        Ok(conversation)
    }

    fn reply(&self, request: &Received, turn: &Turn) -> Value {
        let reason = match turn.answer.stop {
            Stop::Length => Some("max_output_tokens"),
            Stop::Filtered => Some("content_filter"),
            Stop::End | Stop::ToolUse => None,
        };
        let output = items(&turn.message()).into_iter().zip(0..).map(|(item, index)| {
            item.merged(json!({ "id": format!("item_{index}"), "status": "completed" }))
        });
        let usage = turn.answer.usage;
        let input_details =
            json!({ "cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written });
        response(if reason.is_some() { "incomplete" } else { "completed" }).merged(json!({
            "model": request.conversation.model,
            "incomplete_details": reason.map(|reason| json!({ "reason": reason })),
            "output": output.collect::<Value>(),
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": input_details,
                "output_tokens": usage.output,
                "output_tokens_details": { "reasoning_tokens": usage.reasoning },
                "total_tokens": usage.input + usage.output,
            },
        }))
    }

    fn stream(&self, request: &Received, turn: &Turn) -> Vec<Frame> {
        let whole = self.reply(request, turn);
        let begun = response("in_progress").merged(json!({ "model": whole["model"] }));
        let begun = json!({ "response": begun });
        let mut events = vec![("created".to_owned(), begun.clone()), ("in_progress".into(), begun)];
        let mut of_items = Vec::new();
        for (index, item) in whole.list("output").iter().enumerate() {
            let mixed = turn.interleaved && item["call_id"].is_string();
            for (step, (kind, fields)) in item_events(item).into_iter().enumerate() {
                let place = json!({ "output_index": index, "item_id": item["id"] });
                of_items.push((mixed.then_some(step), (kind, fields.merged(place))));
            }
        }
        of_items.sort_by_key(|&(order, _)| order);
        events.extend(of_items.into_iter().map(|(_, event)| event));
        events.push((whole.string("status").into(), json!({ "response": whole })));
        let frames = events.into_iter().zip(0..).map(|((kind, fields), number)| {
            let is_output = kind.ends_with(".delta") || fields["item"]["call_id"].is_string();
            let fields = fields.merged(json!({ "sequence_number": number }));
            Frame { is_output, ..Frame::named(&format!("response.{kind}"), fields) }
        });
        frames.collect()
    }

    fn error_frame(&self, status: u16, message: &str) -> Frame {
        let error = &self.error(status, message)["error"];
        let code = error["code"].as_str().unwrap_or(error.string("type"));
        let failed =
            response("failed").merged(json!({ "error": { "code": code, "message": message } }));
        let fields = json!({ "response": failed, "sequence_number": FAILURE_SEQUENCE_NUMBER });
        Frame::named("response.failed", fields)
    }
}

fn response(status: &str) -> Value {
    json!({
        "id": "resp_mock", "object": "response", "created_at": 1_700_000_000,
        "status": status, "output": [],
    })
}

fn item_events(item: &Value) -> Vec<(String, Value)> {
    let text = streamed_text(item);
    let (stem, key, part) = match item.string("type") {
        "message" => ("output_text", "content", Some("content_part")),
        "reasoning" => ("reasoning_summary_text", "summary", Some("reasoning_summary_part")),
        "function_call" => ("function_call_arguments", "arguments", None),
        _ => ("custom_tool_call_input", "input", None),
    };
    let mut begun =
        item.clone().merged(json!({ "status": "in_progress", "encrypted_content": null }));
    begun[key] = if part.is_some() { json!([]) } else { json!("") };
    let mut events =
        vec![("output_item.added".to_owned(), json!({ "item": begun.without_nulls() }))];
    match part {
        Some(_) if text.is_empty() => {}
        Some(part) => {
            let at = |fields: Value| fields.merged(json!({ format!("{key}_index"): 0 }));
            let empty = item[key][0].clone().merged(json!({ "text": "" }));
            events.push((format!("{part}.added"), at(json!({ "part": empty }))));
            events.extend(
                words(&text).map(|it| (format!("{stem}.delta"), at(json!({ "delta": it })))),
            );
            events.push((format!("{stem}.done"), at(json!({ "text": text }))));
            events.push((format!("{part}.done"), at(json!({ "part": item[key][0] }))));
        }
        None => {
            events.extend(
                fragments(&text).map(|it| (format!("{stem}.delta"), json!({ "delta": it }))),
            );
            events.push((format!("{stem}.done"), json!({ key: text })));
        }
    }
    events.push(("output_item.done".into(), json!({ "item": item })));
    events
}

fn read_item(item: &Value, messages: &mut Vec<Message>) -> Result<(), String> {
    let kind = item["type"].as_str().unwrap_or("message");
    if let Some(id) = item["id"].as_str().filter(|_| kind == "reasoning") {
        let is_known = id.starts_with("item_") || item["encrypted_content"].is_string();
        check(is_known, &format!("the item with id `{id}` was not found"))?;
    }
    let role = match kind {
        "message" if item["role"] != "tool" => rules::role(item.need("role")?)?,
        "reasoning" | "function_call" | "custom_tool_call" => Role::Assistant,
        "function_call_output" | "custom_tool_call_output" => Role::Tool,
        "additional_tools" => return Ok(()),
        _ => return Err(format!("invalid input item {item}")),
    };
    if role != Role::Assistant || messages.last().is_none_or(|last| last.role != role) {
        messages.push(Message::new(role, ""));
    }
    let message = messages.last_mut().unwrap();
    match kind {
        "message" => return read_content(item, "content", message),
        "reasoning" => message.reasoning.push(read_reasoning(item)?),
        "function_call" | "custom_tool_call" => message.calls.push(read_call(item)?),
        _ => {
            message.call_id = item.need("call_id")?.into();
            check(message.call_id.len() <= LONGEST_CALL_ID, "`call_id` is too long")?;
            read_content(item, "output", message)?;
        }
    }
    Ok(())
}

fn read_content(item: &Value, key: &str, message: &mut Message) -> Result<(), String> {
    if !item[key].is_array() {
        message.add_text(item.need(key)?);
    }
    for part in item.list(key) {
        rules::none_of(part, &["cache_control"])?;
        match (part.need("type")?, message.role == Role::Assistant) {
            ("input_text", false) | ("output_text", true) => message.add_text(part.need("text")?),
            ("input_image", false) => message.images.push(part.need("image_url")?.into()),
            ("input_file", false) => {}
            _ => return Err(format!("invalid content for this role: {part}")),
        }
    }
    Ok(())
}
