//! Turns the pivot into a Converse request.

use agentrouter_sdk::json::{Fields, Json, RawValue, from_client};
use agentrouter_sdk::pivot::{
    ChatRequest, Reasoning, ResponseFormat, Tool, ToolChoice, dropped_hints,
};
use agentrouter_sdk::{Call, Failure, Framing, Target, Translation, clamp_output, object};
use builtin_anthropic::take_system;
use serde_json::Value;

use super::blocks::{MAX_NAME, Writer};
use super::facts::{Facts, Place};
use super::messages;
use super::reply::Decoder;
use crate::path;

pub fn translate(target: &Target, mut chat: ChatRequest) -> Result<Translation<Decoder>, Failure> {
    let facts = target.facts::<Facts>();
    let mut writer = Writer::new(&facts);
    let mut dropped = chat.nested_hints(&["cache_control", "response_format.description"]);
    let asked = chat.reasoning()?;
    let effort = asked.and_then(|asked| facts.converse.effort(asked));
    if effort.is_none() && asked.is_some_and(|asked| asked != Reasoning::Off) {
        dropped.push("reasoning_effort".to_owned());
    }
    let choice = chat.take_tool_choice()?;
    let tool_config = tool_config(&mut writer, chat.tools, choice)?;
    let system = writer.parts(take_system(&mut chat.messages), Place::System)?;
    let messages = messages::write(target, &mut writer, chat.messages, !tool_config.is_absent())?;
    let temperature = chat.rest.take_for(target, "temperature");
    let temperature = temperature.map(|it| from_client::<f64>("temperature", it.get()));
    let inference = object! {
        "maxTokens": clamp_output(target, chat.max_tokens),
        "temperature": temperature.transpose()?.map(|asked| asked.min(1.0)),
        "topP": chat.rest.take_for(target, "top_p"),
        "stopSequences": Json::from(chat.stop).unless_empty(),
    };
    let body = object! {
        "system": Json::from(system).unless_empty(),
        "messages": messages,
        "toolConfig": tool_config,
        "inferenceConfig": inference.unless_empty(),
        "outputConfig": chat.response_format.map(output_config).transpose()?,
        "additionalModelRequestFields": effort,
    };
    dropped.extend(writer.lost_cache_mark.then(|| "cache_control".to_owned()));
    dropped.extend(dropped_hints(chat.rest)?);
    Ok(Translation::Send {
        call: Call { dropped, ..Call::new(path::converse(target, chat.stream)) },
        body: body.write(),
        framing: if chat.stream { Framing::Sse } else { Framing::Whole },
        state: Decoder::new(writer.names, chat.parallel_tool_calls == Some(false)),
    })
}

fn tool_config<'a>(
    writer: &mut Writer,
    tools: Vec<Tool<'a>>,
    choice: Option<ToolChoice>,
) -> Result<Json<'a>, Failure> {
    let choice = match choice {
        _ if tools.is_empty() => return Ok(Json::Absent),
        // Converse has no such choice, so the model is offered no tools.
        Some(ToolChoice::None) => return Ok(Json::Absent),
        None | Some(ToolChoice::Auto) => Json::Absent,
        Some(ToolChoice::Required) => object! { "any": object! {} },
        Some(ToolChoice::Named(name)) => {
            object! { "tool": object! { "name": writer.names.fit(&name, MAX_NAME) } }
        }
    };
    let mut offered = Vec::with_capacity(tools.len());
    for tool in tools {
        let is_empty = |schema: &str| schema.trim_start_matches('{').trim_start() == "}";
        let schema = match tool.parameters.filter(|schema| !is_empty(schema.get())) {
            Some(schema) => input_schema(&tool.name, schema)?,
            None => object! { "type": "object", "properties": object! {} },
        };
        let specification = object! {
            "name": writer.names.fit(&tool.name, MAX_NAME),
            "description": tool.description.filter(|text| !text.is_empty()),
            "inputSchema": object! { "json": schema },
        };
        offered.push(object! { "toolSpec": specification });
        offered.extend(writer.cache_point(tool.cache_control, Place::Tools));
    }
    Ok(object! { "tools": offered, "toolChoice": choice })
}

/// Converse wants `"type": "object"` at a schema's root.
fn input_schema<'a>(name: &str, schema: &'a RawValue) -> Result<Json<'a>, Failure> {
    match Fields::split::<Value>(schema.get(), "type") {
        Ok((Some(kind), _)) if kind == "object" => Ok(schema.into()),
        Ok((None, keywords)) => Ok(object! { "type": "object" }.with_members(keywords)),
        _ => {
            Err(Failure::unsupported(format_args!("the schema of `{name}`: it is not an object's")))
        }
    }
}

fn output_config(format: ResponseFormat) -> Result<Json, Failure> {
    let ResponseFormat::Schema { name, description, schema, .. } = format else {
        return Err(Failure::unsupported("a `response_format` of `json_object`; give a schema"));
    };
    let schema = object! { "name": name, "description": description, "schema": schema.get() };
    let format = object! { "type": "json_schema", "structure": object! { "jsonSchema": schema } };
    Ok(object! { "textFormat": format })
}
