//! What is answered or refused from the request's head alone.

use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use serde_json::json;

use super::respond::{self, Response};
use crate::access::Caller;
use crate::core::error::{Error, Result};
use crate::dispatch::Exchange;
use crate::gateway::Gateway;

/// Answers or refuses what needs no key.
pub fn screen(gateway: &Gateway, exchange: &Exchange, head: &Parts) -> Result<Option<Response>> {
    let limit = exchange.snapshot.config.server.max_header_bytes;
    if head_bytes(head) > limit {
        let message = format!(
            "The request's headers are over the limit of {limit} bytes (`server.max_header_bytes`)."
        );
        let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
        return Err(Error::refused(status, "headers_too_large", message));
    }
    if head.headers.contains_key(header::ORIGIN) {
        if exchange.allowed_origin.is_none() {
            let message =
                "Requests from this web origin are not allowed. List it in `server.cors_origins`.";
            return Err(Error::refused(StatusCode::FORBIDDEN, "origin_not_allowed", message));
        }
        if head.method == Method::OPTIONS {
            return Ok(Some(preflight(head)));
        }
    }
    let upgrade = head.headers.get(header::UPGRADE);
    if upgrade.is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        let message = "WebSockets are not served. Send the request as a plain POST.";
        return Err(Error::refused(
            StatusCode::UPGRADE_REQUIRED,
            "websocket_not_supported",
            message,
        ));
    }
    if !exchange.api.is_http() && head.method != Method::POST {
        return Err(only_post());
    }
    let unready = |code, message| Error::refused(StatusCode::SERVICE_UNAVAILABLE, code, message);
    match head.uri.path() {
        "/readyz" if gateway.refuses_budgets() => Err(unready(
            "spending_unknown",
            "Earlier spending cannot be read from the ledger or from Redis, so keys with a budget \
             are refused.",
        )),
        "/readyz" if gateway.knows_no_keys() => {
            Err(unready("keys_unknown", "The stored keys cannot be read, so nobody is served."))
        }
        "/readyz" if !gateway.is_ready() => Err(unready("not_ready", "The gateway is not ready.")),
        "/healthz" | "/readyz" => Ok(Some(respond::json(&json!({ "status": "ok" })))),
        _ => Ok(None),
    }
}

fn head_bytes(head: &Parts) -> usize {
    let lines = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    target + lines.sum::<usize>() + head.headers.len() * ": \r\n".len()
}

pub fn only_post() -> Error {
    let message = "This path takes only POST.";
    Error::refused(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
}

fn preflight(head: &Parts) -> Response {
    let mut response = respond::empty(StatusCode::NO_CONTENT);
    let echoed = [
        (header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_ALLOW_METHODS),
        (header::ACCESS_CONTROL_REQUEST_HEADERS, header::ACCESS_CONTROL_ALLOW_HEADERS),
    ];
    let headers = response.headers_mut();
    for (asked, allowed) in echoed {
        headers.extend(head.headers.get(asked).map(|value| (allowed, value.clone())));
    }
    headers.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from(600));
    response
}

/// A dialect's list of the targets that the caller may use, or its entry for one of them.
pub fn models(exchange: &Exchange, head: &Parts, caller: &Caller) -> Result<Option<Response>> {
    super::models::list(exchange, head, None, caller)
}
