//! `/auth`: signing in and out in a browser.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};

use super::cookies::{ATTEMPT, SESSION, Visit};
use super::{Admin, Failure, Parameters, failure, guard, invalid};
use crate::sign_in::{Attempt, Issuer, Trouble};

/// How long someone may take at the issuer's pages.
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(30 * 60);
const MAX_VIEW_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Start {
    view: Option<String>,
}

/// What the browser keeps while it is at the issuer.
#[derive(Deserialize, Serialize)]
struct Pending {
    attempt: Attempt,
    /// The fragment to come back to. Being only that, it cannot lead away from the console.
    view: String,
}

#[derive(Deserialize)]
struct Callback {
    state: Option<String>,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

pub fn routes() -> Router<Admin> {
    Router::new()
        .route("/auth/login", get(begin))
        .route("/auth/callback", get(finish))
        .route("/auth/logout", post(sign_out))
}

pub fn issuer(admin: &Admin) -> Result<Arc<Issuer>, Failure> {
    let missing = || failure(StatusCode::NOT_FOUND, "The config has no `[oidc]`.");
    admin.gateway.services.sign_in.issuer().ok_or_else(missing)
}

fn to_console(fragment: &str) -> Response {
    Redirect::to(&format!("../#{fragment}")).into_response()
}

/// The page has the words for each `kind`, so a link cannot make it show a stranger's text.
fn failed(kind: &str, cause: &str) -> Response {
    tracing::warn!(cause = format!("{cause:.500}"), "a sign-in has failed");
    to_console(&format!("sign-in-failed={kind}"))
}

fn troubled(trouble: &Trouble) -> Response {
    let is_refusal = matches!(trouble, Trouble::Refused(_));
    failed(if is_refusal { "refused" } else { "unavailable" }, &trouble.to_string())
}

fn is_fragment(view: &str) -> bool {
    view.len() <= MAX_VIEW_BYTES && view.bytes().all(|byte| byte.is_ascii_graphic())
}

async fn begin(
    State(admin): State<Admin>,
    headers: HeaderMap,
    query: Parameters<Start>,
) -> Result<Response, Failure> {
    let (issuer, Query(Start { view })) = (issuer(&admin)?, query.map_err(invalid)?);
    let visit = Visit::new(&issuer.config, &headers);
    let attempt = Attempt::new(format!("{}/auth/callback", visit.console_url));
    let attempt = attempt.ok_or_else(|| invalid("The request's `Host` is not valid."))?;
    let url = match issuer.authorization_url(&attempt).await {
        Ok(url) => url,
        Err(trouble) => return Ok(troubled(&trouble)),
    };
    let pending = Pending { attempt, view: view.filter(|it| is_fragment(it)).unwrap_or_default() };
    let value = URL_SAFE_NO_PAD.encode(serde_json::json!(pending).to_string());
    let cookie = visit.set(&ATTEMPT, &value, ATTEMPT_LIFETIME);
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&url)).into_response())
}

async fn finish(
    State(admin): State<Admin>,
    headers: HeaderMap,
    query: Parameters<Callback>,
) -> Result<Response, Failure> {
    let (issuer, Query(callback)) = (issuer(&admin)?, query.map_err(invalid)?);
    let visit = Visit::new(&issuer.config, &headers);
    let pending = visit.cookie(&ATTEMPT).and_then(|value| URL_SAFE_NO_PAD.decode(value).ok());
    let pending = pending.and_then(|json| serde_json::from_slice::<Pending>(&json).ok());
    let is_awaited =
        |it: &Pending| callback.state == Some(it.attempt.state()) && is_fragment(&it.view);
    let Some(Pending { attempt, view }) = pending.filter(is_awaited) else {
        return Ok(failed("stale", "the browser began no such sign-in at this address"));
    };
    let Some(code) = callback.code else {
        let error = callback.error.unwrap_or_default();
        let cause = format!("{error}: {}", callback.error_description.unwrap_or_default());
        return Ok(failed(
            if error == "access_denied" { "refused" } else { "unavailable" },
            &cause,
        ));
    };
    let sign_in = &admin.gateway.services.sign_in;
    let session = match sign_in.finish(&issuer, &attempt, &code, callback.iss.as_deref()).await {
        Ok(session) => session,
        Err(trouble) => return Ok(troubled(&trouble)),
    };
    let (mut response, lifetime) = (to_console(&view), issuer.config.session_ms);
    let cookies = [
        visit.set(&SESSION, &session, Duration::from_millis(lifetime)),
        visit.set(&ATTEMPT, "", Duration::ZERO),
    ];
    response.headers_mut().extend(cookies.map(|cookie| (header::SET_COOKIE, cookie)));
    Ok(response)
}

/// The session at the issuer goes on, since ending it could end the refresh token too.
async fn sign_out(State(admin): State<Admin>, headers: HeaderMap) -> Result<Response, Failure> {
    let issuer = issuer(&admin)?;
    let visit = Visit::new(&issuer.config, &headers);
    if visit.is_cross_origin() {
        return Err(guard::cross_origin());
    }
    if let Some(session) = visit.cookie(&SESSION) {
        let signed_out = admin.gateway.services.sign_in.sign_out(&issuer, session).await;
        signed_out.map_err(guard::troubled)?;
    }
    let cookie = visit.set(&SESSION, "", Duration::ZERO);
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]).into_response())
}
