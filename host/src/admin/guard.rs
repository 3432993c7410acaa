//! Who may use the admin listener.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use tokio::sync::watch;

use super::listener::Authorized;
use super::{Identity, failure, page};
use crate::access::{hash_token, presented_tokens};
use crate::config::Secret;
use crate::gateway::{Gateway, Token};
use crate::upstream::is_loopback;

/// Admits the token's holder, or local callers while no token is needed.
pub async fn guard(
    State((gateway, listens_on_loopback)): State<(Arc<Gateway>, bool)>,
    mut request: Request,
    next: Next,
) -> Response {
    let (path, headers) = (request.uri().path(), request.headers());
    let is_local = listens_on_loopback && is_from_own_origin(headers);
    let refusal = match gateway.admin_token.current() {
        Token::NotNeeded if is_local => None,
        Token::NotNeeded => {
            let message =
                "Without `admin.token`, only loopback hosts and this origin are answered.";
            Some(failure(StatusCode::FORBIDDEN, message).into_response())
        }
        _ if page::is_static(path) => return next.run(request).await,
        Token::Generated(_) if is_local && path == "/metrics" => return next.run(request).await,
        Token::Generated(token) => {
            challenge(headers, &token, "the token from the file `admin-token` in `server.data_dir`")
        }
        Token::Configured(token) => challenge(headers, &token, "`admin.token`"),
    };
    if let Some(refusal) = refusal {
        return refusal;
    }
    request.extensions().get::<Authorized>().inspect(|connection| connection.set());
    request.extensions_mut().insert(Identity::operator());
    next.run(request).await
}

/// Any web page can make a browser call a loopback port, so the host and the origin must be ours.
fn is_from_own_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    host.parse().is_ok_and(|host| is_loopback(&host))
        && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host))
}

/// Returns a 401 unless the request carries the token.
fn challenge(headers: &HeaderMap, token: &Secret, which: &str) -> Option<Response> {
    // The time that comparing hashes takes reveals nothing about the token.
    let expected = hash_token(token.expose().as_bytes());
    if presented_tokens(headers).any(|given| hash_token(given) == expected) {
        return None;
    }
    let message = format!("Send {which} as `Authorization: Bearer TOKEN`.");
    let scheme = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
    Some((scheme, failure(StatusCode::UNAUTHORIZED, &message)).into_response())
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
