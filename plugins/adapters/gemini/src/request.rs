//! Turns the pivot into a `generateContent` request, within what the model's generation accepts.

use agentrouter_sdk::json::{Json, RawValue};
use agentrouter_sdk::openai::Writer;
use agentrouter_sdk::pivot::{
    ChatRequest, Efforts, Reasoning, ResponseFormat, Role, Tool, ToolChoice, dropped_hints,
    effort_of_budget,
};
use agentrouter_sdk::{Call, Failure, Framing, Target, ToolNames, Translation, object};
use builtin_common::WholeCalls;
use serde::Deserialize;

use crate::contents::{self, MAX_NAME};
use crate::reply::Decoder;
use crate::{Gemini, call};

const MAX_STOPS: usize = 5;

const SAMPLING: &[(&str, &str)] = &[("temperature", "temperature"), ("top_p", "topP")];

/// The output limit for a model that the catalogue does not know. Every recent one takes it.
const CAUTIOUS_OUTPUT_LIMIT: u32 = 65_535;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    gemini: Generation,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default)]
struct Generation {
    /// Only for a model that takes a thinking budget in place of a level.
    budget: Option<Budget>,
    refuses_schema_with_tools: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct Budget {
    least: u32,
    most: u32,
    can_stop: bool,
}

pub fn translate(
    options: &Gemini,
    target: &Target,
    mut chat: ChatRequest,
) -> Result<Translation<Decoder>, Failure> {
    let mut dropped = chat.nested_hints(&[]);
    let config = generation_config(target, &mut chat, &mut dropped)?;
    let (mut names, calls) = (ToolNames::default(), WholeCalls::new(&chat));
    let calling = chat.take_tool_choice()?.map(|choice| calling_config(choice, &mut names));
    let functions: Json =
        chat.tools.into_iter().map(|tool| declaration(tool, &mut names)).collect();
    let tools = object! { "functionDeclarations": functions.unless_empty() };

    let mut messages = Writer::default().arrange(chat.messages)?;
    let has_system = messages.len() > 1 && messages[0].role == Role::System;
    let system =
        if has_system { contents::parts(target, messages.remove(0).content)? } else { Vec::new() };
    let safety = options.safety_settings.iter().map(|(category, threshold)| {
        object! { "category": category.as_str(), "threshold": threshold.as_str() }
    });
    let body = object! {
        "systemInstruction": object! { "parts": Json::from(system).unless_empty() }.unless_empty(),
        "contents": contents::write(target, messages, &mut names)?,
        "tools": Json::from(vec![tools.unless_empty()]).unless_empty(),
        "toolConfig": object! { "functionCallingConfig": calling }.unless_empty(),
        "generationConfig": config.unless_empty(),
        "safetySettings": safety.collect::<Json>().unless_empty(),
    };
    dropped.extend(dropped_hints(chat.rest)?);
    // An endpoint that names the streaming method has `alt=sse` in its query, so it always streams.
    let (method, framing) = if chat.stream || target.path().ends_with(":streamGenerateContent") {
        ("streamGenerateContent?alt=sse", Framing::Sse)
    } else {
        ("generateContent", Framing::Whole)
    };
    Ok(Translation::Send {
        call: Call { dropped, ..call(target, method) },
        body: body.write(),
        framing,
        state: Decoder::new(names, calls),
    })
}

fn generation_config<'a>(
    target: &Target,
    chat: &mut ChatRequest<'a>,
    dropped: &mut Vec<String>,
) -> Result<Json<'a>, Failure> {
    let generation = target.facts::<Facts>().gemini;
    if chat.stop.len() > MAX_STOPS {
        return Err(Failure::unsupported(format_args!("more than {MAX_STOPS} stop strings")));
    }
    // The API refuses the two together, and a reply that must be a call has no text to format.
    if chat.tool_choice.as_ref().is_some_and(ToolChoice::is_forced) {
        dropped.extend(chat.response_format.take().map(|_| "response_format".to_owned()));
    }
    let may_call = !chat.tools.is_empty() && chat.tool_choice != Some(ToolChoice::None);
    if generation.refuses_schema_with_tools && may_call && chat.response_format.is_some() {
        return Err(Failure::unsupported("`response_format` together with tools"));
    }
    let schema = match chat.response_format {
        Some(ResponseFormat::Schema { schema, .. }) => Some(schema),
        _ => None,
    };
    let limit = target.output_limit().unwrap_or(CAUTIOUS_OUTPUT_LIMIT);
    let mut config = object! {
        "maxOutputTokens": chat.max_tokens.map(|asked| asked.min(limit)),
        "stopSequences": Json::from(std::mem::take(&mut chat.stop)).unless_empty(),
        "responseMimeType": chat.response_format.is_some().then_some("application/json"),
        "responseJsonSchema": schema,
        "thinkingConfig": chat.reasoning()?.map(|asked| thinking(target, asked, generation.budget, dropped)),
    };
    if !target.refuses("top_k") {
        config.insert("topK", chat.rest.take_count("top_k")?);
    }
    for (name, renamed) in SAMPLING {
        config.insert(*renamed, chat.rest.take_for(target, name));
    }
    config.insert("seed", chat.rest.take_for(target, "seed").map(narrow_seed));
    Ok(config)
}

/// Gemini's seed has 32 bits with a sign, where other APIs have 64.
fn narrow_seed(seed: &RawValue) -> Json<'_> {
    match seed.get().parse::<i128>() {
        Ok(wide) if i32::try_from(wide).is_err() => Json::from(wide.rem_euclid(1 << 31) as u32),
        _ => seed.into(),
    }
}

/// A `thinkingConfig` as a client of Gemini's own API wrote it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ThinkingConfig {
    include_thoughts: Option<bool>,
    thinking_budget: Option<f64>,
    thinking_level: Option<String>,
}

/// The nearest config that the model takes, or None if it takes the client's.
pub fn refit_thinking(
    target: &Target,
    asked: ThinkingConfig,
    dropped: &mut Vec<String>,
) -> Option<Json<'static>> {
    let (range, levels) = (target.facts::<Facts>().gemini.budget, target.efforts()?);
    let level = asked.thinking_level.map(|level| level.to_lowercase());
    let budget = asked.thinking_budget.filter(|it| *it >= 0.0).map(|it| it as u32);
    let reasoning = match (level, budget, range) {
        _ if levels.is_empty() => {
            dropped.push("thinkingConfig".to_owned());
            return Some(Json::Absent);
        }
        (Some(level), _, None) if levels.contains(&level) => return None,
        (Some(level), ..) => {
            let chat = ChatRequest { reasoning_effort: Some(level), ..ChatRequest::default() };
            chat.reasoning().ok()??
        }
        (None, Some(0), Some(Budget { can_stop: true, .. })) => return None,
        (None, Some(0), _) => Reasoning::Off,
        (None, Some(budget), Some(it)) if !(it.least..=it.most).contains(&budget) => {
            Reasoning::On { effort: effort_of_budget(budget), budget }
        }
        _ => return None,
    };
    let mut config = thinking(target, reasoning, range, dropped);
    if let Json::Object(members) = &mut config {
        members
            .retain(|(name, _)| name != "includeThoughts" || asked.include_thoughts == Some(true));
    }
    Some(config)
}

/// A model that cannot stop thinking does as little as it can.
fn thinking(
    target: &Target,
    asked: Reasoning,
    budget: Option<Budget>,
    dropped: &mut Vec<String>,
) -> Json<'static> {
    let levels = target.efforts().unwrap_or(Efforts::of(&["low", "medium", "high"]));
    // The API has no level of either name.
    let levels = levels.without("none").without("max");
    let level = |asked: &'static str| {
        levels.nearest(asked).filter(|it| target.may_send("thinking_level", it))
    };
    let (config, honoured) = match (budget, asked) {
        (None, Reasoning::Off) => (
            level("none").map(|level| object! { "thinkingLevel": level }).into(),
            levels.is_empty(),
        ),
        (None, Reasoning::On { effort, .. }) => match level(effort) {
            Some(level) => (object! { "thinkingLevel": level, "includeThoughts": true }, true),
            None => (Json::Absent, false),
        },
        (Some(Budget { least, can_stop, .. }), Reasoning::Off) => {
            (object! { "thinkingBudget": if can_stop { 0 } else { least } }, can_stop)
        }
        (Some(Budget { least, most, .. }), Reasoning::On { budget, .. }) => (
            object! { "thinkingBudget": budget.max(least).min(most), "includeThoughts": true },
            true,
        ),
    };
    dropped.extend((!honoured).then(|| "reasoning_effort".to_owned()));
    config
}

/// `parametersJsonSchema` takes any JSON Schema, where `parameters` refuses unknown keywords.
fn declaration<'a>(tool: Tool<'a>, names: &mut ToolNames) -> Json<'a> {
    let is_empty = |schema: &str| schema.trim_start_matches('{').trim_start() == "}";
    object! {
        "name": names.fit(&tool.name, MAX_NAME),
        "description": tool.description,
        "parametersJsonSchema": tool.parameters.filter(|schema| !is_empty(schema.get())),
    }
}

fn calling_config(choice: ToolChoice, names: &mut ToolNames) -> Json<'static> {
    let (mode, allowed) = match choice {
        ToolChoice::Auto => ("AUTO", None),
        ToolChoice::None => ("NONE", None),
        ToolChoice::Required => ("ANY", None),
        ToolChoice::Named(name) => ("ANY", Some(vec![names.fit(&name, MAX_NAME)])),
    };
    object! { "mode": mode, "allowedFunctionNames": allowed }
}
