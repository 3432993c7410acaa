//! The requests of `/api/chat`, `/api/generate` and `/api/embed` as the pivot. The gateway has
//! already put their names in the description's spelling.

use agentrouter_sdk::json::{Fields, Json, RawValue, Text, TextOr, from_client};
use agentrouter_sdk::pivot::{ChatRequest, ResponseFormat, Role, Tool, required};
use agentrouter_sdk::{Decoded, Failure, object};
use builtin_common::client::{Conversation, Losses};
use builtin_common::ollama::SAMPLING;
use serde::Deserialize;

use crate::messages::{self, Turn};
use crate::{Route, State, schema};

#[derive(Deserialize)]
struct Declaration<'a> {
    #[serde(borrow)]
    function: Function<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: String,
    #[serde(borrow)]
    description: Option<Text<'a>>,
    parameters: Option<&'a RawValue>,
}

pub fn chat(body: &str) -> Result<Decoded<State>, Failure> {
    let (turns, mut fields) = Fields::split::<Vec<Turn>>(body, "messages")?;
    let mut losses = Losses::new("ollama");
    let tools = fields.take::<Vec<Declaration>>("tools")?.unwrap_or_default();
    let schemas: Vec<_> =
        tools.iter().map(|it| it.function.parameters.and_then(schema::repair)).collect();
    let mut chat = settings(&mut fields, &mut losses)?;
    chat.messages = messages::read(turns.unwrap_or_default());
    if chat.messages.is_empty() {
        losses.relay_only("a request with no messages, which loads the model,", "send one");
    }
    for (Declaration { function }, repaired) in tools.into_iter().zip(&schemas) {
        let Function { name, description, parameters } = function;
        let parameters = repaired.as_deref().or(parameters);
        chat.tools.push(Tool { name, description, parameters, strict: None, cache_control: None });
    }
    let state = state(Route::Chat, &chat);
    Ok(losses.finish(chat, fields, &[], state))
}

/// Ollama puts a prompt in the model's chat template, unless it is `raw` or has a `suffix`. So the
/// pivot is a chat of one turn, or else a completion.
pub fn generate(body: &str) -> Result<Decoded<State>, Failure> {
    let (prompt, mut fields) = Fields::split::<Text>(body, "prompt")?;
    let mut losses = Losses::new("ollama");
    let mut chat = settings(&mut fields, &mut losses)?;
    let state = state(Route::Generate, &chat);
    let mut text = |name| fields.take::<Text>(name).map(|text| text.filter(|it| !it.is_empty()));
    let (system, suffix, template) = (text("system")?, text("suffix")?, text("template")?);
    let images = fields.take::<Vec<Text>>("images")?.filter(|images| !images.is_empty());
    let is_completion = fields.take("raw")? == Some(true) || suffix.is_some();
    let mut prompt = prompt.unwrap_or_else(|| Text::new(""));
    if let Some(template) = template {
        losses.relay_only("`template`", "leave it out");
        // The model is shown the template's text, so rules must read it too.
        prompt = Text::join([template, prompt], "\n");
    }
    if prompt.is_empty() && suffix.is_none() && images.is_none() {
        losses.relay_only("a request with no prompt, which loads the model,", "send one");
    }
    if is_completion && (images.is_some() || chat.response_format.is_some()) {
        losses.relay_only("`images` or `format` with `raw` or `suffix`", "leave one out");
    }
    if !is_completion || images.is_some() {
        let mut conversation = Conversation::default();
        conversation.say(Role::System, messages::parts(system, None));
        conversation.say(Role::User, messages::parts(Some(prompt), images));
        chat.messages = conversation.into_messages();
        return Ok(losses.finish(chat, fields, &[], state));
    }
    system.into_iter().for_each(|_| losses.drop_hint("system"));
    let pivot = object! {
        "prompt": prompt,
        "suffix": suffix,
        "max_tokens": chat.max_tokens,
        "stop": Json::from(chat.stop).unless_empty(),
        "stream": chat.stream,
    };
    Ok(finish(pivot.with_members(chat.rest), fields, losses, state))
}

pub fn embed(body: &str) -> Result<Decoded<State>, Failure> {
    let (given, mut fields) = Fields::split::<&RawValue>(body, "input")?;
    let given = required(given, "input")?;
    let items: Vec<&RawValue> =
        if given.get().starts_with('[') { from_client("input", given.get())? } else { vec![given] };
    let mut losses = Losses::new("ollama");
    let input = items.into_iter().map(|item| text_to_embed(item, &mut losses));
    let input = input.collect::<Result<Vec<_>, _>>()?;
    let pivot = object! { "input": input, "dimensions": fields.take_count("dimensions")?.filter(|it| *it > 0) };
    let state = State { route: Route::Embed, hides_thinking: true };
    Ok(finish(pivot, fields, losses, state))
}

/// An item is a text, or an object with any of `text`, `image` and `audio`.
fn text_to_embed<'a>(item: &'a RawValue, losses: &mut Losses) -> Result<Text<'a>, Failure> {
    if !item.get().starts_with('{') {
        return from_client("input", item.get());
    }
    let (text, media) = Fields::split::<Text>(item.get(), "text")?;
    if media.into_iter().next().is_some() {
        losses.relay_only("an `input` that is not text", "leave it out");
    }
    Ok(text.unwrap_or_else(|| Text::new("")))
}

fn finish(pivot: Json, left: Fields, mut losses: Losses, state: State) -> Decoded<State> {
    left.into_iter().for_each(|(name, value)| losses.unknown_field(name, value));
    losses.into_decoded(Some(pivot.write()), state)
}

fn state(route: Route, chat: &ChatRequest) -> State {
    State { route, hides_thinking: chat.reasoning_effort.as_deref() == Some("none") }
}

/// What the two routes that generate text have in common.
fn settings<'a>(fields: &mut Fields<'a>, losses: &mut Losses) -> Result<ChatRequest<'a>, Failure> {
    let options = fields.take_raw("options").map_or("{}", RawValue::get);
    let (stop, mut options) = Fields::split::<TextOr<Vec<Text>>>(options, "stop")?;
    let limit = options.take::<f64>("num_predict")?;
    let mut chat = ChatRequest {
        // Ollama reads any smaller number as no limit.
        max_tokens: limit.filter(|limit| *limit >= 1.0).map(|limit| limit as u32),
        stop: stop.map(TextOr::into_list).unwrap_or_default(),
        stream: fields.take("stream")?.unwrap_or(true),
        response_format: fields.take_raw("format").map_or(Ok(None), format)?,
        reasoning_effort: fields.take::<TextOr<bool>>("think")?.map(|think| match think {
            TextOr::Text(level) => level.decode().into_owned(),
            TextOr::Other(thinks) => if thinks { "medium" } else { "none" }.to_owned(),
        }),
        ..ChatRequest::default()
    };
    for (name, value) in options {
        match SAMPLING.contains(&name.as_str()) {
            // This is Ollama's default and means a random seed. Elsewhere it is a fixed one.
            true if name == "seed" && value.get() == "-1" => {}
            true => chat.rest.insert(&name, value),
            false => losses.drop_hint(name),
        }
    }
    if fields.take("logprobs")? == Some(true) {
        losses.relay_only("`logprobs`", "leave it out");
    }
    Ok(chat)
}

fn format(format: &RawValue) -> Result<Option<ResponseFormat<'_>>, Failure> {
    match Text::from_raw(format).as_ref().map(Text::decode).as_deref() {
        Some("") => Ok(None),
        Some("json") => Ok(Some(ResponseFormat::Object)),
        None if format.get().starts_with('{') => {
            let name = "response".to_owned();
            Ok(Some(ResponseFormat::Schema {
                name,
                description: None,
                schema: format,
                strict: None,
            }))
        }
        _ => {
            Err(Failure::invalid("`format` must be \"json\" or a JSON Schema").with_param("format"))
        }
    }
}
