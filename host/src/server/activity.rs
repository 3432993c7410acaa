//! Telling a connection that is idle or stalled from one that waits for a model.

use std::io::{IoSlice, Result};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::pipeline;

pub struct Activity(Mutex<State>);

struct State {
    requests: usize,
    /// When a request last ended, or a blocked write went through.
    last_active: Instant,
    /// Since when the socket has taken nothing.
    blocked_since: Option<Instant>,
    /// Bodies whose last frame has not been taken. In HTTP/2 that happens on an open socket.
    waiting_bodies: usize,
    last_frame: Instant,
}

impl Default for Activity {
    fn default() -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            requests: 0,
            last_active: now,
            blocked_since: None,
            waiting_bodies: 0,
            last_frame: now,
        }))
    }
}

impl Activity {
    pub fn begin_request(self: &Arc<Self>) -> InFlight {
        self.0.lock().requests += 1;
        InFlight { activity: self.clone(), is_waiting: false }
    }

    /// How long until it is worth looking again; none if the connection has run out of time.
    pub fn time_left(&self, idle: Duration, stalled: Duration) -> Option<Duration> {
        let state = self.0.lock();
        let soonest = idle.min(stalled);
        let (limit, since) = match state.blocked_since {
            Some(since) => (stalled, since),
            None if state.waiting_bodies > 0 => (stalled, state.last_frame.max(state.last_active)),
            None if state.requests == 0 => (idle, state.last_active),
            None => return Some(soonest),
        };
        limit.checked_sub(since.elapsed()).map(|left| left.min(soonest))
    }
}

/// A request, from its head until its reply has been handed over.
pub struct InFlight {
    activity: Arc<Activity>,
    is_waiting: bool,
}

impl InFlight {
    pub fn until_sent(self, body: pipeline::Body) -> Sending {
        Sending { body, in_flight: self }
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        if is_waiting || self.is_waiting {
            let mut state = self.activity.0.lock();
            state.waiting_bodies =
                state.waiting_bodies + usize::from(is_waiting) - usize::from(self.is_waiting);
            self.is_waiting = is_waiting;
            if is_waiting {
                state.last_frame = Instant::now();
            }
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.activity.0.lock();
        state.waiting_bodies -= usize::from(self.is_waiting);
        state.requests -= 1;
        state.last_active = Instant::now();
    }
}

pub struct Sending {
    body: pipeline::Body,
    in_flight: InFlight,
}

impl Body for Sending {
    type Data = Bytes;
    type Error = <pipeline::Body as Body>::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<std::result::Result<Frame<Bytes>, Self::Error>>> {
        let frame = Pin::new(&mut self.body).poll_frame(context);
        let is_waiting = matches!(frame, Poll::Ready(Some(_))) && !self.body.is_end_stream();
        self.in_flight.set_waiting(is_waiting);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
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
        let write = Pin::new(&mut self.socket).poll_write_vectored(context, slices);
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
