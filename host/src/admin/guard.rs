//! Who may use the admin listener.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};

use super::{failure, page};
use crate::gateway::Gateway;
use crate::keys::{hash_token, presented_tokens};
use crate::upstream::is_loopback;

/// With a token, only its holder. Without one, only this machine; and since any web page can make
/// a browser call it, only under a loopback name and from its own origin.
pub async fn guard(
    State((gateway, listens_on_loopback)): State<(Arc<Gateway>, bool)>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let refusal = match &gateway.snapshot().config.admin.token {
        Some(_) if page::is_static(request.uri().path()) => None,
        Some(token) => {
            // Comparing hashes shows nothing of the token in the time that it takes.
            let expected = hash_token(token.expose().as_bytes());
            let has_token = presented_tokens(headers).any(|given| hash_token(given) == expected);
            (!has_token).then_some((
                StatusCode::UNAUTHORIZED,
                "Send `admin.token` as `Authorization: Bearer TOKEN`.",
            ))
        }
        None => {
            let host = text(header::HOST).unwrap_or_default();
            let is_local = listens_on_loopback && host.parse().is_ok_and(|host| is_loopback(&host));
            let is_own_origin = text(header::ORIGIN)
                .is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
            (!is_local || !is_own_origin).then_some((
                StatusCode::FORBIDDEN,
                "Without `admin.token`, only loopback hosts and this origin are answered.",
            ))
        }
    };
    match refusal {
        Some((status @ StatusCode::UNAUTHORIZED, message)) => {
            let challenge = [(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))];
            (challenge, failure(status, message)).into_response()
        }
        Some((status, message)) => failure(status, message).into_response(),
        None => next.run(request).await,
    }
}
