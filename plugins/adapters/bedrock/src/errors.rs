//! Reads Bedrock's errors.

use agentrouter_sdk::{Failure, FailureKind};
use serde_json::Value;

/// An exception inside a stream stands for the status that it would have had before the stream.
const STATUSES: [(&str, u16); 7] = [
    ("validationException", 400),
    ("accessDeniedException", 403),
    ("modelTimeoutException", 408),
    ("modelStreamErrorException", 424),
    ("throttlingException", 429),
    ("internalServerException", 500),
    ("serviceUnavailableException", 503),
];

/// Bedrock reports these as faults of the request, but the same model elsewhere may take it.
const LACKS: [&str; 7] = [
    "doesn't support",
    "invalid beta flag",
    "URL sources are not supported",
    "Extra inputs are not permitted",
    "tokens you requested exceeds the model limit",
    "too many images",
    "can't include more than",
];

pub fn read(status: u16, body: &str) -> Failure {
    let error: Value = serde_json::from_str(body).unwrap_or_default();
    let kind = error["error"]["type"].as_str().filter(|_| status == 200).unwrap_or_default();
    let named = STATUSES.iter().find(|(name, _)| name.eq_ignore_ascii_case(kind));
    let failure = Failure::from_reply(named.map_or(status, |(_, status)| *status), body);
    let is_lack = || LACKS.iter().any(|phrase| failure.message.contains(phrase));
    match failure.kind {
        FailureKind::InvalidRequest if is_lack() => {
            Failure { kind: FailureKind::Unsupported, ..failure }
        }
        _ => failure,
    }
}
