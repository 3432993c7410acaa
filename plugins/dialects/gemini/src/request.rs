//! A `generateContent` or `countTokens` request as the pivot. The gateway has already put its
//! names in the description's spelling.

use agentrouter_sdk::json::{Fields, RawValue, Text, nullable};
use agentrouter_sdk::pivot::{
    ChatRequest, ResponseFormat, Tool, ToolChoice, effort_of_budget, required,
};
use agentrouter_sdk::{Decoded, Failure};
use builtin_common::client::Losses;
use serde::Deserialize;

use crate::State;
use crate::contents::{self, Turn};
use crate::schema::{self, list, members, word};

/// Gemini's names for settings, each with the pivot's.
const SAMPLING: [(&str, &str); 6] = [
    ("temperature", "temperature"),
    ("topP", "top_p"),
    ("topK", "top_k"),
    ("seed", "seed"),
    ("presencePenalty", "presence_penalty"),
    ("frequencyPenalty", "frequency_penalty"),
];

/// Gemini's hosted tools, each with the name that other APIs give it.
const HOSTED_TOOLS: [(&str, &str); 6] = [
    ("googleSearch", "web_search"),
    ("googleSearchRetrieval", "web_search"),
    ("googleMaps", "web_search"),
    ("urlContext", "web_fetch"),
    ("codeExecution", "code_execution"),
    ("fileSearch", "file_search"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Declaration<'a> {
    name: String,
    #[serde(borrow)]
    description: Option<Text<'a>>,
    parameters: Option<&'a RawValue>,
    parameters_json_schema: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolConfig<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    function_calling_config: Calling<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Calling<'a> {
    #[serde(borrow)]
    mode: Option<&'a RawValue>,
    allowed_function_names: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thinking {
    include_thoughts: Option<bool>,
    thinking_budget: Option<f64>,
    thinking_level: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TextFormat<'a> {
    #[serde(alias = "mime_type")]
    mime_type: Option<String>,
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
}

pub fn decode(body: &str, stream: bool) -> Result<Decoded<State>, Failure> {
    let (mut turns, mut fields) = Fields::split::<Vec<Turn>>(body, "contents")?;
    if let Some(counted) = fields.take_raw("generateContentRequest") {
        if turns.is_some() || fields.into_iter().any(|(name, _)| name != "model") {
            return Err(Failure::invalid("`generateContentRequest` must hold the whole request"));
        }
        (turns, fields) = Fields::split(counted.get(), "contents")?;
    }
    let mut losses = Losses::new("gemini");
    let system = fields.take("systemInstruction")?;
    let messages = contents::messages(system, required(turns, "contents")?, &mut losses)?;
    let mut config =
        fields.take_raw("generationConfig").map(members).transpose()?.unwrap_or_default();
    let declarations = declarations(&mut fields, &mut losses)?;
    let schemas = declarations.iter().map(|it| it.parameters.map(schema::convert).transpose());
    let schemas = schemas.collect::<Result<Vec<_>, _>>()?;
    let answer_schema = config.take_raw("responseSchema").map(schema::convert).transpose()?;

    let tools = declarations.into_iter().zip(&schemas).map(|(declared, converted)| Tool {
        name: declared.name,
        description: declared.description,
        parameters: declared.parameters_json_schema.or(converted.as_deref()),
        strict: None,
        cache_control: None,
    });
    let mut chat = ChatRequest {
        messages,
        tools: tools.collect(),
        max_tokens: config.take_count("maxOutputTokens")?.filter(|limit| *limit > 0),
        stop: config.take("stopSequences")?.unwrap_or_default(),
        response_format: format(&mut config, answer_schema.as_deref(), &mut losses)?,
        stream,
        ..ChatRequest::default()
    };
    choose(fields.take::<ToolConfig>("toolConfig")?.unwrap_or_default(), &mut chat);
    let state = think(config.take("thinkingConfig")?.unwrap_or_default(), &mut chat);
    for (name, in_pivot) in SAMPLING {
        config.take_raw(name).into_iter().for_each(|value| chat.rest.insert(in_pivot, value));
    }
    note_rest(config, &mut losses)?;
    for hint in ["safetySettings", "labels", "cacheControl"] {
        fields.take_raw(hint).into_iter().for_each(|_| losses.drop_hint(hint));
    }
    Ok(losses.finish(chat, fields, &[], state))
}

fn declarations<'a>(
    fields: &mut Fields<'a>,
    losses: &mut Losses,
) -> Result<Vec<Declaration<'a>>, Failure> {
    let mut all = Vec::new();
    for tool in fields.take::<Vec<&RawValue>>("tools")?.unwrap_or_default() {
        let (functions, others) = Fields::split::<Vec<_>>(tool.get(), "functionDeclarations")?;
        all.extend(functions.unwrap_or_default());
        for (kind, _) in others {
            let hosted = HOSTED_TOOLS.iter().find(|(own, _)| *own == kind);
            if !losses.other_tool(hosted.map_or(kind.as_str(), |(_, usual)| usual)) {
                // The request can only be relayed, but rules still see that it has a tool.
                let (description, parameters, parameters_json_schema) = (None, None, None);
                all.push(Declaration {
                    name: kind,
                    description,
                    parameters,
                    parameters_json_schema,
                });
            }
        }
    }
    Ok(all)
}

fn choose(ToolConfig { function_calling_config: calling }: ToolConfig, chat: &mut ChatRequest) {
    let mode = calling.mode.map(|mode| word(mode, &["", "auto", "any", "none", "validated"]));
    let mut allowed = calling.allowed_function_names.unwrap_or_default();
    allowed.sort_unstable();
    chat.tool_choice = match (mode.as_deref(), allowed.as_slice()) {
        (Some("none"), _) => Some(ToolChoice::None),
        (Some("any"), [name]) => Some(ToolChoice::Named(name.clone())),
        (Some(mode @ ("any" | "auto" | "validated")), _) => {
            chat.tools
                .retain(|tool| allowed.is_empty() || allowed.binary_search(&tool.name).is_ok());
            Some(if mode == "any" { ToolChoice::Required } else { ToolChoice::Auto })
        }
        _ => None,
    };
}

fn format<'a: 's, 's>(
    config: &mut Fields<'a>,
    converted: Option<&'s RawValue>,
    losses: &mut Losses,
) -> Result<Option<ResponseFormat<'s>>, Failure> {
    let mut schema: Option<&'s RawValue> = config.take_raw("responseJsonSchema").or(converted);
    let mut media_type = config.take::<String>("responseMimeType")?;
    // This succeeds the three older fields. Vertex AI has it as a list.
    for format in config.take_raw("responseFormat").map(list).transpose()?.unwrap_or_default() {
        let (text, media) = Fields::split::<TextFormat>(format.get(), "text")?;
        if media.into_iter().next().is_some() {
            losses.relay_only("a `responseFormat` other than `text`", "leave it out");
        }
        if let Some(text) = text {
            schema = text.schema.or(schema);
            // The type is an enum here, as in `APPLICATION_JSON`.
            media_type =
                text.mime_type.map(|it| it.to_lowercase().replace('_', "/")).or(media_type);
        }
    }
    Ok(match (media_type.as_deref(), schema) {
        (None | Some("application/json"), Some(schema)) => {
            let name = "response".to_owned();
            Some(ResponseFormat::Schema { name, description: None, schema, strict: None })
        }
        (Some("application/json"), None) => Some(ResponseFormat::Object),
        (None | Some("" | "text/plain"), None) => None,
        _ => {
            losses.relay_only("this `responseMimeType`", "ask for `application/json`");
            None
        }
    })
}

/// Most providers take only an effort, so a budget also gives one. A budget of -1 leaves the
/// amount to the model.
fn think(thinking: Thinking, chat: &mut ChatRequest) -> State {
    chat.reasoning_budget = thinking.thinking_budget.filter(|it| *it >= 1.0).map(|it| it as u32);
    let of_budget = thinking.thinking_budget.map(|budget| match chat.reasoning_budget {
        Some(budget) => effort_of_budget(budget),
        None if budget < 0.0 => "medium",
        None => "none",
    });
    let level = thinking.thinking_level.map(|level| level.to_lowercase());
    let level = level.filter(|level| !level.ends_with("_unspecified"));
    chat.reasoning_effort = level.or(of_budget.map(str::to_owned));
    if thinking.include_thoughts == Some(true) { State::AnswerAndThoughts } else { State::Answer }
}

/// Notes the settings that the pivot has no place for.
fn note_rest(mut config: Fields, losses: &mut Losses) -> Result<(), Failure> {
    let modalities = config.take::<Vec<&RawValue>>("responseModalities")?.unwrap_or_default();
    let essential = [
        ("responseModalities", modalities.iter().any(|it| word(it, &["", "text"]) != "text")),
        ("candidateCount", config.take_count("candidateCount")? > Some(1)),
        ("responseLogprobs", config.take("responseLogprobs")? == Some(true)),
    ];
    for (name, _) in essential.into_iter().filter(|(_, is_used)| *is_used) {
        losses.relay_only(format_args!("`{name}`"), "leave it out");
    }
    config.into_iter().for_each(|(name, value)| losses.unknown_field(name, value));
    Ok(())
}
