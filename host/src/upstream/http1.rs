//! One call on an HTTP/1 connection: the socket work around `ureq_proto`, which has the protocol.
//!
//! The caller's own task drives it and it reads into the thread's buffer. So the chunks of one
//! read come out together, a waiting stream holds no buffer, and a drop closes the socket at once.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::{Method, Request, Response, header};
use hyper::rt::{Read, ReadBuf, Write};
use hyper_util::rt::TokioIo;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use super::connect::BoxError;
use crate::socket::poll_write_slices;
use crate::wire::Rope;

const READ_BYTES: usize = 128 << 10;
/// Of a reply's head, or of the lines between its chunks.
const MAX_UNPARSED_BYTES: usize = 128 << 10;
/// Of one reply, with interim ones such as `102 Processing`.
const MAX_HEADS: usize = 1000;
/// For the request line's fixed words, and for the headers that are added here.
const HEAD_ALLOWANCE: usize = 64;

pub trait Socket: Read + Write + Unpin {}

impl<T: Read + Write + Unpin> Socket for T {}

/// A failure before the reply's head was whole.
pub struct Unanswered {
    pub error: BoxError,
    /// Nothing at all came back.
    pub was_silent: bool,
}

/// A call whose reply has begun.
pub struct Reply<S> {
    wire: Wire<S>,
    /// None once the body has ended.
    body: Option<Call<RecvBody>>,
    may_be_kept: bool,
}

struct Wire<S> {
    socket: S,
    /// A server may answer before it has the whole request, so sending goes on beside reading.
    unsent: Rope,
    sending: Sending,
    /// What has been read, and is too little to parse or has not been parsed yet.
    unparsed: Vec<u8>,
    /// It holds more than what the last parse left.
    is_worth_parsing: bool,
}

#[derive(PartialEq)]
enum Sending {
    Going,
    Done,
    Failed,
}

/// Whether a kept connection is still open, with nothing on it that nobody asked for.
pub fn is_quiet(socket: &mut impl Socket) -> bool {
    let (mut byte, mut context) = ([MaybeUninit::uninit()], Context::from_waker(Waker::noop()));
    Pin::new(socket).poll_read(&mut context, ReadBuf::uninit(&mut byte).unfilled()).is_pending()
}

/// A request whose URI has an origin is sent as to a proxy.
pub async fn send<S: Socket>(
    socket: S,
    request: Request<Rope>,
) -> Result<Response<Reply<S>>, Unanswered> {
    let (mut call, unsent) =
        write(request).map_err(|error| Unanswered { error, was_silent: false })?;
    let (sending, unparsed, mut was_silent) = (Sending::Going, Vec::new(), true);
    let mut wire = Wire { socket, unsent, sending, unparsed, is_worth_parsing: false };
    let mut heads = 0;
    let mut parse = |input: &[u8]| {
        was_silent = false;
        let (used, head) = call.try_response(input, false)?;
        heads += usize::from(used > 0);
        if heads > MAX_HEADS {
            Err("it sent only interim replies".into())
        } else {
            Ok((used, head))
        }
    };
    let head = poll_fn(|context| wire.poll_parsed(context, &mut parse)).await;
    let head = head.and_then(|head| Ok(head.ok_or("the connection closed before a reply")?));
    let head = head.map_err(|error| Unanswered { error, was_silent })?;
    let (body, may_be_kept) = match call.proceed() {
        Some(RecvResponseResult::RecvBody(body)) => (Some(body), false),
        Some(RecvResponseResult::Cleanup(call)) => (None, !call.must_close_connection()),
        Some(RecvResponseResult::Redirect(_)) | None => (None, false),
    };
    Ok(head.map(|()| Reply { wire, body, may_be_kept }))
}

/// The request's bytes, and the call as it will stand once they are sent.
fn write(request: Request<Rope>) -> Result<(Call<RecvResponse>, Rope), BoxError> {
    let (mut head, body) = request.into_parts();
    let (length, is_to_proxy) = (body.remaining(), head.uri.authority().is_some());
    let has_body = length > 0 || matches!(head.method, Method::POST | Method::PUT | Method::PATCH);
    if has_body {
        head.headers.insert(header::CONTENT_LENGTH, length.into());
    }
    let lines = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    let path = head.uri.path_and_query().map_or(0, |path| path.as_str().len());
    let origin = head.uri.authority().map_or(0, |origin| origin.as_str().len());
    let size = head.method.as_str().len() + origin + path + lines.sum::<usize>() + HEAD_ALLOWANCE;

    let mut call = Call::new(Request::from_parts(head, ()))?;
    call.allow_non_standard_methods(true);
    call.absolute_form(is_to_proxy);
    if has_body {
        call.force_send_body();
    }
    let (mut call, mut bytes) = (call.proceed(), vec![0; size]);
    let written = call.write(&mut bytes)?;
    bytes.truncate(written);
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(length)?;
            call.proceed()
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    Ok((call.ok_or("the request's headers cannot be sent")?, body.after(bytes.into())))
}

impl<S: Socket> Reply<S> {
    /// The length that the upstream announced, or 0.
    pub fn expected_length(&self) -> u64 {
        match self.body.as_ref().map(Call::<RecvBody>::body_mode) {
            Some(BodyMode::LengthDelimited(length)) => length,
            _ => 0,
        }
    }

    /// All of the body that one read brings; none at its end.
    pub fn poll_chunk(&mut self, context: &mut Context) -> Poll<Result<Option<Bytes>, BoxError>> {
        let Some(body) = &mut self.body else { return Poll::Ready(Ok(None)) };
        let ends_by_closing = matches!(body.body_mode(), BodyMode::CloseDelimited);
        let parsed = ready!(self.wire.poll_parsed(context, &mut |input| {
            let mut data = vec![0; input.len()];
            let (used, length) = body.read(input, &mut data)?;
            data.truncate(length);
            let has_ended = body.can_proceed() && !ends_by_closing;
            Ok((used, (length > 0 || has_ended).then_some((data, has_ended))))
        }))?;
        let (data, has_ended) = match parsed {
            Some(parsed) => parsed,
            None if ends_by_closing => (Vec::new(), true),
            None => return Poll::Ready(Err("the connection closed before the reply's end".into())),
        };
        if let Some(body) = self.body.take_if(|_| has_ended) {
            self.may_be_kept = matches!(body.proceed(), Some(RecvBodyResult::Cleanup(call)) if !call.must_close_connection());
        }
        Poll::Ready(Ok((!data.is_empty()).then(|| data.into())))
    }

    /// The connection, if the call is over and has left it fit for another.
    pub fn into_socket(self) -> Option<S> {
        let Wire { socket, sending, unparsed, .. } = self.wire;
        (self.may_be_kept && sending == Sending::Done && unparsed.is_empty()).then_some(socket)
    }
}

/// How much of the input it used, and what it found if that was enough.
type Parsed<T> = Result<(usize, Option<T>), BoxError>;

impl<S: Socket> Wire<S> {
    /// Reads until `parse` finds something. None if the upstream closes first.
    fn poll_parsed<T>(
        &mut self,
        context: &mut Context,
        parse: &mut impl FnMut(&[u8]) -> Parsed<T>,
    ) -> Poll<Result<Option<T>, BoxError>> {
        thread_local!(static BUFFER: RefCell<Box<[MaybeUninit<u8>]>> = RefCell::new(Box::new_uninit_slice(READ_BYTES)));
        if self.sending == Sending::Going
            && let Poll::Ready(sent) = self.poll_send(context)
        {
            // What the upstream said before it stopped listening tells more than this error.
            self.sending = if sent.is_ok() { Sending::Done } else { Sending::Failed };
            self.unsent = Rope::default();
        }
        BUFFER.with_borrow_mut(|buffer| {
            loop {
                let mut read = ReadBuf::uninit(buffer);
                if !self.is_worth_parsing {
                    ready!(Pin::new(&mut self.socket).poll_read(context, read.unfilled()))?;
                    if read.filled().is_empty() {
                        return Poll::Ready(Ok(None));
                    }
                }
                let mut held = std::mem::take(&mut self.unparsed);
                let input = match held.is_empty() {
                    true => read.filled(),
                    false => {
                        held.extend_from_slice(read.filled());
                        &held
                    }
                };
                let (used, found) = parse(input)?;
                self.unparsed = input[used..].to_vec();
                self.is_worth_parsing = used > 0 && !self.unparsed.is_empty();
                if found.is_some() {
                    return Poll::Ready(Ok(found));
                }
                if !self.is_worth_parsing && self.unparsed.len() > MAX_UNPARSED_BYTES {
                    return Poll::Ready(Err("its headers are too long".into()));
                }
            }
        })
    }

    fn poll_send(&mut self, context: &mut Context) -> Poll<std::io::Result<()>> {
        while self.unsent.has_remaining() {
            let mut slices = [IoSlice::new(&[]); 8];
            let count = self.unsent.chunks_vectored(&mut slices);
            let socket = &mut TokioIo::new(&mut self.socket);
            match ready!(poll_write_slices(socket, context, &slices[..count]))? {
                0 => return Poll::Ready(Err(std::io::ErrorKind::WriteZero.into())),
                written => self.unsent.advance(written),
            }
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// The status, body and fitness for reuse that `reply` gives when it arrives `step` bytes at
    /// a time, from a server that has first read `heard` bytes of a request with `body`.
    async fn outcome(method: Method, body: &str, heard: usize, reply: &str, step: usize) -> String {
        let ((ours, mut theirs), reply) = (duplex(step), reply.to_owned());
        tokio::spawn(async move {
            theirs.read_exact(&mut vec![0; heard]).await.unwrap();
            _ = theirs.write_all(reply.as_bytes()).await;
        });
        let request = Request::builder().method(method).uri("/").header("host", "h");
        let request = request.body(Bytes::from(body.to_owned()).into()).unwrap();
        let Ok(response) = send(TokioIo::new(ours), request).await else {
            return "no reply".into();
        };
        let (status, mut reply, mut body) = (response.status(), response.into_body(), Vec::new());
        loop {
            match poll_fn(|context| reply.poll_chunk(context)).await {
                Ok(Some(chunk)) => body.extend(chunk),
                Ok(None) => break,
                Err(_) => return "cut".into(),
            }
        }
        let is_kept = reply.into_socket().is_some();
        format!("{} {} {is_kept}", status.as_u16(), body.escape_ascii())
    }

    #[tokio::test]
    async fn each_kind_of_reply_reads_the_same_wherever_it_is_split() {
        let request = "POST / HTTP/1.1\r\nhost: h\r\ncontent-length: 2\r\n\r\n{}";
        let (ok, chunked) = ("HTTP/1.1 200 OK|", "Transfer-Encoding: chunked||");
        for (reply, expected) in [
            (format!("{ok}Content-Length: 3||abc"), "200 abc true"),
            (format!("{ok}Content-Length: 0||"), "200  true"),
            (format!("{ok}Content-Length: 3|Connection: close||abc"), "200 abc false"),
            (format!("{ok}Content-Length: 4||abc"), "cut"),
            (format!("{ok}{chunked}1;x=y|a|2|bc|0|Trailer: t||"), "200 abc true"),
            (format!("{ok}{chunked}1|a|"), "cut"),
            (format!("{ok}{chunked}1|ab|0||"), "cut"),
            (format!("HTTP/1.1 100 Continue||{ok}{chunked}3|abc|0||"), "200 abc true"),
            ("HTTP/1.0 200 OK||abc".to_owned(), "200 abc false"),
            ("HTTP/1.1 204 No Content||".to_owned(), "204  true"),
            ("HTTP/1.1 302 Found|Location: /|Content-Length: 1||a".to_owned(), "302 a false"),
            (format!("{ok}Content-Length: 1|Content-Length: 2||ab"), "no reply"),
            ("SSH-2.0||".to_owned(), "no reply"),
            (String::new(), "no reply"),
        ] {
            for step in [1, 2, 3, 7, 1000] {
                let bytes = reply.replace('|', "\r\n");
                assert_eq!(
                    outcome(Method::POST, "{}", request.len(), &bytes, step).await,
                    expected,
                    "{reply}"
                );
            }
        }
    }

    #[tokio::test]
    async fn a_connection_with_anything_left_on_it_is_not_kept() {
        let (get, ok) =
            ("GET / HTTP/1.1\r\nhost: h\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n");
        assert_eq!(
            outcome(Method::GET, "", get.len(), &format!("{ok}ab"), 99).await,
            "200 a false"
        );
        assert_eq!(outcome(Method::HEAD, "", get.len() + 1, ok, 99).await, "200  true");
        let early = outcome(Method::GET, &"x".repeat(999), 9, &format!("{ok}a"), 99).await;
        assert_eq!(early, "200 a false");
        let interim = "HTTP/1.1 102 Processing\r\n\r\n".repeat(MAX_HEADS) + ok + "a";
        assert_eq!(outcome(Method::GET, "", get.len(), &interim, 99).await, "no reply");
        let endless = format!("HTTP/1.1 200 OK\r\nName: {}", "x".repeat(4 * MAX_UNPARSED_BYTES));
        assert_eq!(
            outcome(Method::GET, "", get.len(), &(endless + "\r\n\r\n"), 1 << 15).await,
            "no reply"
        );
    }
}
