//! Vertex AI, which serves Gemini and Claude at a project's paths.

use serde_json::Value;

use super::anthropic::Anthropic;
use super::gemini::Gemini;
use super::rules::{self, check};
use super::{Frame, Provider};
use crate::json::Lookup;
use crate::{Conversation, Received, Turn};

/// The provider whose format the publisher's models speak.
pub(super) struct Vertex(&'static dyn Provider);

pub(super) fn at(path: &str) -> Option<&'static dyn Provider> {
    match operation(path)? {
        ("google", _, "generateContent" | "streamGenerateContent") => Some(&Vertex(&Gemini)),
        ("anthropic", _, "rawPredict" | "streamRawPredict") => Some(&Vertex(&Anthropic)),
        _ => None,
    }
}

/// The publisher, the model and the method that a path names.
fn operation(path: &str) -> Option<(&str, &str, &str)> {
    let steps: Vec<&str> = path.split('/').collect();
    let ["", "v1", "projects", _, "locations", _, "publishers", publisher, "models", call] =
        steps[..]
    else {
        return None;
    };
    call.split_once(':').map(|(model, method)| (publisher, model, method))
}

/// The request as the model's maker would get it.
fn direct(request: &Received) -> Result<Received, String> {
    let (publisher, model, method) = operation(&request.path).unwrap();
    let (mut direct, body) = (request.clone(), &request.body);
    if publisher == "google" {
        let mut parts = body.list("contents").iter().flat_map(|content| content.list("parts"));
        let has_id = parts.any(|it| {
            it["functionCall"]["id"].is_string() || it["functionResponse"]["id"].is_string()
        });
        check(
            !has_id || !model.starts_with("gemini-2"),
            "Unknown name \"id\": Cannot find field.",
        )?;
        let parts = body.list("contents").iter().flat_map(|content| content.list("parts"));
        for file in parts.filter_map(|part| part.get("fileData")) {
            file.need("mimeType")?;
        }
        direct.path = format!("/v1/models/{model}:{method}");
        return Ok(direct);
    }
    let version = match body.need("anthropic_version")? {
        "vertex-2023-10-16" => "2023-06-01",
        "2026-10-21" => "2026-10-21",
        other => return Err(format!("anthropic_version: `{other}` is not a valid version")),
    };
    direct.headers.insert("anthropic-version", version.parse().unwrap());
    direct.body.as_object_mut().unwrap().remove("anthropic_version");
    let betas = request.header("anthropic-beta").unwrap_or_default();
    let is_refused = betas.contains("oauth-") || betas.contains("prompt-caching-scope-");
    check(!is_refused, "Unexpected value(s) for the `anthropic-beta` header.")?;
    if model == "count-tokens" {
        direct.path = "/v1/messages/count_tokens".to_owned();
    } else {
        rules::none_of(body, &["model"])?;
        check(
            method.starts_with("stream") == (body["stream"] == true),
            "`stream` must match the method",
        )?;
        direct.body["model"] = model.split('@').next().into();
    }
    Ok(direct)
}

impl Provider for Vertex {
    fn read(&self, request: &Received) -> Result<Conversation, String> {
        self.0.read(&direct(request)?)
    }

    fn reply(&self, request: &Received, turn: &Turn) -> Value {
        self.0.reply(&direct(request).unwrap(), turn)
    }

    fn stream(&self, request: &Received, turn: &Turn) -> Vec<Frame> {
        self.0.stream(&direct(request).unwrap(), turn)
    }

    /// Google's own errors are about the account, and the model's are about the request.
    fn error(&self, status: u16, message: &str) -> Value {
        if status == 400 { self.0.error(status, message) } else { Gemini.error(status, message) }
    }

    fn error_frame(&self, status: u16, message: &str) -> Frame {
        self.0.error_frame(status, message)
    }

    fn overflow(&self) -> Value {
        self.0.overflow()
    }
}
