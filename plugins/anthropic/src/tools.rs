//! Tools and structured output, which share the API's limits on schemas.

use agentrouter_sdk::json::{Fields, Json, RawValue, Text};
use agentrouter_sdk::pivot::{ChatRequest, ResponseFormat, ToolChoice};
use agentrouter_sdk::{Failure, ToolNames, object};
use serde_json::Value;

pub const MAX_NAME: usize = 64;

/// The tool whose input is the answer, where `output_config.format` cannot take the schema.
pub const ANSWER_TOOL: &str = "agentrouter_answer";

const MAX_STRICT_TOOLS: usize = 20;

/// The keywords without subschemas that constrained decoding is sure to accept.
const PLAIN_KEYWORDS: [&str; 9] = [
    "type",
    "title",
    "description",
    "required",
    "enum",
    "const",
    "default",
    "$schema",
    "additionalProperties",
];

pub struct Offer<'a> {
    pub tools: Json<'a>,
    pub choice: Json<'a>,
    pub format: Json<'a>,
    /// The model must call a tool.
    pub forced: bool,
    pub answers_by_tool: bool,
}

/// Takes the request's tools and response format. A model that `constrains` can hold its output
/// to a schema.
pub fn offer<'a>(
    chat: &mut ChatRequest<'a>,
    constrains: bool,
    names: &mut ToolNames,
    dropped: &mut Vec<String>,
) -> Result<Offer<'a>, Failure> {
    let mut choice = chat.take_tool_choice()?;
    let (mut tools, mut loosened) = (Vec::new(), false);
    let may_be_strict = constrains && chat.tools.len() <= MAX_STRICT_TOOLS;
    for tool in std::mem::take(&mut chat.tools) {
        let asked = tool.strict == Some(true);
        let strict = asked && may_be_strict && tool.parameters.is_some_and(can_constrain);
        loosened |= asked && !strict;
        let mut json =
            definition(names.fit(&tool.name, MAX_NAME), tool.description, tool.parameters)?;
        json.insert("strict", strict.then_some(true));
        json.insert("cache_control", tool.cache_control);
        tools.push(json);
    }
    dropped.extend(loosened.then(|| "strict".to_owned()));

    let mut single = chat.parallel_tool_calls == Some(false);
    let (format, answer) = match chat.response_format.take() {
        None => (Json::Absent, None),
        Some(ResponseFormat::Schema { schema, .. }) if constrains && can_constrain(schema) => {
            (object! { "type": "json_schema", "schema": schema }, None)
        }
        Some(ResponseFormat::Schema { schema, description, .. }) => {
            (Json::Absent, Some((description, Some(schema))))
        }
        Some(ResponseFormat::Object) => (Json::Absent, Some((None, None))),
    };
    let forces = |choice: &Option<ToolChoice>| choice.as_ref().is_some_and(ToolChoice::is_forced);
    // A call that the client forces leaves no answer to format.
    let answer = answer.filter(|_| !forces(&choice));
    let answers_by_tool = answer.is_some();
    if let Some((description, schema)) = answer {
        let alone = tools.is_empty() || choice == Some(ToolChoice::None);
        choice =
            Some(if alone { ToolChoice::Named(ANSWER_TOOL.into()) } else { ToolChoice::Required });
        single = true;
        let purpose = [Text::new("Give the final answer as this tool's input.")];
        let description = Text::join(purpose.into_iter().chain(description), "\n\n");
        tools.push(definition(ANSWER_TOOL.into(), Some(description), schema)?);
    }

    let forced = forces(&choice);
    let single = (single && !tools.is_empty()).then_some(true);
    let choice = match choice {
        None if single.is_none() => Json::Absent,
        Some(ToolChoice::None) => object! { "type": "none" },
        None | Some(ToolChoice::Auto) => {
            object! { "type": "auto", "disable_parallel_tool_use": single }
        }
        Some(ToolChoice::Required) => {
            object! { "type": "any", "disable_parallel_tool_use": single }
        }
        Some(ToolChoice::Named(name)) => object! {
            "type": "tool", "name": names.fit(&name, MAX_NAME), "disable_parallel_tool_use": single,
        },
    };
    Ok(Offer { tools: Json::Array(tools).unless_empty(), choice, format, forced, answers_by_tool })
}

/// The API wants `"type": "object"` at a schema's root and refuses combinators there, so those
/// move into the description.
fn definition<'a>(
    name: String,
    mut description: Option<Text<'a>>,
    schema: Option<&'a RawValue>,
) -> Result<Json<'a>, Failure> {
    let unfit =
        || Failure::unsupported(format_args!("the schema of `{name}`: it is not an object's"));
    let (kind, mut keywords) =
        Fields::split::<Value>(schema.map_or("{}", RawValue::get), "type").map_err(|_| unfit())?;
    if kind.is_some_and(|kind| kind != "object") {
        return Err(unfit());
    }
    for combinator in ["anyOf", "oneOf", "allOf"] {
        if let Some(schemas) = keywords.take_raw(combinator) {
            let rule = Text::new(&format!("The input must match {combinator} {}", schemas.get()));
            description = Some(Text::join(description.into_iter().chain([rule]), "\n\n"));
        }
    }
    let mut schema = object! { "type": "object" };
    keywords.into_iter().for_each(|(keyword, value)| schema.insert(keyword, value));
    Ok(object! { "name": name, "description": description, "input_schema": schema })
}

fn can_constrain(schema: &RawValue) -> bool {
    serde_json::from_str(schema.get()).is_ok_and(|schema| is_closed(&schema))
}

/// Whether every object is closed and no keyword bounds a value. References may be cyclic, which
/// the API refuses, so they do not qualify.
fn is_closed(schema: &Value) -> bool {
    let Value::Object(keywords) = schema else { return false };
    let is_object = schema["type"] == "object" || keywords.contains_key("properties");
    (!is_object || schema["additionalProperties"] == false)
        && ["type", "anyOf", "enum", "const"].iter().any(|keyword| keywords.contains_key(*keyword))
        && keywords.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values().all(is_closed),
            ("anyOf", Value::Array(schemas)) => schemas.iter().all(is_closed),
            ("items", schema) => is_closed(schema),
            (keyword, _) => PLAIN_KEYWORDS.contains(&keyword),
        })
}
