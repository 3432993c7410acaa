//! Serves a request on a model that does not speak the client's API. The dialect's pivot goes
//! through the adapter, and the adapter's events come back through the dialect.

use bytes::Bytes;
use http::StatusCode;

use super::call_ids::CallIds;
use super::stream::{self, Frames, Progress, Source};
use super::text_calls::Recovery;
use super::{Attempt, has_content_type};
use crate::core::api::Consumed;
use crate::core::error::{Error, Kind, Result};
use crate::core::ids::unix_seconds;
use crate::core::wit::adapting::{Translated, Translation};
use crate::core::wit::translating::{Ending, Reply};
use crate::core::wit::types::{Event, StopReason, ToolArguments, Usage};
use crate::core::workers;
use crate::dispatch::answer::Answer;
use crate::plugin::{Decoder, Encoder};
use crate::store::money;

pub async fn translate(attempt: &Attempt) -> Result<Answer> {
    let (model, exchange, request) = (&attempt.model, &attempt.job.exchange, &attempt.job.request);
    let (model, translated) = (model.clone(), request.clone());
    let offers = attempt.offers.clone();
    let translating = async move { model.translate_with(&translated, Some(&offers)).await };
    let translation = workers::offload_if_large(request.body.len(), translating).await;
    let pivot = request.pivot().await?;
    exchange.note(|record| record.dropped.clone_from(&pivot.dropped));
    let feed = match translation? {
        Translation::Answer(events) => Feed::Whole(events),
        Translation::Send(translated) => call(attempt, translated).await?,
    };
    let mut events = Events::new(attempt, feed, Recovery::new(pivot));
    let client = attempt.job.client();
    let dialect = exchange.snapshot.dialects.of(client.api)?;
    let reply = Reply {
        id: exchange.id.clone(),
        model: attempt.target().name.clone(),
        created: unix_seconds(),
        state: client.pivot().await?.state.clone(),
    };
    if request.streamed() {
        let (encoder, opening) = dialect.begin_stream(&reply).await?;
        return stream::begin(Translating { events, encoder, opening }).await;
    }
    let (mut content, mut memory) = (Vec::new(), attempt.job.reserve_memory());
    while !events.advance(&mut content).await? {
        memory.resize(events.content_bytes + size_of_val(&*content))?;
        if events.content_bytes > attempt.max_reply_bytes() {
            return Err(Error::upstream(Kind::Unavailable, "sent a reply that is too large"));
        }
    }
    Ok(Answer::Whole(dialect.encode_reply(&reply, &content, events.ending().await?).await?.into()))
}

async fn call(attempt: &Attempt, translated: Translated) -> Result<Feed> {
    let (adapter, Translated { mut call, body, framing, state }) =
        (&attempt.model.adapter, translated);
    let sent = Bytes::from(body);
    let posted = attempt.post(&mut call, sent.clone().into()).await;
    let reply = posted.map_err(|error| attempt.model.blame_for_body(error, &call, &sent))?;
    drop(sent);
    let (head, mut body) = reply.into_parts();
    let Some(framer) = framing.framer(has_content_type(&head.headers, "application/json")) else {
        let body = attempt.read_whole(&mut body).await?;
        let (events, billing) = attempt.model.decode_reply(&state, &body).await?;
        attempt.meter.itemize(billing);
        return Ok(Feed::Whole(events));
    };
    Ok(Feed::Streamed(Box::new(Frames::new(body, framer)), adapter.begin_stream(&state).await?))
}

/// A reply that ends with no `stop` was either cut by the provider or misread by the adapter.
fn or_forgot_stop(attempt: &Attempt, error: Error) -> Error {
    let (said, name) =
        (error.cause.as_deref().unwrap_or_default(), &attempt.model.adapter.loaded().name);
    let cause = format!("{said}, or else the adapter `{name}` left out the `stop` event");
    error.with_cause(cause)
}

enum Feed {
    Whole(Vec<Event>),
    Streamed(Box<Frames>, Decoder),
}

/// An adapter's events, checked and put in the form that dialects are promised.
struct Events {
    attempt: Attempt,
    feed: Feed,
    progress: Progress,
    has_calls: bool,
    /// Content has come since the last `stop`.
    ran_on: bool,
    stop: StopReason,
    usage: Option<Usage>,
    consumed: Consumed,
    ids: CallIds,
    recovery: Option<Recovery>,
    content_bytes: usize,
}

impl Events {
    fn new(attempt: &Attempt, feed: Feed, recovery: Option<Recovery>) -> Self {
        Self {
            attempt: attempt.clone(),
            feed,
            progress: Progress::default(),
            has_calls: false,
            ran_on: false,
            stop: StopReason::EndTurn,
            usage: None,
            consumed: Consumed::default(),
            ids: CallIds::new(&attempt.job),
            recovery,
            content_bytes: 0,
        }
    }

    /// Appends the content of the next read. True once the reply is complete.
    async fn advance(&mut self, content: &mut Vec<Event>) -> Result<bool> {
        let outcome = self.read(content).await;
        if let Some(recovery) = self.recovery.as_mut().filter(|_| !matches!(outcome, Ok(false))) {
            let is_finished = matches!(self.stop, StopReason::EndTurn | StopReason::ToolCalls);
            self.has_calls |= recovery.end_events(is_finished && outcome.is_ok(), content);
        }
        outcome
    }

    async fn read(&mut self, content: &mut Vec<Event>) -> Result<bool> {
        let events = match &mut self.feed {
            Feed::Whole(events) => std::mem::take(events),
            Feed::Streamed(frames, decoder) => {
                frames.fill(&self.attempt, self.progress).await;
                let events = self.attempt.model.decode_frames(decoder, &mut frames.framer).await?;
                self.attempt.meter.itemize(decoder.take_billing());
                events
            }
        };
        content.reserve(events.len());
        // One read cannot hold more content than this, so the adapter must have made up any excess.
        let most = self.content_bytes + self.attempt.max_reply_bytes();
        let has_count = events.iter().any(|event| matches!(event, Event::Usage(_)));
        let absorbed: Result<()> = events.into_iter().try_for_each(|event| {
            match (self.absorb(event, most)?, &mut self.recovery) {
                (Some(event), Some(recovery)) => recovery.pass(event, content),
                (event, _) => content.extend(event),
            }
            Ok(())
        });
        // An adapter may put a frame's count before that frame's output. Such a count is near the
        // estimate, while one from the start of a stream is not.
        let counted = self.usage.filter(|_| has_count).map(|usage| usage.output_tokens);
        if counted.is_some_and(|counted| counted >= self.consumed.estimated_output / 2)
            || matches!(self.feed, Feed::Whole(_))
        {
            self.consumed.is_count_stale = false;
        }
        self.attempt.meter.update(Consumed { is_finished: self.progress.stopped, ..self.consumed });
        absorbed?;
        let is_complete = match &mut self.feed {
            Feed::Streamed(frames, _) if frames.has_failed() => {
                frames.is_complete(self.progress).await?
            }
            Feed::Streamed(frames, _) => {
                let is_complete = frames.is_complete(self.progress).await;
                is_complete.map_err(|error| or_forgot_stop(&self.attempt, error))?
            }
            Feed::Whole(_) if self.progress.stopped => true,
            Feed::Whole(_) => {
                let error = Error::upstream(Kind::Unavailable, "sent an unfinished reply");
                return Err(or_forgot_stop(&self.attempt, error));
            }
        };
        // Some providers do this too, so the content is passed on.
        if is_complete && self.ran_on {
            let (id, plugin) =
                (&self.attempt.job.exchange.id, &self.attempt.model.adapter.loaded().name);
            tracing::warn!(id, plugin, "the adapter sent text or a tool call after `stop`");
        }
        if is_complete && !self.progress.output {
            Box::pin(self.attempt.job.request.check_empty_answer()).await?;
        }
        Ok(is_complete)
    }

    /// Returns the event if it is content.
    fn absorb(&mut self, mut event: Event, most_content_bytes: usize) -> Result<Option<Event>> {
        let text = match &mut event {
            _ if self.progress.ended => return Ok(None),
            Event::Text(text) | Event::Reasoning(text) => text,
            Event::Embedding(embedding) => &embedding.vector,
            Event::Signature(signature) => {
                if !signature.is_empty() {
                    *signature = self.attempt.model.view.seal(signature);
                }
                signature
            }
            Event::ToolCall(call) => {
                self.has_calls = true;
                if let Some(id) = self.ids.replacement(&call.id) {
                    call.id = id;
                }
                &call.name
            }
            Event::ToolArguments(arguments) => &arguments.text,
            Event::Usage(usage) => {
                self.consumed.report(Some((*usage).into()));
                self.usage = Some(*usage);
                return Ok(None);
            }
            Event::Stop(reason) => {
                (self.stop, self.progress.stopped, self.ran_on) = (*reason, true, false);
                // These reasons explain a lack of output, so no other model is to take over.
                self.progress.output |=
                    matches!(reason, StopReason::Length | StopReason::ContentFilter);
                return Ok(None);
            }
            Event::End => {
                self.progress.ended = true;
                return Ok(None);
            }
            Event::Error(failure) => {
                return Err(self.attempt.blame(StatusCode::OK, failure.clone().into()));
            }
        };
        if text.is_empty() {
            return Ok(None);
        }
        self.content_bytes += text.len();
        self.ran_on |= self.progress.stopped && !matches!(event, Event::Signature(_));
        if self.content_bytes > most_content_bytes {
            return Err(self.attempt.model.adapter.fault("its events are too large"));
        }
        if let Event::Text(text)
        | Event::Reasoning(text)
        | Event::ToolArguments(ToolArguments { text, .. }) = &event
        {
            self.consumed.generate(text);
        }
        self.progress.output = true;
        Ok(Some(event))
    }

    /// Agents decide when to compact from the usage, so a provider's silence gets an estimate.
    async fn ending(&mut self) -> Result<Ending> {
        let usage = match self.usage {
            Some(usage) => usage,
            None => {
                let input_tokens = self.attempt.job.request.pivot().await?.tokens();
                let output_tokens = self.consumed.estimated_output;
                money::Usage { input_tokens, output_tokens, ..money::Usage::NONE }.into()
            }
        };
        let reason = match self.stop {
            StopReason::EndTurn | StopReason::ToolCalls if !self.has_calls => StopReason::EndTurn,
            StopReason::EndTurn => StopReason::ToolCalls,
            other => other,
        };
        self.attempt.meter.stopped(match reason {
            StopReason::EndTurn => "stop",
            StopReason::Length => "length",
            StopReason::ToolCalls => "tool_calls",
            StopReason::ContentFilter => "content_filter",
        });
        Ok(Ending { reason, usage })
    }
}

struct Translating {
    events: Events,
    encoder: Encoder,
    /// The dialect's first events, until they are sent.
    opening: String,
}

impl Source for Translating {
    async fn advance(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let mut content = Vec::new();
        let outcome = self.events.advance(&mut content).await;
        out.extend_from_slice(std::mem::take(&mut self.opening).as_bytes());
        // The client still gets the content that came before an error.
        if !content.is_empty() {
            out.extend_from_slice(self.encoder.encode(&content).await?.as_bytes());
        }
        if outcome.clone()? {
            let ending = Box::pin(self.events.ending()).await?;
            out.extend_from_slice(self.encoder.end(ending).await?.as_bytes());
        }
        outcome
    }

    fn progress(&self) -> Progress {
        self.events.progress
    }
}
