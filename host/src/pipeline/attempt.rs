//! One try on one model: relayed if it speaks the client's API, and translated otherwise.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, header};

use super::exchange::Job;
use super::reply::{Answer, MAX_RESERVED_BYTES};
use super::settle::Meter;
use super::{opaque, relay, translate};
use crate::error::{Error, Kind, Result};
use crate::upstream::{Group, Model, ReplyBody, Slot};
use crate::wire::Rope;
use crate::wit::adapting::Call;

/// An error reply is read this far.
const MAX_ERROR_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Attempt {
    pub job: Arc<Job>,
    pub model: Arc<Model>,
    /// The position of its target in the route.
    pub rank: usize,
    /// Charges the exchange once the attempt, and any stream that came of it, is over.
    pub meter: Arc<Meter>,
}

impl Attempt {
    pub fn new(job: &Arc<Job>, model: &Arc<Model>, rank: usize) -> Self {
        Self { job: job.clone(), model: model.clone(), rank, meter: Meter::new(job, model).into() }
    }

    /// Returns at the first output. The slot is then the answer's, and learns how it ends.
    pub async fn run(self, mut slot: Slot) -> Result<Answer> {
        match self.answer().await {
            Ok(answer) => {
                slot.answered(self.meter.answered());
                Ok(answer.holding(slot))
            }
            Err(error) => {
                self.meter.failed(&error);
                slot.failed(&error);
                Err(error)
            }
        }
    }

    async fn answer(&self) -> Result<Answer> {
        let (model, request) = (&self.model, &self.job.request);
        if self.job.client().api == request.api
            && let Some(relayed) = model.relay(request).await?
        {
            return match model.is_opaque() {
                true => Box::pin(opaque::pass(self, relayed)).await,
                false => relay::relay(self, relayed).await,
            };
        }
        Box::pin(translate::translate(self)).await
    }

    /// The target under whose name the model serves.
    pub fn target(&self) -> &Group {
        self.job.target(self.rank)
    }

    pub fn max_reply_bytes(&self) -> usize {
        self.job.exchange.max_reply_bytes()
    }

    /// Posts JSON. Any status but a success becomes an error.
    pub async fn post(&self, call: &mut Call, body: Rope) -> Result<Response<ReplyBody>> {
        if !call.dropped.is_empty() {
            self.job.exchange.note(|record| record.dropped.append(&mut call.dropped));
        }
        self.job.exchange.pass_trace_on(call, self.meter.span);
        self.meter.start();
        let reply = self.model.send(Method::POST, call, &json_headers(), body).await?;
        match reply.status().is_success() {
            true => Ok(reply),
            false => Err(Box::pin(self.read_error(reply)).await.0),
        }
    }

    pub async fn read_whole(&self, body: &mut ReplyBody) -> Result<Vec<u8>> {
        let mut whole = Vec::with_capacity(body.expected_length().min(MAX_RESERVED_BYTES));
        while self.model.read(body, &mut whole).await? {
            if whole.len() > self.max_reply_bytes() {
                return Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
            }
        }
        Ok(whole)
    }

    /// Also returns the reply's body, if it was read to its end.
    pub async fn read_error(&self, reply: Response<ReplyBody>) -> (Error, Option<Bytes>) {
        let (head, mut body) = reply.into_parts();
        let mut read = Vec::new();
        let is_whole = loop {
            match self.model.read(&mut body, &mut read).await {
                Ok(true) if read.len() <= MAX_ERROR_BYTES => {}
                outcome => break matches!(outcome, Ok(false)),
            }
        };
        let body = Bytes::from(read);
        let error = self.decode_error(head.status, &String::from_utf8_lossy(&body)).await;
        let error = match retry_after(&head.headers) {
            Some(wait) => error.with_retry_after(wait),
            None => error,
        };
        (error, is_whole.then_some(body))
    }

    /// Has the adapter read an upstream's error. Status 200 stands for one inside a reply.
    pub async fn decode_error(&self, status: StatusCode, body: &str) -> Error {
        match self.model.adapter.decode_error(status.as_u16(), &self.model.scrub(body)).await {
            Ok(failure) => self.blame(status, failure.into()),
            Err(fault) => fault,
        }
    }

    /// Makes an error that the upstream reported fit for the client and the log.
    pub fn blame(&self, status: StatusCode, error: Error) -> Error {
        let error = error.scrubbed(|text| self.model.scrub(text));
        let cause = format!("the upstream reported an error, with status {}", status.as_u16());
        match (error.kind, status.as_u16()) {
            // Its message may show part of the key, and speaks of an account that is not the client's.
            (Kind::Denied, _) => {
                let advice = "The model's provider refuses the gateway's credentials or account. Tell the gateway's operator.";
                Error::new(Kind::Denied, advice)
                    .with_code("upstream_denied")
                    .with_cause(format!("{cause}: {}", error.message))
            }
            (Kind::Unavailable, 300..400) => Error::upstream(
                Kind::Unavailable,
                "answered with a redirect, which is not followed",
            ),
            (Kind::Refused, 400..500) => error.with_status(status),
            (Kind::Unavailable, 503 | 529) => {
                error.with_status(StatusCode::SERVICE_UNAVAILABLE).with_cause(cause)
            }
            _ => error.with_cause(cause),
        }
    }
}

pub fn json_headers() -> [(HeaderName, HeaderValue); 1] {
    [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str, per_second: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()? / per_second).ok()
    };
    text("retry-after-ms").and_then(|wait| seconds(wait, 1000.0)).or_else(|| {
        let wait = text("retry-after")?;
        seconds(wait, 1.0).or_else(|| {
            Some(
                httpdate::parse_http_date(wait)
                    .ok()?
                    .duration_since(SystemTime::now())
                    .unwrap_or_default(),
            )
        })
    })
}

pub fn has_content_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().get(..media_type.len()));
    given.is_some_and(|given| given.eq_ignore_ascii_case(media_type.as_bytes()))
}
