//! Replies, whole or as they arrive.

use std::fmt;

use http::{HeaderMap, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;

use super::Event;
use crate::{Answer, Api, ApiError, in_time};

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    path: String,
}

/// A reply whose body is still arriving. Dropping it hangs up.
pub struct Stream {
    /// With the body so far.
    pub reply: Reply,
    incoming: Incoming,
    parsed: usize,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("the body is not UTF-8")
    }

    pub fn json(&self) -> Value {
        crate::json::parse(self.text())
    }

    pub fn is_stream(&self) -> bool {
        self.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// The events of a stream, without comments.
    pub fn events(&self) -> Vec<Event> {
        assert!(self.is_stream(), "not a stream: {self:?}");
        let (mut events, mut rest) = (Vec::new(), self.body.as_slice());
        while let Some((event, length)) = Event::first(rest) {
            events.extend(Some(event).filter(|event| !event.is_comment()));
            rest = &rest[length..];
        }
        assert!(rest.is_empty(), "the stream ends inside an event: {self:?}");
        events
    }

    /// Reads the reply strictly, in the API of the path that was called.
    pub fn outcome(&self) -> Result<Answer, Box<ApiError>> {
        Api::of_path(&self.path).read(self)
    }

    /// The answer of a reply that must be a success.
    #[track_caller]
    pub fn answer(&self) -> Answer {
        let Ok(answer) = self.outcome() else { panic!("expected an answer: {self:?}") };
        answer
    }

    /// The error of a reply that must have `status`; with 200, the error that ends the stream.
    #[track_caller]
    pub fn error(&self, status: u16) -> ApiError {
        assert_eq!(self.status, status, "{self:?}");
        let Err(error) = self.outcome() else { panic!("expected an error: {self:?}") };
        *error
    }

    /// The seconds of `Retry-After`, which must be there.
    #[track_caller]
    pub fn retry_after(&self) -> u64 {
        let Some(seconds) = self.header("retry-after") else { panic!("no Retry-After: {self:?}") };
        seconds.parse().unwrap()
    }

    /// The `model_list` entry that gave a reply which must be a success.
    #[track_caller]
    pub fn served_by(&self) -> &str {
        assert_eq!(self.status, 200, "{self:?}");
        self.header("x-agentrouter-model").expect("the reply names no model")
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let body = String::from_utf8_lossy(&self.body);
        write!(out, "{} {:?}\n{body:.8000}", self.status, self.headers)
    }
}

impl Stream {
    pub(super) fn new(path: String, response: http::Response<Incoming>) -> Self {
        let (head, incoming) = response.into_parts();
        let (status, version, headers) = (head.status.as_u16(), head.version, head.headers);
        let reply = Reply { status, version, headers, body: Vec::new(), path };
        Self { reply, incoming, parsed: 0 }
    }

    /// The next event or comment; `None` at the end.
    pub async fn event(&mut self) -> Option<Event> {
        loop {
            if let Some((event, length)) = Event::first(&self.reply.body[self.parsed..]) {
                self.parsed += length;
                return Some(event);
            }
            if !self.fill().await {
                return None;
            }
        }
    }

    /// Reads up to the first event whose data holds `text`.
    pub async fn until(&mut self, text: &str) -> Event {
        while let Some(event) = self.event().await {
            if event.data.contains(text) {
                return event;
            }
        }
        panic!("the stream ended without `{text}`: {:?}", self.reply)
    }

    /// Reads until the body holds `text`, however it is framed.
    pub async fn until_body_has(&mut self, text: &str) {
        while !String::from_utf8_lossy(&self.reply.body).contains(text) {
            assert!(self.fill().await, "the body ended without `{text}`: {:?}", self.reply);
        }
    }

    /// The whole reply, with the events already read.
    pub async fn finish(mut self) -> Reply {
        while self.fill().await {}
        self.reply
    }

    async fn fill(&mut self) -> bool {
        let Some(frame) = in_time("more of the body", self.incoming.frame()).await else {
            return false;
        };
        let frame = frame.unwrap_or_else(|error| panic!("{error:?} after {:?}", self.reply));
        self.reply.body.extend_from_slice(&frame.into_data().unwrap_or_default());
        true
    }
}
