//! `GET /api/requests` and `GET /api/requests/ID`. A person gets only the requests of their own keys.

mod filter;
mod shown;

use std::sync::Arc;

use axum::extract::{Path, Query as Given, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::{HeaderValue, StatusCode};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};

use self::filter::Filter;
use super::{Admin, Failure, Identity, Outcome, Parameters, broken, failure, invalid};
use crate::core::request::Request;
use crate::core::workers::offload_if_large;
use crate::store::request_log::{Query, Record, RequestLog};

/// Marks a list that has only what was in memory, because the database could not be read.
const INCOMPLETE: &str = "x-agentrouter-incomplete";

pub async fn list(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    filter: Parameters<Filter>,
) -> Result<Response, Failure> {
    let Given(mut filter) = filter.map_err(invalid)?;
    let before = filter.before.take().filter(|id| !id.is_empty());
    let mut query = filter.into_query().map_err(invalid)?;
    if let Some(own) = identity.owner() {
        if query.owner.as_deref().is_some_and(|owner| owner != &**own) {
            return Ok(Json(json!([])).into_response());
        }
        query.owner = Some(own.to_string());
    }
    if let Some(id) = before {
        let record = record_of(&admin, &identity, id).await?;
        let (head, _) = (record.as_ref().and_then(Record::read))
            .ok_or_else(|| invalid("`before` must be the id of a request in the log."))?;
        query.before = Some((head.ended, head.id.to_owned()));
    }
    on_log(&admin, move |log, is_abandoned| {
        let (records, outcome) = log.search(query, is_abandoned);
        // Each record becomes text at once, since a tree of values takes ten times the memory.
        let shown = records.iter().filter_map(|it| to_raw_value(&shown::describe(it)?).ok());
        let mut response = Json(Vec::from_iter(shown)).into_response();
        if outcome.is_err() {
            response.headers_mut().insert(INCOMPLETE, HeaderValue::from_static("true"));
        }
        response
    })
    .await
}

pub async fn one(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
) -> Outcome {
    let record = record_of(&admin, &identity, id.clone()).await?;
    let mut shown = (record.as_ref().and_then(shown::describe))
        .ok_or_else(|| failure(StatusCode::NOT_FOUND, "The log has no request with this id."))?;
    shown["capture"] = match shown["captured"] == true {
        true => capture_of(&admin, id).await?,
        false => Value::Null,
    };
    Ok(Json(shown))
}

/// What `/api/status` says of the log.
pub fn status(admin: &Admin) -> Value {
    let (services, config) = (&admin.gateway.services, admin.gateway.snapshot().config.request_log);
    let (health, scrubber) = (services.request_log.health(), services.telemetry.secrets.scrubber());
    json!({
        "days": config.days,
        "ok": health.fault.is_none(),
        "error": health.fault.as_deref().map(|text| scrubber.scrub(text)),
        "lost_records": health.lost_records,
        "lost_captures": health.lost_captures,
    })
}

async fn record_of(
    admin: &Admin,
    identity: &Identity,
    id: String,
) -> Result<Option<Record>, Failure> {
    let owner = identity.owner().map(|owner| owner.to_string());
    let query = Query { limit: 1, id: Some(id), owner, ..Query::default() };
    let (mut records, outcome) =
        on_log(admin, move |log, is_abandoned| log.search(query, is_abandoned)).await?;
    if records.is_empty() {
        outcome.map_err(unreadable)?;
    }
    Ok(records.pop())
}

async fn capture_of(admin: &Admin, id: String) -> Result<Value, Failure> {
    let stored = on_log(admin, move |log, _| log.capture_of(&id)).await?.map_err(unreadable)?;
    let Some((about, body)) = stored else { return Ok(Value::Null) };
    let mut capture: Value = serde_json::from_str(&about).map_err(broken)?;
    if body.is_none() {
        capture["body_omitted"] = "erased".into();
    }
    let body = body.filter(|_| capture["body_omitted"].is_null());
    capture["pivot"] = match &body {
        Some(body) => pivot_of(admin, capture["path"].as_str(), body).await.into(),
        None => Value::Null,
    };
    capture["body"] = body.into();
    Ok(capture)
}

/// A body in the one form that every client API is translated to. None if its dialect refuses it.
async fn pivot_of(admin: &Admin, path: Option<&str>, body: &str) -> Option<Value> {
    let (head, ()) = http::Request::post(path?).body(()).ok()?.into_parts();
    let (snapshot, body) = (admin.gateway.snapshot(), body.to_owned());
    offload_if_large(body.len(), async move {
        let request = Request::composed(head, body, None, snapshot).ok()?;
        serde_json::from_str(request.pivot().await.ok()?.whole().root().raw()).ok()
    })
    .await
}

/// Runs a read on the blocking pool, where it can tell when its caller has left. Only a few run at
/// once, so that searches cannot take the cores from the clients.
async fn on_log<T: Send + 'static>(
    admin: &Admin,
    read: impl FnOnce(&RequestLog, &dyn Fn() -> bool) -> T + Send + 'static,
) -> Result<T, Failure> {
    static READERS: Semaphore = Semaphore::const_new(4);
    let permit = READERS.acquire().await;
    let log = Arc::clone(&admin.gateway.services.request_log);
    let (sender, receiver) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let output = read(&log, &|| sender.is_closed());
        drop((sender.send(output), permit));
    });
    receiver.await.map_err(broken)
}

/// The reason may name the database's address, so only `/api/status` and the log have it.
fn unreadable(_: anyhow::Error) -> Failure {
    failure(StatusCode::SERVICE_UNAVAILABLE, "The request log cannot be read. Try again shortly.")
}
