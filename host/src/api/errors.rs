//! An error in the words of the client's API.

use serde_json::{Value, json};

use super::Shape;
use crate::error::{Error, Kind};

/// The body of an error reply. Chat and Messages streams carry the same object as an event.
pub fn error_body(shape: Shape, error: &Error, request_id: &str) -> Value {
    match shape {
        Shape::OpenAi => json!({ "error": openai_error(error) }),
        Shape::Anthropic => {
            json!({ "type": "error", "error": anthropic_error(error), "request_id": request_id })
        }
    }
}

/// Agents recognise overflow by this code, and older tools by the message's first words.
pub(super) fn openai_error(error: &Error) -> Value {
    let kind = match error.status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    let (code, message) = match error.kind {
        Kind::Overflow => (
            Some("context_length_exceeded"),
            leading_with("This model's maximum context length", " is exceeded", &error.message),
        ),
        Kind::Throttled => (Some("rate_limit_exceeded"), error.message.clone()),
        _ => (error.code.as_deref(), error.message.clone()),
    };
    json!({ "message": message, "type": kind, "param": error.param, "code": code })
}

/// Claude Code recognises overflow by the message alone.
fn anthropic_error(error: &Error) -> Value {
    let kind = match error.status.as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | 529 => "overloaded_error",
        504 => "timeout_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    let message = match error.kind {
        Kind::Overflow => leading_with("prompt is too long", "", &error.message),
        _ => error.message.clone(),
    };
    json!({ "type": kind, "message": message })
}

fn leading_with(phrase: &str, continuation: &str, message: &str) -> String {
    match message.starts_with(phrase) {
        true => message.to_owned(),
        false => format!("{phrase}{continuation}: {message}"),
    }
}
