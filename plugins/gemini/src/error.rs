//! Google's errors say more in `details` than in their status.

use agentrouter_sdk::{Failure, FailureKind};
use serde_json::Value;

/// How a model refuses what others take, such as a prefilled answer or tools.
const MODEL_LACKS: [&str; 3] =
    ["ending with a model turn", "not supported for this model", "is not enabled for"];

pub fn decode(status: u16, body: &str) -> Failure {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    // The streaming method may wrap its error in an array.
    if let Some(first) = parsed.get(0) {
        return decode(status, &first.to_string());
    }
    let mut failure = Failure::from_reply(status, body);
    let error = &parsed["error"];
    let details = |key: &'static str| {
        let details = error["details"].as_array().into_iter().flatten();
        details.filter_map(move |detail| detail[key].as_str())
    };
    // A bad key, an unserved region and an account without billing all come as 400.
    if details("reason").any(|reason| reason.starts_with("API_KEY"))
        || failure.message.starts_with("API key")
        || error["status"] == "FAILED_PRECONDITION"
    {
        failure.kind = FailureKind::Denied;
    }
    failure.code = failure.code.or(error["status"].as_str().map(str::to_owned));
    let seconds = details("retryDelay").find_map(|delay| delay.strip_suffix('s')?.parse().ok());
    failure.retry_after_ms = seconds.map(|seconds: f64| (seconds * 1000.0).ceil() as u32);
    failure.unsupported_if_it_says(&MODEL_LACKS)
}
