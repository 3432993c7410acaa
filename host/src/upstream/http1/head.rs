//! Writing a request's head, and reading a reply's.

use std::mem::MaybeUninit;

use bytes::Buf;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header};

use super::Parsed;
use super::body::Body;
use crate::upstream::connect::BoxError;
use crate::upstream::outbound::Outbound;

pub const MAX_HEADERS: usize = 128;
const USUAL_HEAD_BYTES: usize = 512;

/// How a connection leads to the origin.
pub struct Hop<'a> {
    pub host: &'a HeaderValue,
    /// Set for a proxy that forwards requests. Holds its credentials.
    pub proxy: Option<Option<&'a HeaderValue>>,
}

/// What a reply's head says of the bytes after it.
pub struct Sequel {
    pub body: Body,
    /// The connection can take another request once the body has ended.
    pub stays_open: bool,
}

/// The types of the parts allow no line break in them, so none can end the head early.
pub fn write(request: &Outbound, hop: &Hop) -> Vec<u8> {
    let Outbound { method, path, headers, body } = request;
    let mut head = Vec::with_capacity(USUAL_HEAD_BYTES);
    let mut push = |parts: &[&[u8]]| parts.iter().for_each(|part| head.extend_from_slice(part));
    push(&[method.as_str().as_bytes(), b" "]);
    if hop.proxy.is_some() {
        push(&[b"http://", hop.host.as_bytes()]);
    }
    push(&[path.as_str().as_bytes(), b" HTTP/1.1\r\n"]);
    if headers.iter().all(|(name, _)| **name != header::HOST) {
        push(&[b"host: ", hop.host.as_bytes(), b"\r\n"]);
    }
    for (name, value) in headers {
        push(&[name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
    }
    if let Some(Some(credentials)) = hop.proxy {
        push(&[b"proxy-authorization: ", credentials.as_bytes(), b"\r\n"]);
    }
    if body.has_remaining() || matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
        let mut digits = itoa::Buffer::new();
        push(&[b"content-length: ", digits.format(body.remaining()).as_bytes(), b"\r\n"]);
    }
    push(&[b"\r\n"]);
    head
}

/// An interim reply is used up, and gives nothing.
pub fn read(input: &[u8], method: &Method) -> Parsed<Response<Sequel>> {
    let (mut head, mut room) =
        (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MAX_HEADERS]);
    let parser = httparse::ParserConfig::default();
    let httparse::Status::Complete(used) =
        parser.parse_response_with_uninit_headers(&mut head, input, &mut room)?
    else {
        return Ok((0, None));
    };
    let status = match StatusCode::from_u16(head.code.unwrap_or_default())? {
        StatusCode::SWITCHING_PROTOCOLS => return Err("it switched protocols unasked".into()),
        interim if interim.is_informational() => return Ok((used, None)),
        status => status,
    };
    let mut headers = HeaderMap::with_capacity(head.headers.len());
    for httparse::Header { name, value } in head.headers {
        headers.append(HeaderName::try_from(*name)?, HeaderValue::from_bytes(value)?);
    }
    let is_bodiless = method == Method::HEAD || matches!(status.as_u16(), 204 | 304);
    let mut reply = Response::new(sequel(&headers, is_bodiless, head.version == Some(1))?);
    (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
    Ok((used, Some(reply)))
}

/// RFC 9112, section 6.3.
fn sequel(
    headers: &HeaderMap,
    is_bodiless: bool,
    is_version_1_1: bool,
) -> Result<Sequel, BoxError> {
    let list = |name| {
        let lines = headers.get_all(name).into_iter();
        lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
    };
    let (mut codings, mut lengths) =
        (list(header::TRANSFER_ENCODING), list(header::CONTENT_LENGTH));
    let (coding, length) = (codings.next(), lengths.next());
    let body = match (coding, length) {
        _ if is_bodiless => Body::Ended,
        (Some(coding), _) => {
            if !coding.eq_ignore_ascii_case(b"chunked")
                || codings.next().is_some()
                || !is_version_1_1
            {
                return Err("its Transfer-Encoding was not asked for".into());
            }
            Body::ChunkSize
        }
        (None, Some(length)) => {
            if !length.iter().all(u8::is_ascii_digit) || lengths.any(|other| other != length) {
                return Err("its Content-Length is not one number".into());
            }
            Body::of_length(str::from_utf8(length)?.parse()?)
        }
        (None, None) => Body::UntilClose,
    };
    // With both, something on the way may disagree with us about where the reply ends.
    let is_ambiguous = coding.is_some() && length.is_some();
    let closes = list(header::CONNECTION).any(|option| option.eq_ignore_ascii_case(b"close"));
    let stays_open = is_version_1_1 && !is_ambiguous && !closes && body != Body::UntilClose;
    Ok(Sequel { body, stays_open })
}
