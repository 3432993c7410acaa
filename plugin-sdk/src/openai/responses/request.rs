//! The chat pivot as a Responses request that leaves nothing stored upstream.

use super::phase::push_turn;
use crate::json::Json;
use crate::openai::request::report_lost_reasoning;
use crate::openai::thinking::common_efforts;
use crate::openai::writer::{default_filename, is_web_address};
use crate::openai::{Body, Reasoning, Rules, Writer};
use crate::pivot::{
    ChatRequest, Content, Message, Part, ResponseFormat, Role, Tool, ToolChoice, ToolUse,
};
use crate::{Failure, Target, clamp_output, object};

/// The API refuses a lower limit, and clients probe a model with a limit of 1.
const MIN_OUTPUT_TOKENS: u32 = 16;

pub fn body<'a>(
    target: &Target,
    mut chat: ChatRequest<'a>,
    rules: &Rules,
) -> Result<Body<'a>, Failure> {
    if !chat.stop.is_empty() {
        return Err(Failure::unsupported("stop strings").with_param("stop"));
    }
    rules.ask_for_json(&mut chat);
    let mut writer = Writer::new(*rules);
    let asked = chat.reasoning_effort.as_deref();
    let effort = asked.and_then(|asked| rules.effort(target, "effort", asked, common_efforts()));
    let is_lost = effort.is_none() && asked.is_some_and(|asked| asked != "none");
    report_lost_reasoning(&chat, is_lost, &mut writer);
    let samples = rules.reasoning.allows_sampling(effort.as_deref());
    let reasoning = effort.map(|effort| {
        let summary = (effort != "none" && target.may_send("summary", "")).then_some("auto");
        object! { "effort": effort, "summary": summary }
    });
    let tool_choice = writer.tool_choice(chat.tool_choice, &chat.tools)?.map(tool_choice);
    let parallel_tool_calls = chat.parallel_tool_calls.filter(|_| !chat.tools.is_empty());
    let mut input = Vec::new();
    for message in writer.arrange(chat.messages)? {
        push_items(target, message, &mut writer, &mut input);
    }
    let tools: Json = chat.tools.into_iter().map(|it| tool(it, &mut writer)).collect();
    let text = object! {
        "format": chat.response_format.map(format),
        "verbosity": chat.rest.take_raw("verbosity"),
    };
    let reasons = rules.reasoning != Reasoning::Never && target.may_send("encrypted_content", "");
    let json = object! {
        "model": target.model(),
        "input": input,
        "tools": tools.unless_empty(),
        "tool_choice": tool_choice,
        "parallel_tool_calls": parallel_tool_calls,
        "text": text.unless_empty(),
        "reasoning": reasoning,
        "max_output_tokens": clamp_output(target, chat.max_tokens).map(|limit| limit.max(MIN_OUTPUT_TOKENS)),
        "store": false,
        "include": reasons.then(|| vec!["reasoning.encrypted_content"]),
        "stream": chat.stream.then_some(true),
    };
    let sampling: &[&str] = if samples { &["temperature", "top_p"] } else { &[] };
    Body::new(target, json, chat.stream, chat.rest, &[sampling], writer)
}

fn push_items<'a>(
    target: &Target,
    message: Message<'a>,
    writer: &mut Writer,
    input: &mut Vec<Json<'a>>,
) {
    if message.name.is_some() {
        writer.drop_hint("name");
    }
    let role = message.role.as_str();
    match message.role {
        Role::Assistant => push_assistant_items(target, message, writer, input),
        Role::Tool => input.push(object! {
            "type": "function_call_output",
            "call_id": message.tool_call_id.as_deref().map(|id| writer.rules.call_ids.fit(id)),
            "output": message.text(),
        }),
        _ if message.is_text_only() => {
            input.push(object! { "role": role, "content": message.text() });
        }
        _ => {
            let content: Json = message.content.into_iter().map(part).collect();
            input.push(object! { "role": role, "content": content });
        }
    }
}

fn push_assistant_items<'a>(
    target: &Target,
    message: Message<'a>,
    writer: &mut Writer,
    input: &mut Vec<Json<'a>>,
) {
    let text = message.text();
    // The API refuses a reasoning item that no text or call follows.
    if text.is_empty() && message.tool_calls.is_empty() {
        return;
    }
    let signed = message.reasoning.into_iter().filter_map(|block| {
        Some((block.text, target.own_signature(&block.signature.filter(|it| !it.is_empty())?)?))
    });
    push_turn(signed, text, !message.tool_calls.is_empty(), input);
    input.extend(message.tool_calls.iter().map(|call| {
        let ToolUse { id, name, arguments, .. } = writer.call(call);
        object! { "type": "function_call", "call_id": id, "name": name, "arguments": arguments }
    }));
}

fn part(part: Part) -> Json {
    match part.content {
        Content::Text(text) => object! { "type": "input_text", "text": text },
        Content::Image { url, detail } => {
            let detail = detail.map_or("auto".into(), Json::from);
            object! { "type": "input_image", "image_url": url, "detail": detail }
        }
        Content::File { url, .. } if is_web_address(&url) => {
            object! { "type": "input_file", "file_url": url }
        }
        Content::File { url, filename } => {
            let filename = filename.unwrap_or_else(default_filename);
            object! { "type": "input_file", "file_data": url, "filename": filename }
        }
    }
}

fn tool<'a>(tool: Tool<'a>, writer: &mut Writer) -> Json<'a> {
    // Unlike chat, Responses is strict unless told otherwise.
    let mut json = writer.function(Tool { strict: tool.strict.or(Some(false)), ..tool });
    json.insert("type", "function");
    json
}

fn tool_choice<'a>(choice: ToolChoice) -> Json<'a> {
    match choice {
        ToolChoice::Named(name) => object! { "type": "function", "name": name },
        mode => mode.into(),
    }
}

fn format(format: ResponseFormat) -> Json {
    match format {
        ResponseFormat::Schema { name, description, schema, strict } => object! {
            "type": "json_schema",
            "name": name,
            "description": description,
            "schema": schema,
            "strict": strict.unwrap_or(false),
        },
        object => object.into(),
    }
}
