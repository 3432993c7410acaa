use crate::{Failure, FailureKind};

/// llama.cpp answers 500 to whatever throws while it reads a request. These are the request's
/// fault on any model...
const BAD_INPUT: &[&str] = &[
    "[json.exception.",
    "Failed to parse tool call arguments",
    "Failed to parse messages",
    "Failed to parse tools",
    "Failed to load image or audio file",
    "Failed to download image",
    "Failed to tokenize prompt",
    "Invalid base64 value",
    "Cannot use both json_schema and grammar",
    "Unknown reasoning format",
    "\"prompt\" is required",
];

/// ...and these only on a server that lacks a feature, or a template that refuses the turns.
const MISSING_FEATURE: &[&str] = &[
    "input is not supported",
    "requires --jinja",
    "Unsupported param",
    "Jinja Exception",
    "This server does not support",
    "does not support multimodal",
    "Only no echo is supported",
    "is too large to process",
];

/// How OpenAI's newer models refuse tools in chat.
const NEEDS_RESPONSES: &str = "Function tools with reasoning_effort are not supported";

/// As [`Failure::from_reply`], and knows the server errors that a request itself causes, and the
/// refusals that hold for only some models.
pub fn decode_error(status: u16, body: &str) -> Failure {
    let mut failure = Failure::from_reply(status, body);
    if failure.kind == FailureKind::Unavailable {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| failure.message.contains(phrase));
        if says(MISSING_FEATURE) {
            failure.kind = FailureKind::Unsupported;
        } else if says(BAD_INPUT) {
            failure.kind = FailureKind::InvalidRequest;
        }
    }
    if failure.message.contains(NEEDS_RESPONSES) {
        failure.message.push_str(" (other client APIs need `responses` in the model's `apis`)");
    }
    failure.unsupported_if_it_says(&[NEEDS_RESPONSES, "'stop' is not supported"])
}
