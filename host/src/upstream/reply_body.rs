//! Reading the body of an upstream's reply.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::poll_immediate;
use http::{HeaderMap, header};
use hyper::body::{Body, Incoming};

use super::connect::BoxError;
use super::gzip::{Inflater, is_gzip};
use super::pooled::{Call, Connection};

/// How much of a burst is gathered before it is passed on.
const MAX_BURST_BYTES: usize = 64 << 10;
const EVENT_STREAM: &[u8] = b"application/vnd.amazon.eventstream";

/// A reply's body. Once it has been read to its end, its connection can serve another call.
pub struct ReplyBody {
    chunks: Chunks,
    /// The body is in Amazon's binary frames, in place of any other framing of a stream.
    pub is_event_stream: bool,
    call: Call,
}

#[derive(Default)]
struct Chunks {
    /// None once it has ended.
    body: Option<Incoming>,
    /// A failure that is held back until the reader has taken the bytes before it.
    failure: Option<BoxError>,
    inflater: Option<Box<Inflater>>,
}

impl ReplyBody {
    pub(super) fn new(body: Incoming, call: Call) -> Self {
        let chunks = Chunks { body: Some(body), ..Chunks::default() };
        Self { chunks, is_event_stream: false, call }
    }

    pub(super) fn connection(&self) -> Option<Connection> {
        self.call.connection()
    }

    /// Notes the body's framing, and has it inflated if the server compressed it although asked not to.
    pub fn decode(&mut self, headers: &HeaderMap) {
        self.chunks.inflater = is_gzip(headers).then(Inflater::new);
        let media_type = headers.get(header::CONTENT_TYPE);
        self.is_event_stream = media_type.is_some_and(|it| it.as_bytes().starts_with(EVENT_STREAM));
    }

    /// The length that the upstream announced, or 0.
    pub fn expected_length(&self) -> usize {
        let length = self.chunks.body.as_ref().map_or(0, |body| body.size_hint().lower());
        length.try_into().unwrap_or(usize::MAX)
    }

    /// Appends the next chunk. Returns false at the body's end.
    pub fn read_into(
        &mut self,
        out: &mut Vec<u8>,
    ) -> impl Future<Output = Result<bool, BoxError>> + Unpin {
        poll_fn(|context| self.chunks.poll_into(context, out))
    }

    /// Appends the chunks that have already arrived, so that a burst of events is translated and
    /// written once.
    pub(super) async fn read_arrived(&mut self, out: &mut Vec<u8>) {
        if self.chunks.has_ended() {
            return;
        }
        // This needs a task of its own. Hyper's server polls a reply again as soon as it yields, and
        // so would never let the next chunk be handed over.
        let mut chunks = std::mem::take(&mut self.chunks);
        let gathering = tokio::spawn(async move {
            let mut burst = Vec::new();
            while burst.len() < MAX_BURST_BYTES && chunks.take_arrived(&mut burst).await {}
            (chunks, burst)
        });
        // The body must not seem whole if this is cancelled and then read again.
        self.chunks.failure = Some("the read was given up".into());
        if let Ok((chunks, burst)) = gathering.await {
            self.chunks = chunks;
            out.extend_from_slice(&burst);
        }
    }

    /// Reads the body to its end, after which its connection can be used again.
    pub async fn discard(&mut self) -> Result<(), BoxError> {
        self.chunks.inflater = None;
        while self.read_into(&mut Vec::new()).await? {}
        Ok(())
    }
}

impl Chunks {
    fn has_ended(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn poll_into(
        &mut self,
        context: &mut Context,
        out: &mut Vec<u8>,
    ) -> Poll<Result<bool, BoxError>> {
        if let Some(inflater) = self.inflater.as_mut().filter(|it| !it.input.is_empty()) {
            return Poll::Ready(inflater.inflate_some(out).map(|()| true).map_err(Into::into));
        }
        let Some(body) = &mut self.body else {
            return Poll::Ready(self.failure.take().map_or(Ok(false), Err));
        };
        let frame = ready!(Pin::new(body).poll_frame(context)).transpose();
        // A frame without data holds trailers, which come last.
        let data = frame.map(|frame| frame.and_then(|frame| frame.into_data().ok()));
        match (&data, &mut self.inflater) {
            (Ok(Some(data)), None) => out.extend_from_slice(data),
            (Ok(Some(data)), Some(inflater)) => inflater.input = data.clone(),
            _ => self.body = None,
        }
        Poll::Ready(Ok(data?.is_some()))
    }

    /// Appends the next chunk if it has arrived, and returns whether it had. Hyper's task hands over
    /// one chunk each time that it runs.
    async fn take_arrived(&mut self, out: &mut Vec<u8>) -> bool {
        if self.has_ended() {
            return false;
        }
        let_other_tasks_run().await;
        match poll_immediate(poll_fn(|context| self.poll_into(context, out))).await {
            Some(Ok(has_more)) => return has_more,
            Some(Err(failure)) => (self.body, self.failure) = (None, Some(failure)),
            None => {}
        }
        false
    }
}

/// Unlike tokio's `yield_now`, this does not wait for the runtime to poll its sockets.
async fn let_other_tasks_run() {
    let mut has_yielded = false;
    poll_fn(|context| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
