//! Amazon Bedrock: what its operations share, and Claude by `invoke`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::anthropic::Anthropic;
use super::rules::{self, check};
use super::{Frame, Provider, bearer, converse, sigv4};
use crate::json::Lookup;
use crate::mock::event_stream;
use crate::{Conversation, Received, Turn, UPSTREAM_KEY};

const OPERATIONS: [&str; 5] =
    ["invoke", "invoke-with-response-stream", "count-tokens", "converse", "converse-stream"];
const REFUSED_BETAS: [&str; 4] =
    ["claude-code-", "oauth-", "prompt-caching-scope-", "redact-thinking-"];

pub(super) struct Bedrock;

/// The model and the operation that a path names.
pub(super) fn operation(path: &str) -> Option<(String, &str)> {
    let (model, operation) = path.strip_prefix("/model/")?.split_once('/')?;
    let model = percent_decode_str(model).decode_utf8().ok()?;
    OPERATIONS.contains(&operation).then(|| (model.into_owned(), operation))
}

impl Provider for Bedrock {
    fn credential<'a>(&self, request: &'a Received) -> Option<&'a str> {
        bearer(request).or_else(|| sigv4::is_signed(request)?.then_some(UPSTREAM_KEY))
    }

    fn read(&self, request: &Received) -> Result<Conversation, String> {
        let (model, operation) = operation(&request.path).unwrap();
        let streams = operation.ends_with("-stream");
        let conversation = match operation {
            "converse" | "converse-stream" => converse::read(&model, &request.body)?,
            "count-tokens" => {
                rules::only(&request.body, &["input"])?;
                check(
                    model.starts_with("anthropic."),
                    "The provided model doesn't support counting tokens.",
                )?;
                let encoded = request.body["input"]["invokeModel"].need("body")?;
                let body =
                    STANDARD.decode(encoded).ok().and_then(|it| serde_json::from_slice(&it).ok());
                read_claude(request, &model, body.ok_or("`body` is not JSON in base64")?)?
            }
            _ => read_claude(request, &model, request.body.clone())?,
        };
        Ok(Conversation { model, ..conversation.streamed(streams) })
    }

    fn reply(&self, request: &Received, turn: &Turn) -> Value {
        match operation(&request.path).unwrap().1 {
            "converse" => converse::reply(&request.body, turn),
            "count-tokens" => json!({ "inputTokens": turn.answer.usage.input }),
            _ => Anthropic.reply(request, turn),
        }
    }

    fn stream(&self, request: &Received, turn: &Turn) -> Vec<Frame> {
        if request.path.ends_with("/converse-stream") {
            return converse::stream(&request.body, turn);
        }
        let wrap = |frame: Frame| {
            let data = frame.text.split_once("\ndata: ").unwrap().1.trim_end();
            Frame {
                is_output: frame.is_output,
                ..event("chunk", json!({ "bytes": STANDARD.encode(data) }))
            }
        };
        Anthropic.stream(request, turn).into_iter().map(wrap).collect()
    }

    fn stream_type(&self) -> &'static str {
        event_stream::CONTENT_TYPE
    }

    fn error(&self, _: u16, message: &str) -> Value {
        json!({ "message": message })
    }

    fn error_frame(&self, status: u16, message: &str) -> Frame {
        let name = match status {
            400 => "validationException",
            424 => "modelStreamErrorException",
            429 => "throttlingException",
            503 => "serviceUnavailableException",
            _ => "internalServerException",
        };
        event(name, self.error(status, message))
    }

    fn overflow(&self) -> Value {
        self.error(400, "Input is too long for requested model.")
    }
}

/// Bedrock pads each event with a member that means nothing.
pub(super) fn event(name: &str, data: Value) -> Frame {
    Frame::new(format!("event: {name}\ndata: {}\n\n", data.merged(json!({ "p": "abcd" }))))
}

fn read_claude(request: &Received, model: &str, body: Value) -> Result<Conversation, String> {
    rules::none_of(&body, &["model", "stream"])?;
    let is_old = ["-4-5", "-4-6"].iter().any(|version| model.contains(version));
    let version = match body.need("anthropic_version")? {
        "bedrock-2023-05-31" => "2023-06-01",
        "2026-10-21" if !is_old => "2026-10-21",
        other => return Err(format!("Invalid API version: {other}")),
    };
    let betas: Vec<_> = body.list("anthropic_beta").iter().filter_map(Value::as_str).collect();
    let is_refused = |beta: &&str| REFUSED_BETAS.iter().any(|start| beta.starts_with(start));
    check(!betas.iter().any(is_refused), "invalid beta flag")?;
    let mut direct = request.clone();
    direct.headers.insert("anthropic-version", version.parse().unwrap());
    direct.headers.insert("anthropic-beta", betas.join(",").parse().unwrap());
    direct.body = body.merged(json!({ "model": model.rsplit('.').next() }));
    direct.body.as_object_mut().unwrap().retain(|name, _| !name.starts_with("anthropic_"));
    Anthropic.read(&direct)
}
