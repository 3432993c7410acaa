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
use crate::deadline::Patience;
use crate::error::{Error, Result};
use crate::gateway::Snapshot;
use crate::request::room::{FREE_BYTES, Share};
use crate::request::{OUTPUT_LIMITS, Request};
use crate::wire::{Document, Node};
use crate::workers;

/// How long the rest of a refused request's body is read.
const LINGER: Duration = Duration::from_secs(5);
/// Twice a context of a million tokens that are sent as numbers.
const MAX_JSON_VALUES: usize = 2_000_000;
/// Room is found for this much of a decompressed body at a time.
const DECOMPRESSION_STEP: u64 = 256 << 10;
/// With the output limits, the members that the host acts on.
const DECISIVE_FIELDS: [&str; 4] = ["model", "stream", "stream_options", "previous_response_id"];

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

    /// A large body gets a `share` of the room that all of them have.
    async fn read(mut self, snapshot: &Snapshot, share: &mut Option<Share>) -> Result<Bytes> {
        let server = &snapshot.config.server;
        let (limit, silence) =
            (server.max_body_bytes, Duration::from_millis(server.read_timeout_ms));
        let Some(body) = &mut self.arriving else {
            return (self.given.len() <= limit)
                .then(|| self.given.clone())
                .ok_or_else(|| too_large(limit));
        };
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(too_large(limit));
        }
        let (mut collected, mut patience) = (Collected::new(announced), Patience::default());
        while !body.is_end_stream() {
            let arriving = patience.within(silence, body.frame());
            let arrived = match share {
                Some(share) => Box::pin(share.unless_evicted(arriving)).await?,
                None => arriving.await,
            };
            let Some(frame) = arrived else {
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
            match collected.push(frame.into_data().unwrap_or_default()) {
                length if length > limit => return Err(too_large(limit)),
                length if length > FREE_BYTES => {
                    share.get_or_insert_with(|| enter_room(snapshot)).resize(length)?;
                    // A fast sender would otherwise keep the worker from its other sockets.
                    tokio::task::yield_now().await;
                }
                _ => {}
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
    let mut share = None;
    let body = body.read(snapshot, &mut share).await?;
    let share = share.or_else(|| encoding.map(|_| enter_room(snapshot)));
    share.as_ref().map(Share::arrived).transpose()?;
    let is_heavy = encoding.is_some() || body.len() > workers::LARGE_BYTES;
    let unpack = move || {
        let body = match encoding.zip(share.as_ref()) {
            Some((encoding, share)) => decompress(encoding, body, limit, share)?,
            None => body,
        };
        parse(api, body, share)
    };
    let (body, json) = match is_heavy {
        true => Box::pin(workers::elsewhere(async { unpack() })).await?,
        false => unpack()?,
    };
    let mut request = Request::new(head, body, json, caller.key_name(), snapshot.clone());
    if request.streamed() {
        request.let_go_of_buffer();
    }
    Ok(Arc::new(request))
}

fn enter_room(snapshot: &Snapshot) -> Share {
    snapshot.body_room.enter(snapshot.config.server.max_total_body_bytes)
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

fn decompress(encoding: Encoding, body: Bytes, limit: usize, share: &Share) -> Result<Bytes> {
    let broken = |error| malformed(&format!("does not match its Content-Encoding: {error}"));
    let mut decoder: Box<dyn Read> = match encoding {
        Encoding::Gzip => Box::new(flate2::read::MultiGzDecoder::new(&body[..])),
        Encoding::Zstd => Box::new(zstd::Decoder::new(&body[..]).map_err(broken)?),
    };
    let mut plain = Vec::new();
    while decoder.by_ref().take(DECOMPRESSION_STEP).read_to_end(&mut plain).map_err(broken)? > 0 {
        if plain.len() > limit {
            return Err(too_large(limit));
        }
        share.resize(body.len() + plain.len())?;
    }
    Ok(plain.into())
}

/// A plain HTTP service may take anything.
fn parse(api: Api, body: Bytes, share: Option<Share>) -> Result<(Bytes, Option<Document>)> {
    let share = share.map(Arc::new);
    let housed = |body| match &share {
        Some(share) => share.house(body),
        None => Ok(body),
    };
    let mut body = housed(body)?;
    let mut parsed = Document::parse_at_most(body.clone(), MAX_JSON_VALUES);
    if api == Api::Http {
        return Ok((body, parsed.ok()));
    }
    // Parsers differ on which of two members counts, and the upstream must read what we read.
    if let Some(plain) = parsed.as_ref().ok().and_then(Document::without_repeats) {
        body = housed(plain.into())?;
        parsed = Document::parse_at_most(body.clone(), MAX_JSON_VALUES);
    }
    let document = parsed.map_err(|why| malformed(&why.0))?;
    if !document.root().is_object() {
        return Err(malformed("is not a JSON object"));
    }
    check_spelling(&document)?;
    check_types(&document)?;
    Ok((body, Some(document)))
}

/// Servers written in Go match names in any case, and would act on a member that we passed over.
fn check_spelling(document: &Document) -> Result<()> {
    let is_plain =
        |name: &str| name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    for name in document.names().filter(|name| !is_plain(name)) {
        // Through upper case, because the long s has no other lower one.
        let folded = name.to_uppercase().to_lowercase();
        if DECISIVE_FIELDS.iter().chain(&OUTPUT_LIMITS).any(|field| *field == folded) {
            return Err(malformed(&format!("has `{name}`, which must be spelt `{folded}`")));
        }
    }
    Ok(())
}

/// The fields that the host acts on. Taking a mistyped one as absent would route or answer wrongly.
fn check_types(document: &Document) -> Result<()> {
    let given = |name: &str| document.get(name).map(Node::raw).filter(|raw| *raw != "null");
    if given("model").is_some_and(|raw| !raw.starts_with('"')) {
        return Err(malformed("has a `model` that is not a string"));
    }
    if given("stream").is_some_and(|raw| !matches!(raw, "true" | "false")) {
        return Err(malformed("has a `stream` that is neither true nor false"));
    }
    // Some servers take `"9999"` for a number, which would get past the clamp.
    let is_mistyped = |name: &&str| given(name).is_some_and(|raw| raw.parse::<f64>().is_err());
    if let Some(name) = OUTPUT_LIMITS.into_iter().find(is_mistyped) {
        return Err(malformed(&format!("has a `{name}` that is not a number")));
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
