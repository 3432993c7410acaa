//! A single call to any URL, such as an issuer's, whose reply is small and is read whole.

use std::time::Duration;

use bytes::Bytes;
use http::uri::PathAndQuery;
use http::{Request, Response, Uri};

use super::client::Clients;
use super::connect::BoxError;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// Follows no redirect.
pub async fn fetch(
    request: Request<Bytes>,
    proxy: Option<&str>,
    connect_timeout: Duration,
) -> Result<Response<Bytes>, BoxError> {
    let (head, body) = request.into_parts();
    let mut origin = head.uri.into_parts();
    let root = PathAndQuery::from_static("/");
    let path = origin.path_and_query.replace(root.clone()).unwrap_or(root);
    if origin.scheme.is_none() {
        return Err("its URL has no scheme".into());
    }
    let client = Clients::default().get(Uri::from_parts(origin)?, proxy, connect_timeout);
    let reply = client.send(head.method, path, head.headers, body.into()).await?;
    let ((head, mut body), mut read) = (reply.into_parts(), Vec::new());
    while body.read_into(&mut read).await? {
        if read.len() > MAX_REPLY_BYTES {
            return Err("its reply is too large".into());
        }
    }
    Ok(Response::from_parts(head, read.into()))
}
