//! `GET /v1/usage`: what the caller's key and its team have spent.

use std::time::{Duration, Instant};

use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::json;

use super::respond::{self, Response};
use crate::access::Key;
use crate::core::error::{Error, Result};
use crate::dispatch::Snapshot;

/// A gateway with no budget reads its ledger only once it has begun to serve.
const FIRST_READ_WAIT: Duration = Duration::from_secs(1);

pub fn is_asked(head: &Parts) -> bool {
    head.method == Method::GET && head.uri.path() == "/v1/usage"
}

pub async fn report(snapshot: &Snapshot, key: &Key) -> Result<Response> {
    let (limits, began) = (&snapshot.limits, Instant::now());
    while !limits.knows_spending() {
        if began.elapsed() > FIRST_READ_WAIT || snapshot.ledger.fault().is_some() {
            let message = "The gateway cannot read what this key has spent.";
            let status = StatusCode::SERVICE_UNAVAILABLE;
            return Err(Error::refused(status, "spending_unknown", message));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let mut report = json!(key.spent(limits));
    report["key"] = json!(&*key.name);
    report["expires"] = json!(key.expires.map(|end| end.to_string()));
    report["team"] = json!(key.team.as_ref().map(|team| {
        let mut report = json!(team.spent(limits));
        report["name"] = json!(&*team.name);
        report
    }));
    let mut response = respond::json(&report);
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
