//! Making failures, and reading the error bodies that most providers send.

use serde_json::Value;

use crate::{Failure, FailureKind};

/// How providers and local servers say, in a code or a message, that the input does not fit.
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "prompt is too long",
    "input is too long",
    "exceeds the context",
    "exceed context limit",
    "exceeds the available context",
    "longer than the maximum model length",
    "exceeds the maximum number of tokens",
    "range of input length",
];

/// Codes of an account that cannot pay: no wait helps, and the client is not at fault.
const BILLING: &[&str] = &["insufficient_quota", "billing_error", "arrearage"];

/// An error body that is not JSON may be a whole HTML page.
const MAX_PLAIN_MESSAGE_CHARS: usize = 500;

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), code: None, param: None, retry_after_ms: None }
    }

    /// The client's request is wrong for any model.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(FailureKind::InvalidRequest, message)
    }

    /// This target has no way to carry `what`, such as "images"; another one may.
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(FailureKind::Unsupported, format!("the model cannot take {what}"))
    }

    /// The upstream failed, or sent something that its API does not allow.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }

    /// Lets the next candidate try a request that was refused with one of these `phrases`, which
    /// speak of what this model lacks.
    pub fn unsupported_if_it_says(mut self, phrases: &[&str]) -> Self {
        if self.kind == FailureKind::InvalidRequest
            && phrases.iter().any(|phrase| self.message.contains(phrase))
        {
            self.kind = FailureKind::Unsupported;
        }
        self
    }

    /// The model ended its reply with a `reason` that makes the reply worthless.
    pub fn gave_up(reason: &str) -> Self {
        let failure = Self::unavailable(format!("the model gave up: {reason}"));
        Self { code: Some(reason.to_owned()), ..failure }
    }

    /// Reads `{"error": {"message", "type", "code", "param"}}`, the same fields at the top level,
    /// `{"error": "text"}` or plain text. Status 200 stands for an error inside a stream.
    pub fn from_reply(status: u16, body: &str) -> Self {
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        let error = [&parsed["error"], &parsed["response"]["error"]]
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(&parsed);
        let text =
            |key: &str| error[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let message = text("message")
            .or_else(|| text("detail"))
            .or_else(|| error.as_str().map(str::to_owned))
            .unwrap_or_else(|| match body.trim() {
                "" => format!("status {status} with an empty body"),
                plain => plain.chars().take(MAX_PLAIN_MESSAGE_CHARS).collect(),
            });
        let labels = [text("code"), text("type"), text("status")].into_iter().flatten();
        let labels = labels.collect::<Vec<_>>().join(" ").to_lowercase();
        let status = match status {
            200 => error["code"]
                .as_u64()
                .and_then(|code| u16::try_from(code).ok().filter(|code| (400..600).contains(code)))
                .unwrap_or_else(|| status_of_labels(&labels)),
            status => status,
        };
        let kind = kind_of(status, &labels, &message.to_lowercase());
        Self { code: text("code"), param: text("param"), ..Self::new(kind, message) }
    }
}

/// An error inside a stream has no status of its own.
fn status_of_labels(labels: &str) -> u16 {
    let has = |words: &[&str]| words.iter().any(|word| labels.contains(word));
    if has(&["rate_limit", "throttling", "too_many_requests"]) {
        429
    } else if has(&["authentication", "permission", "invalid_api_key"]) {
        401
    } else if has(&["invalid", "badrequest", "content_filter", "policy", "image", "too_large"]) {
        400
    } else {
        500
    }
}

fn kind_of(status: u16, labels: &str, message: &str) -> FailureKind {
    let overflows = |phrase: &&str| labels.contains(phrase) || message.contains(phrase);
    match status {
        _ if BILLING.iter().any(|code| labels.contains(code)) => FailureKind::Denied,
        401..=403 => FailureKind::Denied,
        429 => FailureKind::RateLimited,
        _ if OVERFLOW.iter().any(overflows) => FailureKind::ContextOverflow,
        400..=499 if status != 408 => FailureKind::InvalidRequest,
        _ => FailureKind::Unavailable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use FailureKind::*;

    #[test]
    fn errors_are_classified_by_status_code_and_wording() {
        for (status, body, kind, message) in [
            (
                400,
                r#"{"error":{"message":"bad","type":"invalid_request_error"}}"#,
                InvalidRequest,
                "bad",
            ),
            (
                400,
                r#"{"error":{"message":"Prompt is too long"}}"#,
                ContextOverflow,
                "Prompt is too long",
            ),
            (429, r#"{"error":{"message":"pay","code":"insufficient_quota"}}"#, Denied, "pay"),
            (429, r#"{"code":"Throttling","message":"slow"}"#, RateLimited, "slow"),
            (200, r#"{"error":{"message":"slow","type":"rate_limit_error"}}"#, RateLimited, "slow"),
            (200, r#"{"error":{"message":"no","code":400}}"#, InvalidRequest, "no"),
            (
                200,
                r#"{"response":{"error":{"code":"server_error","message":"oops"}}}"#,
                Unavailable,
                "oops",
            ),
            (200, r#"{"error":{"message":"no","code":"bio_policy"}}"#, InvalidRequest, "no"),
            (200, r#"{"error":{"message":"no","code":"image_too_small"}}"#, InvalidRequest, "no"),
            (200, r#"{"error":{"message":"no","type":"too_many_requests"}}"#, RateLimited, "no"),
            (404, r#"{"error":"no such model"}"#, InvalidRequest, "no such model"),
            (408, "timed out\n", Unavailable, "timed out"),
            (502, "", Unavailable, "status 502 with an empty body"),
        ] {
            let failure = Failure::from_reply(status, body);
            assert_eq!((failure.kind, failure.message.as_str()), (kind, message), "{body}");
        }
    }
}
