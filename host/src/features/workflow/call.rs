//! One call of a step: dispatched like any request, retried, and read.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::sleep;

use super::Run;
use super::definition::Step;
use crate::core::api::{Api, Watcher};
use crate::core::error::{Error, Kind, Result};
use crate::core::memory::counted;
use crate::core::request::Request;
use crate::dispatch::{Answer, Collected, Exchange, Job, ReplyAs, dispatch};
use crate::features::cache;
use crate::store::Usage;
use crate::upstream::Group;
use crate::wire::decode;

/// The code of a refusal that a service would repeat if it were asked again.
pub const REFUSED_BY_SERVICE: &str = "service_refused";

/// What a call's answer is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Only its text is used.
    Inner,
    /// It may become the reply, but has to be read first.
    Reply,
    /// It is the reply, and is passed on unread.
    LiveReply,
}

pub struct StepRequest {
    pub request: Arc<Request>,
    /// It is the client's conversation, not a prompt.
    pub is_conversation: bool,
}

pub enum Outcome {
    Live(Answer),
    Complete(Box<StepOutput>),
}

/// An answer that has been read to its end.
pub struct StepOutput {
    pub text: String,
    /// The names and arguments of its tool calls, run together.
    pub calls: String,
    pub usage: Usage,
    /// The raw answer, which is kept if it may become the client's reply.
    pub reply: Option<Recording>,
    /// The exchange of the call that gave it.
    pub source: Option<Arc<Exchange>>,
}

pub struct Recording {
    pub bytes: Bytes,
    is_stream: bool,
}

impl Run<'_> {
    pub(super) async fn call(
        &self,
        step: &Step,
        target: &Arc<Group>,
        question: &StepRequest,
        role: Role,
    ) -> Result<Outcome> {
        let pause = Duration::from_millis(self.job.exchange.snapshot.config.retry.backoff_ms);
        let is_transient = |it: &Error| {
            (it.kind.blames_model() || it.status.is_server_error())
                && it.code.as_deref() != Some(REFUSED_BY_SERVICE)
        };
        let mut retries = 0..step.retries;
        loop {
            match self.try_call(step, target, question, role).await {
                Err(error) if is_transient(&error) && retries.next().is_some() => {
                    sleep(pause).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn try_call(
        &self,
        step: &Step,
        target: &Arc<Group>,
        question: &StepRequest,
        role: Role,
    ) -> Result<Outcome> {
        let (client, exchange) = (&self.job.request, self.job.exchange.child());
        exchange.note(|record| record.step = Some(step.name));
        let reply_as = || ReplyAs { target: self.target.clone(), client: client.clone() };
        let continuity = question.is_conversation.then(|| self.job.continuity.clone());
        let job = Arc::new(Job {
            exchange: exchange.clone(),
            request: question.request.clone(),
            caller: self.job.caller.clone(),
            route: self.job.route.to_step(target),
            continuity: continuity.unwrap_or_default(),
            reply_as: (role != Role::Inner).then(reply_as),
        });
        // A fan-out bypasses the cache, because it may ask one model twice to get two answers.
        let answer = match self.cache.filter(|_| step.asked.len() == 1) {
            Some(cache) => Box::pin(cache::through(cache, &job)).await,
            None => Box::pin(dispatch(&job)).await,
        };
        let call = exchange.clone();
        let end = move |failure: Option<&Error>| {
            call.note(|it| (it.ended, it.error) = (Some(Instant::now()), failure.cloned()));
        };
        if self.cache.is_some() && exchange.note(|record| record.cache != Some("hit")) {
            self.has_missed_cache.store(true, Ordering::Relaxed);
        }
        if step.is_service && question.request.api.is_http() {
            let output = Box::pin(Self::read_service(&job, answer)).await;
            end(output.as_ref().err());
            return Ok(Outcome::Complete(Box::new(StepOutput {
                source: Some(exchange),
                ..output?
            })));
        }
        let answer = answer.inspect_err(|error| end(Some(error)))?.on_end(end);
        if role == Role::LiveReply {
            self.adopt(&exchange);
            return Ok(Outcome::Live(answer));
        }
        let recording = Recording::of(answer, self.job).await?;
        let mut output = recording.read(job.client().api);
        (output.reply, output.source) =
            ((role == Role::Reply).then_some(recording), Some(exchange));
        let mut spent = self.spent.lock();
        *spent = spent.combine(output.usage, u32::saturating_add);
        Ok(Outcome::Complete(Box::new(output)))
    }

    /// Makes the reply's headers describe `source`, the call that wrote the reply.
    pub(super) fn adopt(&self, source: &Exchange) {
        let facts = source.note(|it| (it.model.clone(), it.dropped.clone(), it.truncated));
        self.job.exchange.note(|it| (it.model, it.dropped, it.truncated) = facts);
    }
}

impl StepOutput {
    pub fn of(text: impl Into<String>) -> Self {
        let (text, calls) = (text.into(), String::new());
        Self { text, calls, usage: Usage::NONE, reply: None, source: None }
    }
}

impl Recording {
    pub async fn of(answer: Answer, job: &Job) -> Result<Self> {
        let mut memory = job.reserve_memory();
        let mut pieces = match answer {
            Answer::Whole(bytes) => {
                return Ok(Self { bytes: counted(bytes, || memory)?, is_stream: false });
            }
            Answer::Stream(pieces) | Answer::Opaque(_, pieces) => pieces,
        };
        let mut collected = Collected::new(0);
        while let Some(piece) = pieces.next().await {
            let length = collected.push(piece?.events);
            if length > job.exchange.max_reply_bytes() {
                return Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
            }
            memory.resize(length)?;
        }
        Ok(Self { bytes: counted(collected.into(), || memory)?, is_stream: true })
    }

    pub fn into_answer(self) -> Answer {
        Answer::complete(self.bytes, self.is_stream)
    }

    /// Reads the text, the tool calls and the usage. Only the first of several choices is read.
    fn read(&self, api: Api) -> StepOutput {
        let (mut output, mut watcher) = (StepOutput::of(""), Watcher::new(api));
        let mut take = |json: &str| {
            watcher.read(json);
            api.read_content(json, &mut output.text, &mut output.calls);
        };
        match self.is_stream {
            true => api.framing().for_each(&self.bytes, |_, data| take(data)),
            false => take(&decode(&self.bytes)),
        }
        StepOutput { usage: watcher.consumed.reported.unwrap_or(Usage::NONE), ..output }
    }
}
