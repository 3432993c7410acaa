//! A step on a plain HTTP service: its request, and what its reply comes to.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};

use super::Run;
use super::call::{REFUSED_BY_SERVICE, Recording, StepOutput};
use crate::core::error::{Error, Kind, Result};
use crate::core::request::Request;
use crate::dispatch::{Answer, Job};
use crate::upstream::without_quotes;
use crate::wire::{Document, decode};

const MAX_REASON_BYTES: usize = 1000;

impl Run<'_> {
    /// A POST with none of the client's headers. The model's `endpoint` gives the path.
    pub(super) fn service_request(&self, body: &str, media_type: &'static str) -> Arc<Request> {
        let (mut head, ()) = http::Request::new(()).into_parts();
        head.method = Method::POST;
        head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
        let Request { key, environment, .. } = &*self.job.request;
        let body = Bytes::copy_from_slice(body.as_bytes());
        let json = Document::parse(body.clone()).ok();
        Arc::new(Request::new(head, body, json, key.clone(), environment.clone()))
    }

    /// Reads what the call `job` came to. Any status but a success fails the step.
    pub(super) async fn read_service(job: &Job, answer: Result<Answer>) -> Result<StepOutput> {
        let answer = answer.map_err(in_our_words)?;
        let status =
            if let Answer::Opaque(head, _) = &answer { head.status } else { StatusCode::OK };
        let recording = Recording::of(answer, job).await?;
        let text = decode(&recording.bytes);
        let model = job.exchange.note(|record| record.model.clone());
        let Some(model) = model else { return Ok(StepOutput::of(text)) };
        // A service may echo its credential, and later steps send this text to other providers.
        if status.is_success() {
            return Ok(StepOutput::of(model.scrub(&text)));
        }
        let reason = model.secrets.scrub_reason(&text);
        let reason = reason[..reason.floor_char_boundary(MAX_REASON_BYTES)].trim();
        let logged = without_quotes(reason, &decode(&job.request.body), job.request.json.is_some());
        let what = format!("service answered with status {}", status.as_u16());
        // The workflow wrote the body, so the client's request is not at fault.
        let error = Error::refused(
            StatusCode::BAD_GATEWAY,
            REFUSED_BY_SERVICE,
            format!("The {what}: {reason}"),
        );
        Err(error.with_cause(format!("the {what}: {logged}")))
    }
}

/// A service's own error reply is meant for its own clients, and the workflow's speak a model API.
fn in_our_words(error: Error) -> Error {
    if error.verbatim.is_none() {
        return error;
    }
    let kind = if error.kind.blames_model() { error.kind } else { Kind::Unavailable };
    let ours = Error::new(kind, error.message.clone()).with_code("service_failed");
    let ours = error.cause.iter().fold(ours, Error::with_cause);
    error.retry_after.into_iter().fold(ours, Error::with_retry_after)
}
