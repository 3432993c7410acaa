//! The edits for a request that is already in Gemini's API.

use agentrouter_sdk::json::{Json, RawValue, Text, from_client, nullable};
use agentrouter_sdk::{Edit, Failure, Relayed, Request, Target, object};
use builtin_common::encoded::{SEALED, standard};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::contents::takes_call_ids;
use crate::request::refit_thinking;
use crate::signature::PLACEHOLDER;
use crate::{Gemini, call, model_id};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(borrow)]
    contents: Option<Vec<Turn<'a>>>,
    generate_content_request: Option<Box<Body<'a>>>,
}

#[derive(Deserialize)]
struct Turn<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    parts: Vec<Part<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    thought_signature: Option<Text<'a>>,
    function_call: Option<Identified>,
    function_response: Option<Identified>,
}

#[derive(Deserialize)]
struct Identified {
    id: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Safety {
    category: Option<String>,
}

/// The method that a request in Gemini's API is relayed to, with its query.
fn method(request: &Request) -> &'static str {
    match request.api().as_str() {
        "gemini_count_tokens" => "countTokens",
        "gemini_embed" => "embedContent",
        "gemini_batch_embed" => "batchEmbedContents",
        _ if request.streamed() => "streamGenerateContent?alt=sse",
        _ => "generateContent",
    }
}

pub fn edit(gemini: &Gemini, target: &Target, request: &Request) -> Result<Relayed, Failure> {
    let (method, model) = (method(request), format!("models/{}", model_id(target)));
    // The path names the model.
    let edits = vec![Edit::remove("/model"), Edit::remove("/session_id")];
    let mut relayed = Relayed { edits, ..Relayed::new(target, call(target, method)) };
    let rename = |at: &str| Edit::set(format!("{at}/model"), model.as_str());
    match method {
        "embedContent" => relayed.edits[0] = rename(""),
        "batchEmbedContents" => {
            let count = request.json_length("/requests").unwrap_or(0);
            for at in (0..count).map(|position| format!("/requests/{position}")) {
                relayed.edits.push(rename(&object_at(request, at)?));
            }
        }
        "countTokens" if request.json_length("/generateContentRequest").is_some() => {
            let at = object_at(request, "/generateContentRequest".to_owned())?;
            relayed.edits.push(rename(&at));
            fit_history(target, request, &at, &mut relayed.edits)?;
        }
        "countTokens" => fit_history(target, request, "", &mut relayed.edits)?,
        _ => {
            fit_history(target, request, "", &mut relayed.edits)?;
            fit_settings(target, request, &mut relayed);
            relayed.edits.extend(safety(gemini, request)?);
        }
    }
    Ok(relayed)
}

/// An edit inside anything but an object would count as the adapter's fault.
fn object_at(request: &Request, pointer: String) -> Result<String, Failure> {
    let is_object = ["content", "contents"]
        .iter()
        .any(|it| request.json_length(&format!("{pointer}/{it}")).is_some());
    is_object.then_some(pointer).ok_or_else(|| Failure::invalid("a request has no content"))
}

/// Google refuses another model's signature, and a turn whose first call has none. Some models also
/// refuse the ids of calls.
fn fit_history(
    target: &Target,
    request: &Request,
    at: &str,
    edits: &mut Vec<Edit>,
) -> Result<(), Failure> {
    if !request.body_contains("thoughtSignature") && !request.body_contains("functionCall") {
        return Ok(());
    }
    let body = request.skeleton();
    let mut body: Body = from_client("contents", &body)?;
    if !at.is_empty() {
        body = *body.generate_content_request.unwrap_or_default();
    }
    let turns = body.contents.unwrap_or_default();
    let (mut follows_call, takes_ids) = (false, takes_call_ids(target));
    for (number, turn) in turns.iter().enumerate() {
        // Google's clients keep each event of a stream as a turn of its own.
        follows_call &= turn.parts.iter().any(|part| part.function_call.is_some());
        for (position, part) in turn.parts.iter().enumerate() {
            let is_first_call =
                part.function_call.is_some() && !std::mem::replace(&mut follows_call, true);
            let inside = |member: &str| format!("{at}/contents/{number}/parts/{position}/{member}");
            for (member, value) in [
                ("functionCall/id", &part.function_call),
                ("functionResponse/id", &part.function_response),
            ] {
                if !takes_ids && value.as_ref().is_some_and(|it| it.id.is_some()) {
                    edits.push(Edit::remove(inside(member)));
                }
            }
            let pointer = || inside("thoughtSignature");
            match part.thought_signature.as_ref().map(Text::decode) {
                Some(held) if is_own(target, &held) => {}
                _ if is_first_call => edits.push(Edit::set(pointer(), PLACEHOLDER)),
                Some(_) => edits.push(Edit::remove(pointer())),
                None => {}
            }
        }
    }
    Ok(())
}

fn is_own(target: &Target, held: &str) -> bool {
    // The gateway remembers a signature as Google spelt it, which a client may have changed.
    let is_known = |spelling: &str| target.own_signature(spelling).is_some();
    held == PLACEHOLDER
        || (!held.starts_with(SEALED) && is_known(held) && is_known(&standard(held)))
}

/// A client that knows the model only by the gateway's name may ask for what it does not take.
fn fit_settings(target: &Target, request: &Request, relayed: &mut Relayed) {
    relayed.clamp(request, "/generationConfig/maxOutputTokens", target.output_limit());
    for (name, member) in [("top_k", "topK"), ("top_p", "topP"), ("temperature", "temperature")] {
        let pointer = format!("/generationConfig/{member}");
        if target.refuses(name) && request.json(&pointer).is_some() {
            relayed.edits.push(Edit::remove(pointer));
            relayed.call.dropped.push(member.to_owned());
        }
    }
    let pointer = "/generationConfig/thinkingConfig";
    let asked = request.json(pointer).and_then(|json| serde_json::from_str(&json).ok());
    match asked.and_then(|asked| refit_thinking(target, asked, &mut relayed.call.dropped)) {
        Some(Json::Absent) => relayed.edits.push(Edit::remove(pointer)),
        Some(config) => relayed.edits.push(Edit::set(pointer, config)),
        None => {}
    }
}

/// The operator's thresholds take the place of the client's for the same categories.
fn safety(gemini: &Gemini, request: &Request) -> Result<Option<Edit>, Failure> {
    if gemini.safety_settings.is_empty() {
        return Ok(None);
    }
    let given = request.json("/safetySettings");
    let given: Vec<&RawValue> = from_client("safetySettings", given.as_deref().unwrap_or("[]"))?;
    let is_free = |setting: &&RawValue| {
        let category = serde_json::from_str(setting.get()).ok().and_then(|it: Safety| it.category);
        category.is_some_and(|it| !gemini.safety_settings.contains_key(&it.to_uppercase()))
    };
    let own = gemini.safety_settings.iter().map(|(category, threshold)| {
        object! { "category": category.as_str(), "threshold": threshold.as_str() }
    });
    let all: Json = given.into_iter().filter(is_free).map(Json::from).chain(own).collect();
    Ok(Some(Edit::set("/safetySettings", all)))
}
