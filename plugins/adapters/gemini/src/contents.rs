//! Writes the conversation as Gemini's `contents`.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{Json, Text};
use agentrouter_sdk::pivot::{Content, Message, Part, Role, Source};
use agentrouter_sdk::{Failure, Target, ToolNames, object};
use serde::Deserialize;

use crate::signature::Signatures;

pub const MAX_NAME: usize = 128;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    refuses_call_ids: bool,
    /// Only a model on Vertex AI has one.
    project: Option<String>,
}

pub fn takes_call_ids(target: &Target) -> bool {
    !target.facts::<Facts>().refuses_call_ids
}

fn call_id(target: &Target, id: String) -> Option<String> {
    takes_call_ids(target).then_some(id)
}

/// Writes messages that have been arranged and have no system message. Neighbours of one role are
/// joined, and function responses get a turn of their own, in the order of their calls.
pub fn write<'a>(
    target: &Target,
    messages: Vec<Message<'a>>,
    names: &mut ToolNames,
) -> Result<Json<'a>, Failure> {
    let mut turns: Vec<(Role, Vec<Json>)> = Vec::new();
    // A response needs its call's name, which the client's result lacks.
    let mut calls = BTreeMap::new();
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        let role = message.role;
        let parts = match role {
            Role::Assistant => {
                for (position, call) in message.tool_calls.iter().enumerate() {
                    calls.insert(call.id.clone(), (position, names.fit(&call.name, MAX_NAME)));
                }
                model_parts(target, message, names)?
            }
            Role::Tool => {
                let others =
                    std::iter::from_fn(|| messages.next_if(|next| next.role == Role::Tool));
                responses(target, [message].into_iter().chain(others), &calls)?
            }
            Role::User | Role::System => parts(target, message.content)?,
        };
        match turns.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(parts),
            _ if parts.is_empty() => {}
            _ => turns.push((role, parts)),
        }
    }
    if turns.is_empty() {
        return Err(Failure::invalid("`messages` has no content"));
    }
    // A call must follow a user's turn, which an agent with only a system prompt does not have.
    if matches!(turns.as_slice(), [(Role::Assistant, _), (Role::Tool, _), ..]) {
        turns.insert(0, (Role::User, vec![object! { "text": "Begin." }]));
    }
    let turns = turns.into_iter().map(|(role, parts)| {
        object! { "role": if role == Role::Assistant { "model" } else { "user" }, "parts": parts }
    });
    Ok(turns.collect())
}

fn model_parts<'a>(
    target: &Target,
    message: Message<'a>,
    names: &mut ToolNames,
) -> Result<Vec<Json<'a>>, Failure> {
    let mut signatures = Signatures::new(target, &message.reasoning);
    let mut parts = parts(target, message.content)?;
    if let Some(text) = parts.first_mut() {
        text.insert("thoughtSignature", signatures.text.take());
    }
    parts.extend(message.tool_calls.into_iter().enumerate().map(|(position, call)| {
        let (name, args) = (names.fit(&call.name, MAX_NAME), call.arguments_object());
        object! {
            "functionCall": object! { "id": call_id(target, call.id), "name": name, "args": args },
            "thoughtSignature": signatures.take_for_call(position),
        }
    }));
    Ok(parts)
}

fn responses<'a>(
    target: &Target,
    results: impl Iterator<Item = Message<'a>>,
    calls: &BTreeMap<String, (usize, String)>,
) -> Result<Vec<Json<'a>>, Failure> {
    let mut responses = Vec::new();
    for result in results {
        // A result always goes as text, because Gemini interprets `$ref` in a structured one.
        let mut response = object! {};
        response.insert(if result.is_error { "error" } else { "output" }, result.text());
        let id = result.tool_call_id.unwrap_or_default();
        let (position, name) = calls.get(&id).cloned().ok_or_else(|| {
            Failure::invalid(format!("the tool result `{id}` follows no call with that id"))
        })?;
        let response = object! { "id": call_id(target, id), "name": name, "response": response };
        responses.push((position, object! { "functionResponse": response }));
    }
    responses.sort_by_key(|(position, _)| *position);
    Ok(responses.into_iter().map(|(_, response)| response).collect())
}

/// Empty texts are left out, since the API refuses them.
pub fn parts<'a>(target: &Target, content: Vec<Part<'a>>) -> Result<Vec<Json<'a>>, Failure> {
    let parts = content.into_iter().filter_map(|part| match part.content {
        Content::Text(text) => (!text.is_empty()).then(|| Ok(object! { "text": text })),
        Content::Image { url, .. } => Some(media(target, &url, "image/jpeg")),
        Content::File { url, .. } => Some(media(target, &url, "application/pdf")),
    });
    parts.collect()
}

/// Vertex AI refuses an address with no media type, so it gets `usual` if the address tells none.
fn media(target: &Target, url: &Text, usual: &'static str) -> Result<Json<'static>, Failure> {
    match Source::of(&url.decode()) {
        Source::Inline { media_type, base64 } => Ok(object! {
            "inlineData": object! { "mimeType": media_type.to_lowercase(), "data": base64.to_owned() },
        }),
        Source::Remote(url) if url.contains("://") => {
            let guess = target.facts::<Facts>().project.is_some().then_some(usual);
            let file = object! { "mimeType": media_type(url).or(guess), "fileUri": url.to_owned() };
            Ok(object! { "fileData": file })
        }
        Source::Remote(_) => {
            Err(Failure::unsupported("media that is not a URL or a base64 data URL"))
        }
    }
}

fn media_type(url: &str) -> Option<&'static str> {
    let extension = url.split(['?', '#']).next()?.rsplit('.').next()?;
    Some(match extension.to_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "webp" => "image/webp",
        "gif" => "image/gif",
        "heic" => "image/heic",
        "heif" => "image/heif",
        "pdf" => "application/pdf",
        "txt" => "text/plain",
        "mp3" => "audio/mp3",
        "wav" => "audio/wav",
        "mp4" => "video/mp4",
        _ => return None,
    })
}
