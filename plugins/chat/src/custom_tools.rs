//! Rewrites `custom` tools and their calls as functions: the one way a chat body is not a pivot.

use agentrouter_sdk::client::{
    ClientTool, ClientTools, Grammar, ToolForm, free_text_function, wrap_free_text,
};
use agentrouter_sdk::json::{Fields, Json, RawValue, Text, from_client};
use agentrouter_sdk::pivot::{ToolChoice, ToolUse};
use agentrouter_sdk::{Failure, Request, object};
use serde::Deserialize;

/// A tool, a tool choice or a call.
#[derive(Deserialize)]
struct Entry<'a> {
    id: Option<String>,
    #[serde(borrow)]
    custom: Option<Custom<'a>>,
    cache_control: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Custom<'a> {
    name: String,
    #[serde(borrow)]
    description: Option<Text<'a>>,
    format: Option<Format<'a>>,
    input: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Format<'a> {
    #[serde(borrow)]
    grammar: Option<Grammar<'a>>,
}

/// The pivot, if the request may have custom tools or calls.
pub fn rewrite(request: &Request, tools: &mut ClientTools) -> Result<Option<String>, Failure> {
    // The bare word is common in prompts. As a key it is in quotes, or has escaped letters.
    let spellings = [r#""custom""#, r"\u006", r"\u007"];
    if !request.body_contains("custom") || !spellings.iter().any(|key| request.body_contains(key)) {
        return Ok(None);
    }
    let body = request.body();
    let (messages, mut rest) = Fields::split::<Vec<&RawValue>>(&body, "messages")?;
    let messages = each(messages, message)?;
    let declared = each(rest.take("tools")?, |raw| tool(raw, tools))?;
    let choice = rest.take_raw("tool_choice").map(choice).transpose()?;
    let pivot = object! { "messages": messages, "tools": declared, "tool_choice": choice };
    Ok(Some(with_fields(pivot, rest).write()))
}

fn each<'a>(
    list: Option<Vec<&'a RawValue>>,
    rewrite: impl FnMut(&'a RawValue) -> Result<Json<'a>, Failure>,
) -> Result<Json<'a>, Failure> {
    list.map_or(Ok(Json::Absent), |list| list.into_iter().map(rewrite).collect())
}

fn with_fields<'a>(mut object: Json<'a>, fields: Fields<'a>) -> Json<'a> {
    fields.into_iter().for_each(|(name, value)| object.insert(name, value));
    object
}

fn tool<'a>(raw: &'a RawValue, tools: &mut ClientTools) -> Result<Json<'a>, Failure> {
    let Entry { custom, cache_control, .. } = from_client("tools", raw.get())?;
    let Some(Custom { name, description, format, .. }) = custom else { return Ok(raw.into()) };
    let name = tools.declare(ClientTool { namespace: None, name, form: ToolForm::FreeText });
    let grammar = format.and_then(|format| format.grammar).unwrap_or_default();
    let mut function = free_text_function(name, description, grammar);
    function.cache_control = cache_control;
    Ok(function.into())
}

fn choice(raw: &RawValue) -> Result<Json<'_>, Failure> {
    if !raw.get().starts_with('{') {
        return Ok(raw.into());
    }
    let Entry { custom, .. } = from_client("tool_choice", raw.get())?;
    Ok(custom.map_or(raw.into(), |custom| ToolChoice::Named(custom.name).into()))
}

fn message(raw: &RawValue) -> Result<Json<'_>, Failure> {
    match Fields::split::<Vec<&RawValue>>(raw.get(), "tool_calls")? {
        (None, _) => Ok(raw.into()),
        (calls, rest) => Ok(with_fields(object! { "tool_calls": each(calls, call)? }, rest)),
    }
}

fn call(raw: &RawValue) -> Result<Json<'_>, Failure> {
    Ok(match from_client("tool_calls", raw.get())? {
        Entry { id: Some(id), custom: Some(Custom { name, input, .. }), cache_control } => {
            let arguments = wrap_free_text(input.unwrap_or_else(|| Text::new("")));
            ToolUse { id, name, arguments, cache_control }.into()
        }
        _ => raw.into(),
    })
}
