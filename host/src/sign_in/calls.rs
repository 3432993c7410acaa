//! Calls to the issuer, and the ways in which they fail.

use std::time::Duration;

use bytes::Bytes;
use http::uri::Scheme;
use http::{HeaderValue, Request, StatusCode, header};
use hyper_util::client::legacy;
use oauth2::{HttpRequest, HttpResponse};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::upstream::{fetch, is_loopback};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, thiserror::Error)]
pub enum Trouble {
    /// The token, or the person behind it, is not accepted.
    #[error("{0}")]
    Refused(String),
    /// The issuer is down or set up wrongly, which says nothing of any person.
    #[error("{0}")]
    Unavailable(String),
    /// The issuer may have acted on a call whose reply did not arrive.
    #[error("{0}")]
    Unanswered(String),
}

/// A server's error is no verdict on a person, whatever its body says.
pub async fn send(mut request: HttpRequest) -> Result<HttpResponse, Trouble> {
    let uri = request.uri();
    let place = format!("{}{}", uri.host().unwrap_or_default(), uri.path());
    if uri.scheme() != Some(&Scheme::HTTPS) && !is_loopback(uri) {
        return Err(Trouble::Unavailable(format!("{place} is not served over HTTPS")));
    }
    // Some issuers' firewalls refuse a request that names no client.
    request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static("agentrouter"));
    let fetching = fetch(request.map(Bytes::from), None, CONNECT_TIMEOUT);
    let fetched = tokio::time::timeout(CALL_TIMEOUT, fetching).await;
    let fetched = fetched.map_err(|_| Trouble::Unanswered(format!("{place} did not answer")))?;
    let reply = fetched.map_err(|error| {
        let cause = anyhow::Chain::new(&*error).last().map(ToString::to_string);
        let why = format!("{place} could not be reached: {}", cause.unwrap_or_default());
        match error.downcast_ref().is_some_and(legacy::Error::is_connect) {
            true => Trouble::Unavailable(why),
            false => Trouble::Unanswered(why),
        }
    })?;
    let why = format!("{place} answered {}", reply.status().as_u16());
    match reply.status().as_u16() {
        502 | 504 => Err(Trouble::Unanswered(why)),
        408 | 429 | 500.. => Err(Trouble::Unavailable(why)),
        _ => Ok(reply.map(Vec::from)),
    }
}

/// Leaves out the members that we do not use, and whose wrong type would spoil the whole reply.
/// Entra ID's v1 endpoint sends `expires_in` as a string.
pub async fn send_for_tokens(request: HttpRequest) -> Result<HttpResponse, Trouble> {
    let mut reply = send(request).await?;
    let parsed = serde_json::from_slice::<Value>(reply.body());
    if let Ok(Value::Object(mut members)) = parsed {
        members.retain(|name, _| !["expires_in", "scope"].contains(&name.as_str()));
        *reply.body_mut() = Value::Object(members).to_string().into_bytes();
    }
    Ok(reply)
}

/// Fetches a JSON document.
pub async fn read<T: DeserializeOwned>(url: &str, bearer: Option<&str>) -> Result<T, Trouble> {
    let unavailable = |what: String| Trouble::Unavailable(format!("{url:.200} {what}"));
    let mut request = Request::get(url).header(header::ACCEPT, "application/json");
    if let Some(token) = bearer {
        request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
    }
    let request = request.body(Vec::new());
    let reply = send(request.map_err(|_| unavailable("cannot be called".into()))?).await?;
    if reply.status() != StatusCode::OK {
        return Err(unavailable(format!("answered {}", reply.status().as_u16())));
    }
    let body = reply.body();
    serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
        .map_err(|error| unavailable(format!("sent no JSON of the expected form: {error:.200}")))
}
