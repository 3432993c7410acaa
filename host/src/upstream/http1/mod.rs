//! One call on an HTTP/1 connection.
//!
//! The caller's own task drives it and it reads into the thread's buffer. So the chunks of one
//! read come out together, a waiting stream holds no buffer, and a drop closes the socket at once.

mod body;
mod head;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Buf;
use http::Response;
use hyper::rt::{Read, ReadBuf, Write};
use hyper_util::rt::TokioIo;

pub use self::head::Hop;

use self::body::Body;
use self::head::Sequel;
use super::connect::BoxError;
use super::outbound::Outbound;
use crate::socket::poll_write_slices;
use crate::wire::Rope;

const READ_BYTES: usize = 128 << 10;
/// Of a reply's head, or of the lines between its chunks.
const MAX_UNPARSED_BYTES: usize = 128 << 10;
/// Of one reply, with interim ones such as `102 Processing`.
const MAX_HEADS: usize = 1000;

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
    sequel: Sequel,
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

pub async fn send<S: Socket>(
    socket: S,
    request: &Outbound<'_>,
    hop: Hop<'_>,
) -> Result<Response<Reply<S>>, Unanswered> {
    let unsent = request.body.clone().after(head::write(request, &hop).into());
    let (sending, unparsed, mut was_silent) = (Sending::Going, Vec::new(), true);
    let mut wire = Wire { socket, unsent, sending, unparsed, is_worth_parsing: false };
    let mut heads = 0;
    let mut parse = |input: &[u8]| {
        was_silent = false;
        let (used, head) = head::read(input, &request.method)?;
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
    Ok(head.map(|sequel| Reply { wire, sequel }))
}

impl<S: Socket> Reply<S> {
    /// The length that the upstream announced, or 0.
    pub fn expected_length(&self) -> u64 {
        if let Body::Rest(length) = self.sequel.body { length } else { 0 }
    }

    /// Appends all of the body that one read brings. False at its end.
    pub fn poll_into(
        &mut self,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Poll<Result<bool, BoxError>> {
        let (body, held) = (&mut self.sequel.body, out.len());
        if *body == Body::Ended {
            return Poll::Ready(Ok(false));
        }
        let parsed = ready!(self.wire.poll_parsed(context, &mut |input| {
            let used = body.read(input, out)?;
            Ok((used, (out.len() > held || *body == Body::Ended).then_some(())))
        }))?;
        match parsed {
            Some(()) => {}
            None if *body == Body::UntilClose => *body = Body::Ended,
            None => return Poll::Ready(Err("the connection closed before the reply's end".into())),
        }
        Poll::Ready(Ok(out.len() > held))
    }

    /// The connection, if the call is over and has left it fit for another.
    pub fn into_socket(self) -> Option<S> {
        let Wire { socket, sending, unparsed, .. } = self.wire;
        let is_over = self.sequel.body == Body::Ended && self.sequel.stays_open;
        (is_over && sending == Sending::Done && unparsed.is_empty()).then_some(socket)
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
