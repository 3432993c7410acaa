//! Reading the body, within its limits, and checking its JSON.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::time::timeout;

use super::authenticate::Caller;
use super::reply::Collected;
use crate::api::Api;
use crate::error::{Error, Result};
use crate::gateway::Snapshot;
use crate::request::Request;
use crate::wire::{Document, Node};

/// How long the rest of a refused request's body is read.
const LINGER: Duration = Duration::from_secs(5);
/// Checking more than this would keep the worker's other requests waiting a millisecond.
const LARGE_BODY_BYTES: usize = 1 << 20;

/// A request's body. If it is dropped unread, the rest is discarded for a while: closing a
/// socket with unread data resets it, and a client that is still sending never sees our error.
pub struct Unread {
    arriving: Option<Incoming>,
    /// All of it, when there is no connection.
    given: Bytes,
}

impl Unread {
    pub fn new(body: Incoming) -> Self {
        Self { arriving: Some(body), given: Bytes::new() }
    }

    pub fn given(body: Bytes) -> Self {
        Self { arriving: None, given: body }
    }

    async fn read(mut self, limit: usize, silence: Duration) -> Result<Bytes> {
        let Some(body) = &mut self.arriving else {
            return (self.given.len() <= limit)
                .then(|| self.given.clone())
                .ok_or_else(|| too_large(limit));
        };
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(too_large(limit));
        }
        let mut collected = Collected::new(announced);
        while !body.is_end_stream() {
            let Ok(frame) = timeout(silence, body.frame()).await else {
                self.arriving = None;
                return Err(Error::refused(
                    StatusCode::REQUEST_TIMEOUT,
                    "request_timeout",
                    "The request's body stopped arriving.",
                ));
            };
            let Some(frame) = frame.transpose().map_err(|_| malformed("was cut off"))? else {
                break;
            };
            if collected.push(frame.into_data().unwrap_or_default()) > limit {
                return Err(too_large(limit));
            }
        }
        self.arriving = None;
        Ok(collected.into())
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(mut body) = self.arriving.take().filter(|body| !body.is_end_stream()) {
            tokio::spawn(timeout(
                LINGER,
                async move { while let Some(Ok(_)) = body.frame().await {} },
            ));
        }
    }
}

pub async fn receive(
    snapshot: &Arc<Snapshot>,
    head: Parts,
    body: Unread,
    caller: &Caller,
) -> Result<Arc<Request>> {
    let (api, limit) = (Api::of(head.uri.path()), snapshot.config.server.max_body_bytes);
    let encoding = encoding(&head.headers)?;
    let body =
        body.read(limit, Duration::from_millis(snapshot.config.server.read_timeout_ms)).await?;
    let is_heavy = encoding.is_some() || body.len() > LARGE_BODY_BYTES;
    let unpack = move || {
        let body = encoding
            .map_or_else(|| Ok(body.clone()), |encoding| decompress(encoding, &body, limit))?;
        parse(api, &body).map(|json| (body, json))
    };
    let (body, json) = match is_heavy {
        true => tokio::task::spawn_blocking(unpack)
            .await
            .map_err(|_| malformed("could not be read"))??,
        false => unpack()?,
    };
    Ok(Arc::new(Request::new(head, body, json, caller.key_name(), snapshot.clone())))
}

#[derive(Clone, Copy)]
enum Encoding {
    Gzip,
    Zstd,
}

fn encoding(headers: &HeaderMap) -> Result<Option<Encoding>> {
    let Some(name) = headers.get(header::CONTENT_ENCODING) else { return Ok(None) };
    match name.as_bytes().to_ascii_lowercase().as_slice() {
        b"" | b"identity" => Ok(None),
        b"gzip" | b"x-gzip" => Ok(Some(Encoding::Gzip)),
        b"zstd" => Ok(Some(Encoding::Zstd)),
        _ => {
            let message = "This Content-Encoding is not supported. Use gzip, zstd or none.";
            Err(Error::refused(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", message))
        }
    }
}

fn decompress(encoding: Encoding, body: &[u8], limit: usize) -> Result<Bytes> {
    let (mut plain, most) = (Vec::new(), limit as u64 + 1);
    let read = match encoding {
        Encoding::Gzip => {
            flate2::read::MultiGzDecoder::new(body).take(most).read_to_end(&mut plain)
        }
        Encoding::Zstd => {
            zstd::Decoder::new(body).and_then(|decoder| decoder.take(most).read_to_end(&mut plain))
        }
    };
    match read {
        Ok(length) if length > limit => Err(too_large(limit)),
        Ok(_) => Ok(plain.into()),
        Err(error) => Err(malformed(&format!("does not match its Content-Encoding: {error}"))),
    }
}

/// A plain HTTP service may take anything.
fn parse(api: Api, body: &Bytes) -> Result<Option<Document>> {
    match Document::parse(body.clone()) {
        parsed if api == Api::Http => Ok(parsed.ok()),
        Ok(document) if document.root().is_object() => {
            check_types(&document).map(|()| Some(document))
        }
        Ok(_) => Err(malformed("is not a JSON object")),
        Err(why) => Err(malformed(&why.0)),
    }
}

/// The fields that the host acts on. Taking a mistyped one as absent would route or answer wrongly.
fn check_types(document: &Document) -> Result<()> {
    let given = |name| document.get(name).map(Node::raw).filter(|raw| *raw != "null");
    if given("model").is_some_and(|raw| !raw.starts_with('"')) {
        return Err(malformed("has a `model` that is not a string"));
    }
    if given("stream").is_some_and(|raw| !matches!(raw, "true" | "false")) {
        return Err(malformed("has a `stream` that is neither true nor false"));
    }
    Ok(())
}

fn malformed(why: &str) -> Error {
    Error::refused(StatusCode::BAD_REQUEST, "invalid_body", format!("The request's body {why}."))
}

fn too_large(limit: usize) -> Error {
    let message =
        format!("The request's body is over the limit of {limit} bytes (`server.max_body_bytes`).");
    Error::refused(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
}
