//! One try on one model: relayed if it speaks the client's API, and translated otherwise.

mod call_ids;
mod errors;
mod mending;
mod opaque;
mod relay;
mod repeat;
mod room;
mod split;
mod stream;
mod text_calls;
mod translate;

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, header};

pub use opaque::Outgoing;
pub use relay::relay;
pub use split::{call, max_inputs};

use self::stream::ReadToEnd;
use super::answer::Answer;
use super::caching::Caching;
use super::filters::Filtered;
use super::job::Job;
use super::meter::Meter;
use crate::core::error::{Error, Kind, Result};
use crate::core::wit::adapting::Call;
use crate::plugin::Offers;
use crate::upstream::{Group, Model, ReplyBody, Slot};
use crate::wire::Rope;

/// The only way for a request's work to reach an upstream, whoever asks: a client, the summariser,
/// `intent.llm` or a workflow. An attempt cannot be made without being filtered and admitted, and
/// is charged when its last clone is dropped.
#[derive(Clone)]
pub struct Attempt {
    job: Arc<Job>,
    model: Arc<Model>,
    /// The position of its target in the route.
    rank: usize,
    /// Only admission makes one. It charges once the attempt, and any stream from it, is over.
    pub meter: Arc<Meter>,
    offers: Arc<Offers>,
    /// None for a batch's call, each of whose members has been filtered by itself.
    filtered: Option<Filtered>,
}

impl Attempt {
    /// Runs the filters. Then reserves the most that the call could cost, or fails with
    /// [`Kind::OverBudget`].
    pub async fn admit(job: &Arc<Job>, model: &Arc<Model>, rank: usize) -> Result<Self> {
        let filtered = Filtered::new(job, model).await?;
        let mut meter = Meter::admit(&filtered, model).await?;
        meter.caching = Caching::of(job, model);
        let offers =
            Offers::new(job.caller.id()).with_cache_plan(meter.caching.plan.clone()).into();
        let (job, meter) = (filtered.job().clone(), meter.into());
        Ok(Self { job, model: model.clone(), offers, rank, meter, filtered: Some(filtered) })
    }

    /// The job as the filters have left it.
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// Takes an answer to this attempt through the filters that asked for it.
    pub async fn filter(&self, answer: Answer) -> Result<Answer> {
        match &self.filtered {
            Some(filtered) => filtered.reply(answer).await,
            None => Ok(answer),
        }
    }

    /// One call in place of several that have been admitted. Its cost is shared out among `members`.
    pub fn merged(job: &Arc<Job>, model: &Arc<Model>, members: &[Arc<Meter>]) -> Self {
        let meter = Meter::shared(job, model, members).into();
        let offers = Offers::new(job.caller.id()).into();
        Self { job: job.clone(), model: model.clone(), offers, rank: 0, meter, filtered: None }
    }

    /// Returns at the first output. The slot is then the answer's, and learns how it ends.
    pub async fn run(self, mut slot: Slot) -> Result<Answer> {
        match self.fitted_answer().await {
            Ok(answer) => {
                slot.answered(self.meter.answered());
                // A filter's failure is not the model's, so the slot does not see it.
                self.filter(ReadToEnd::wrap(answer, &self.meter).holding(slot)).await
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
            && let Some(relayed) = model.relay_with(request, Some(&self.offers)).await?
        {
            if model.is_opaque() {
                return Box::pin(opaque::pass(self, relayed)).await;
            }
            let lacks_path = |status: http::StatusCode| matches!(status.as_u16(), 404 | 405 | 501);
            match relay::relay(self, relayed).await {
                // Few of the servers that speak an API can compact in it.
                Err(it) if request.api.compacts && it.upstream_status.is_some_and(lacks_path) => {}
                outcome => return outcome,
            }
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

    /// Makes the call, which is billable from now on.
    pub async fn send(
        &self,
        method: Method,
        call: &mut Call,
        headers: &[(HeaderName, HeaderValue)],
        body: Rope,
    ) -> Result<Response<ReplyBody>> {
        self.job.exchange.pass_trace_on(call, self.meter.span);
        self.meter.start();
        let reply = self.model.send(&*self.meter, method, call, headers, body).await;
        reply.inspect(|reply| self.meter.identify(reply.headers()))
    }

    /// Posts JSON. Any status but a success becomes an error.
    pub async fn post(&self, call: &mut Call, body: Rope) -> Result<Response<ReplyBody>> {
        if !call.dropped.is_empty() {
            self.job.exchange.note(|record| record.dropped.append(&mut call.dropped));
        }
        let reply = self.send(Method::POST, call, &json_headers(), body).await?;
        match reply.status().is_success() {
            true => {
                let (head, mut body) = reply.into_parts();
                body.decode(&head.headers);
                Ok(Response::from_parts(head, body))
            }
            false => Err(Box::pin(self.read_error(reply)).await.0),
        }
    }

    pub async fn read_whole(&self, body: &mut ReplyBody) -> Result<Vec<u8>> {
        let expected = body.expected_length().min(self.max_reply_bytes());
        let mut memory = self.job.reserve_memory();
        memory.resize(expected)?;
        let mut whole = Vec::with_capacity(expected);
        while self.model.read(body, &mut whole).await? {
            if whole.len() > self.max_reply_bytes() {
                return Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
            }
            memory.resize(whole.len().max(expected))?;
        }
        Ok(whole)
    }
}

pub fn json_headers() -> [(HeaderName, HeaderValue); 1] {
    [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]
}

pub fn has_content_type(headers: &HeaderMap, media_type: &str) -> bool {
    let given = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.as_bytes().get(..media_type.len()));
    given.is_some_and(|given| given.eq_ignore_ascii_case(media_type.as_bytes()))
}
