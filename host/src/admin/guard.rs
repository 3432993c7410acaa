//! Who may use the admin listener.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use serde_json::json;
use tokio::sync::watch;

use super::cookies::{SESSION, Visit};
use super::listener::Authorized;
use super::{Failure, Identity, failure, page, roles};
use crate::access::{hash_token, presented_tokens};
use crate::config::Secret;
use crate::gateway::{Gateway, Token};
use crate::sign_in::Trouble;
use crate::upstream::is_loopback;

/// Admits the token's holder, people whom the issuer knows, or local callers while no token is needed.
pub async fn guard(
    State((gateway, listens_on_loopback)): State<(Arc<Gateway>, bool)>,
    request: Request,
    next: Next,
) -> Response {
    let (path, headers) = (request.uri().path(), request.headers());
    let is_local = listens_on_loopback && is_from_own_origin(headers);
    // People reach the console through a proxy, which makes them look local, and the metrics show
    // what every key has spent.
    let is_local_scrape =
        is_local && path == "/metrics" && gateway.services.sign_in.issuer().is_none();
    let missing = match gateway.admin_token.current() {
        Token::NotNeeded if is_local => None,
        Token::NotNeeded => {
            let message =
                "Without `admin.token`, only loopback hosts and this origin are answered.";
            return failure(StatusCode::FORBIDDEN, message).into_response();
        }
        _ if page::is_static(path) || path.starts_with("/auth/") => return next.run(request).await,
        Token::Generated(_) if is_local_scrape => return next.run(request).await,
        Token::Generated(token) => (!carries(headers, &token))
            .then_some("the token from the file `admin-token` in `server.data_dir`"),
        Token::Configured(token) => (!carries(headers, &token)).then_some("`admin.token`"),
    };
    let (mut head, body) = request.into_parts();
    let identity = match missing {
        None => Ok(Identity::operator()),
        Some(token) => identify(&gateway, &mut head, token).await,
    };
    let identity = match identity {
        Ok(identity) => identity,
        Err(refusal) if refusal.0 == StatusCode::UNAUTHORIZED => {
            return ([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response();
        }
        Err(refusal) => return refusal.into_response(),
    };
    head.extensions.get::<Authorized>().inspect(|connection| connection.set());
    head.extensions.insert(identity);
    next.run(Request::from_parts(head, body)).await
}

/// Finds a person by their JWT or their session, and adds their record to the request.
async fn identify(gateway: &Gateway, head: &mut Parts, token: &str) -> Result<Identity, Failure> {
    let advice = format!("Send {token} as `Authorization: Bearer TOKEN`.");
    let sign_in = &gateway.services.sign_in;
    let issuer = sign_in.issuer().ok_or_else(|| failure(StatusCode::UNAUTHORIZED, &advice))?;
    let (bearer, visit) =
        (sign_in.bearer(&issuer, &head.headers).await, Visit::new(&issuer.config, &head.headers));
    let found = match (bearer, visit.cookie(&SESSION)) {
        (Some(bearer), _) => bearer.map(Some),
        (None, Some(_)) if visit.is_cross_origin() => return Err(cross_origin()),
        (None, Some(session)) => sign_in.session(&issuer, session).await,
        (None, None) => Ok(None),
    };
    let unknown = |message: String| {
        // A sign-in must begin at the address that it ends at, or its cookie is not sent.
        let console = issuer.config.console_url.as_ref().map_or(".", |_| &visit.console_url);
        let error = json!({ "message": message, "sign_in": format!("{console}/auth/login") });
        (StatusCode::UNAUTHORIZED, Json(json!({ "error": error })))
    };
    let record = match found {
        Ok(Some(record)) => record,
        Ok(None) => return Err(unknown(format!("You are not signed in. {advice}"))),
        Err(refusal @ Trouble::Refused(_)) => return Err(unknown(refusal.of_jwt().1)),
        Err(trouble) => return Err(troubled(trouble)),
    };
    let identity = roles::identity(&issuer, &gateway.snapshot().keys, &record.person, head)?;
    head.extensions.insert(record);
    Ok(identity)
}

pub fn cross_origin() -> Failure {
    let message =
        "A session counts only on the console's own pages. Behind a proxy, set `oidc.console_url`.";
    failure(StatusCode::FORBIDDEN, message)
}

/// The cause may name hosts, and the caller may be a stranger.
pub fn troubled(trouble: Trouble) -> Failure {
    tracing::debug!(%trouble, "a person cannot be identified");
    let message = "Sign-ins cannot be checked at the moment. The gateway's log has the cause.";
    failure(StatusCode::SERVICE_UNAVAILABLE, message)
}

/// Any web page can make a browser call a loopback port, so the host and the origin must be ours.
fn is_from_own_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    host.parse().is_ok_and(|host| is_loopback(&host))
        && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

fn carries(headers: &HeaderMap, token: &Secret) -> bool {
    // The time that comparing hashes takes reveals nothing about the token.
    let expected = hash_token(token.expose().as_bytes());
    presented_tokens(headers).any(|given| hash_token(given) == expected)
}

/// The console's URL. The token goes in the fragment, which a browser never sends.
pub fn console_link(address: SocketAddr, token: Option<&str>) -> String {
    let encoded = |token: &str| form_urlencoded::byte_serialize(token.as_bytes()).collect();
    let fragment = token.map(encoded).map(|token: String| format!("#token={token}"));
    format!("http://{address}/{}", fragment.unwrap_or_default())
}

/// Prints the link that signs in whenever the gateway begins to use a token of its own.
pub async fn announce_token(mut tokens: watch::Receiver<Token>, address: SocketAddr) {
    tokens.mark_changed();
    while tokens.changed().await.is_ok() {
        let Token::Generated(token) = tokens.borrow_and_update().clone() else { continue };
        let link = console_link(address, Some(token.expose()));
        // Standard output may be closed, or a pipe that nobody reads.
        tokio::task::spawn_blocking(move || writeln!(std::io::stdout(), "console: {link}"));
    }
}
