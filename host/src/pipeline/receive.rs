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

use super::body::Resources;
use super::models::with_usual_name;
use crate::access::Caller;
use crate::config::Server;
use crate::core::api::Api;
use crate::core::error::{Error, Result};
use crate::core::memory::{MemoryReservation, RequestPermit, SMALL_BYTES};
use crate::core::request::Request;
use crate::core::workers;
use crate::dispatch::{Collected, Snapshot};
use crate::wire::{Document, Malformed};

/// How long the rest of a refused request's body is read.
pub const LINGER: Duration = Duration::from_secs(5);
/// This is twice what a prompt of a million tokens needs when it is sent as numbers.
const MAX_JSON_VALUES: usize = 2_000_000;
/// The size of a value's entry in a document's index.
const INDEX_BYTES_PER_VALUE: usize = 40;
/// Conversations and tool schemas spend more bytes than this on their average value.
const ORDINARY_BYTES_PER_VALUE: usize = 16;
/// Memory is reserved for this much of a decompressed body at a time.
const DECOMPRESSION_STEP: u64 = 256 << 10;

/// A request's body. If it is dropped unread, the rest is discarded for a while: closing a
/// socket with unread data resets it, and a client that is still sending never sees our error.
pub struct Unread {
    arriving: Option<Incoming>,
    /// The whole body of a request that did not come over a connection.
    given: Bytes,
}

impl Unread {
    pub fn new(body: Incoming) -> Self {
        Self { arriving: Some(body), given: Bytes::new() }
    }

    pub fn given(body: Bytes) -> Self {
        Self { arriving: None, given: body }
    }

    async fn read(mut self, server: &Server, memory: &mut MemoryReservation) -> Result<Bytes> {
        let (limit, silence) =
            (server.max_body_bytes, Duration::from_millis(server.read_timeout_ms));
        let Some(body) = &mut self.arriving else {
            let fits = self.given.len() <= limit;
            return fits.then(|| self.given.clone()).ok_or_else(|| too_large(limit));
        };
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > limit {
            return Err(too_large(limit));
        }
        let mut collected = Collected::new(announced);
        while !body.is_end_stream() {
            let Ok(frame) = memory.unless_evicted(timeout(silence, body.frame())).await? else {
                self.arriving = None;
                let message = "The request's body stopped arriving.";
                return Err(Error::refused(
                    StatusCode::REQUEST_TIMEOUT,
                    "request_timeout",
                    message,
                ));
            };
            let Some(frame) = frame.transpose().map_err(|_| malformed("was cut off"))? else {
                break;
            };
            let length = collected.push(frame.into_data().unwrap_or_default());
            if length > limit {
                return Err(too_large(limit));
            }
            memory.resize(length)?;
            if length > workers::LARGE_BYTES {
                // A fast sender would otherwise keep the worker from its other sockets.
                tokio::task::yield_now().await;
            }
        }
        self.arriving = None;
        memory.finish_upload()?;
        Ok(collected.into())
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(mut body) = self.arriving.take().filter(|body| !body.is_end_stream()) {
            let discarding = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(LINGER, discarding));
        }
    }
}

pub async fn receive(
    snapshot: &Arc<Snapshot>,
    mut head: Parts,
    body: Unread,
    caller: &Caller,
) -> Result<(Arc<Request>, Resources)> {
    let (api, server) = (snapshot.dialects.apis.of(&head), &snapshot.config.server);
    let (encoding, limit) = (encoding(&head.headers)?, server.max_body_bytes);
    // Agents count tokens beside their running requests, so admission lets that pass as well.
    let limited = caller.key.as_ref().filter(|_| !api.counts_tokens());
    let permit =
        limited.and_then(|key| Some(RequestPermit::acquire(&key.name, key.max_concurrent?)));
    let permit = permit.transpose()?;
    let mut memory = MemoryReservation::for_request(server, caller.account_name())?;
    let body = body.read(server, &mut memory).await?;
    let is_heavy = encoding.is_some() || body.len() > workers::LARGE_BYTES;
    let unpack = move || {
        let body = match encoding {
            Some(encoding) => decompress(encoding, body, limit, &mut memory)?,
            None => body,
        };
        parse(api, body, &mut memory).map(|parsed| (parsed, Arc::new(memory)))
    };
    let ((body, json), memory) = match is_heavy {
        true => Box::pin(workers::compute(unpack)).await?,
        false => unpack()?,
    };
    // A model's state depends on who asks, and a caller with no key is known by its address.
    if caller.key.is_none() {
        head.extensions.insert(caller.address);
    }
    let mut request = Request::new(head, body, json, caller.key_view(), snapshot.clone());
    if request.streamed() {
        request.detach_from_buffer();
    }
    Ok((with_usual_name(snapshot, Arc::new(request))?, Resources { memory, _permit: permit }))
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

fn decompress(
    encoding: Encoding,
    body: Bytes,
    limit: usize,
    memory: &mut MemoryReservation,
) -> Result<Bytes> {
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
        // Zstd's window is a second copy of the output, up to a size that the sender chooses.
        let window = if matches!(encoding, Encoding::Zstd) { plain.len() } else { 0 };
        memory.resize(body.len() + plain.len() + window)?;
    }
    plain.shrink_to_fit();
    Ok(plain.into())
}

/// Parses `body`, and reserves memory for it and for the index that reading it may build.
fn parse_counted(
    body: &Bytes,
    memory: &mut MemoryReservation,
) -> Result<std::result::Result<Document, Malformed>> {
    memory.resize(body.len())?;
    // An ordinary body is parsed once. Its index is at worst 2.5 times its size, and is not
    // counted.
    let ordinary = (body.len().max(SMALL_BYTES) / ORDINARY_BYTES_PER_VALUE).min(MAX_JSON_VALUES);
    if let Ok(document) = Document::parse_at_most(body.clone(), ordinary) {
        return Ok(Ok(document));
    }
    let most_values = memchr::memchr3_iter(b',', b'[', b'{', body).take(MAX_JSON_VALUES).count();
    memory.resize(body.len() + most_values * INDEX_BYTES_PER_VALUE)?;
    Ok(Document::parse_at_most(body.clone(), MAX_JSON_VALUES))
}

/// The body of a model API must be a JSON object, while a plain HTTP service may take anything.
fn parse(
    api: Api,
    mut body: Bytes,
    memory: &mut MemoryReservation,
) -> Result<(Bytes, Option<Document>)> {
    let mut parsed = parse_counted(&body, memory)?;
    if api.is_http() {
        return Ok((body, parsed.ok()));
    }
    if let Some(plain) =
        parsed.as_ref().map_or(Ok(None), |it| api.respell(it)).map_err(|why| malformed(&why))?
    {
        body = plain.into();
        parsed = parse_counted(&body, memory)?;
    }
    // Parsers differ on which of two members counts, and the upstream must read what we read.
    if let Some(plain) = parsed.as_ref().ok().and_then(Document::without_repeats) {
        body = plain.into();
        parsed = parse_counted(&body, memory)?;
    }
    let document = parsed.map_err(|why| malformed(&why.0))?;
    if !document.root().is_object() {
        return Err(malformed("is not a JSON object"));
    }
    api.check_body(&document).map_err(|why| malformed(&why))?;
    Ok((body, Some(document)))
}

fn malformed(why: &str) -> Error {
    Error::refused(StatusCode::BAD_REQUEST, "invalid_body", format!("The request's body {why}."))
}

fn too_large(limit: usize) -> Error {
    let message =
        format!("The request's body is over the limit of {limit} bytes (`server.max_body_bytes`).");
    Error::refused(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
}
