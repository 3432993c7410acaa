//! Telling a connection that is idle or stalled from one that waits for a model.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Version;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::pipeline;
use crate::socket::poll_write_slices;

pub struct Activity(Mutex<State>);

struct State {
    requests: usize,
    /// When a request last ended, or a blocked write went through.
    last_active: Instant,
    /// Since when the socket has taken nothing.
    blocked_since: Option<Instant>,
    /// The streamed replies of an HTTP/2 connection, where one can stall on an open socket.
    streams: Vec<Weak<Mutex<Option<Unread>>>>,
}

impl Default for Activity {
    fn default() -> Self {
        let (last_active, streams) = (Instant::now(), Vec::new());
        Self(Mutex::new(State { requests: 0, last_active, blocked_since: None, streams }))
    }
}

impl Activity {
    pub fn begin_request(self: &Arc<Self>) -> InFlight {
        self.0.lock().requests += 1;
        InFlight(self.clone())
    }

    /// Gives up the streams that are `stalled`, and returns how long until it is worth looking
    /// again; none if the whole connection has run out of time.
    pub fn time_left(&self, idle: Duration, stalled: Duration) -> Option<Duration> {
        let streams: Vec<_> = self.0.lock().streams.iter().filter_map(Weak::upgrade).collect();
        let mut soonest = idle.min(stalled);
        for mut stream in streams.iter().map(|stream| stream.lock()) {
            let Some(since) = stream.as_ref().and_then(|stream| stream.since) else { continue };
            match stalled.checked_sub(since.elapsed()) {
                Some(left) => soonest = soonest.min(left),
                None => *stream = None,
            }
        }
        let state = self.0.lock();
        let (limit, since) = match state.blocked_since {
            Some(since) => (stalled, since),
            None if state.requests == 0 => (idle, state.last_active),
            None => return Some(soonest),
        };
        limit.checked_sub(since.elapsed()).map(|left| left.min(soonest))
    }
}

/// A request, from its head until its reply has been handed over.
pub struct InFlight(Arc<Activity>);

impl InFlight {
    pub fn until_sent(self, body: pipeline::Body, version: Version) -> Sending {
        if version != Version::HTTP_2 || body.size_hint().exact().is_some() {
            return Sending::Plain { body, _in_flight: self };
        }
        let activity = self.0.clone();
        let stream = Arc::new(Mutex::new(Some(Unread { body, since: None, _in_flight: self })));
        let streams = &mut activity.0.lock().streams;
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
        }
        streams.push(Arc::downgrade(&stream));
        Sending::Revocable(stream)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.requests -= 1;
        state.last_active = Instant::now();
    }
}

pub enum Sending {
    Plain {
        body: pipeline::Body,
        _in_flight: InFlight,
    },
    /// Hyper does not poll a stream that the client has stopped reading, so only the connection's
    /// check can end it.
    Revocable(Arc<Mutex<Option<Unread>>>),
}

pub struct Unread {
    body: pipeline::Body,
    /// Since when its last frame has been waiting for the client.
    since: Option<Instant>,
    _in_flight: InFlight,
}

impl Body for Sending {
    type Data = Bytes;
    type Error = <pipeline::Body as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, Self::Error>>> {
        match &mut *self {
            Self::Plain { body, .. } => Pin::new(body).poll_frame(context),
            Self::Revocable(stream) => match &mut *stream.lock() {
                None => Poll::Ready(Some(Err("the client stopped reading".into()))),
                Some(Unread { body, since, .. }) => {
                    let frame = Pin::new(body).poll_frame(context);
                    *since = frame.is_ready().then(Instant::now);
                    frame
                }
            },
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Plain { body, .. } if body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Plain { body, .. } => body.size_hint(),
            Self::Revocable(_) => SizeHint::default(),
        }
    }
}

/// A socket that reports when writes block.
pub struct Watched {
    socket: TcpStream,
    activity: Arc<Activity>,
    is_blocked: bool,
}

impl Watched {
    pub fn new(socket: TcpStream, activity: Arc<Activity>) -> Self {
        Self { socket, activity, is_blocked: false }
    }

    fn note<T>(&mut self, write: Poll<T>) -> Poll<T> {
        if write.is_pending() != self.is_blocked {
            self.is_blocked = write.is_pending();
            let (mut state, now) = (self.activity.0.lock(), Instant::now());
            (state.blocked_since, state.last_active) = (self.is_blocked.then_some(now), now);
        }
        write
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<Result<usize>> {
        let write = Pin::new(&mut self.socket).poll_write(context, bytes);
        self.note(write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<Result<usize>> {
        let write = poll_write_slices(&mut self.socket, context, slices);
        self.note(write)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
