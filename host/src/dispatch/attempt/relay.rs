//! Serves a request on a model that speaks the client's API. The request goes up with the adapter's
//! edits, and the reply comes back with the model's name changed and its tool calls mended.

use std::borrow::Cow;

use bytes::Bytes;
use http::StatusCode;

use super::mending::Mender;
use super::stream::{self, Frames, Progress, Source};
use super::{Attempt, has_content_type};
use crate::core::api::{Consumed, Framing, Seen, Watcher};
use crate::core::error::{Error, Kind, Result};
use crate::core::request::no_answer;
use crate::core::wit::adapting::Relayed;
use crate::dispatch::answer::Answer;
use crate::wire::{decode, range_in};

pub async fn relay(attempt: &Attempt, relayed: Relayed) -> Result<Answer> {
    let (request, Relayed { mut call, edits, failing_reasons }) = (&attempt.job.request, relayed);
    let (head, mut body) =
        attempt.post(&mut call, attempt.model.edited(request, &edits)?).await?.into_parts();
    let (watcher, framing) = (Watcher::new(request.api), request.api.framing());
    let mut reader = Reader { attempt: attempt.clone(), watcher, failing_reasons };
    // Servers of NDJSON often call it JSON, and one whole object is such a stream too.
    let is_whole = framing == Framing::Sse && has_content_type(&head.headers, "application/json");
    if let Some(stream) =
        request.api.description().stream.as_ref().filter(|_| request.streamed() && !is_whole)
    {
        let relay = Relay {
            reader,
            mender: Mender::new(&attempt.job, false),
            framing,
            closing: stream.closing.as_bytes(),
            frames: Frames::new(body, framing.framer()),
            progress: Progress::default(),
            choices_left: request.choices(),
            has_stop: false,
            wants_usage: request.flag(&stream.usage_flag, stream.usage_flag.is_none()),
        };
        return Box::pin(stream::begin(relay)).await;
    }

    let body = attempt.read_whole(&mut body).await?;
    let json = decode(&body);
    let json = json.trim_start_matches('\u{feff}');
    let read = reader.read(json).map(|(seen, pieces)| {
        let mut mended = String::new();
        Mender::new(&attempt.job, true).mend(json, &seen, pieces, |it| mended = it.concat());
        (seen.output || seen.stops_early, !seen.stops.is_empty(), mended)
    });
    let (has_answer, has_stop, json) = match read {
        Ok(read) => read,
        Err(fault) => return Err(Box::pin(reader.explain(fault)).await),
    };
    reader.update_meter(true);
    match (has_answer, has_stop) {
        (true, _) => {}
        (false, true) => Box::pin(request.check_empty_answer()).await?,
        (false, false) => return Err(no_answer()),
    }
    match request.streamed() {
        // A client that reads events would find none, and take that for an empty answer.
        true => Err(Error::upstream(Kind::Unavailable, "did not stream its reply")),
        false => Ok(Answer::Whole(Bytes::from(json))),
    }
}

/// Reads the events, or the whole body, of one attempt's reply.
struct Reader {
    attempt: Attempt,
    watcher: Watcher,
    failing_reasons: Vec<String>,
}

enum Fault {
    Known(Error),
    /// An error under status 200, for the adapter to read.
    Reported(String),
}

impl Reader {
    /// Returns what the JSON holds, and its text with the target's name as the model's.
    fn read<'a>(
        &'a mut self,
        json: &'a str,
    ) -> std::result::Result<(Seen<'a>, [&'a str; 3]), Fault> {
        let failed = |what: &str| Fault::Known(Error::upstream(Kind::Unavailable, what));
        let seen = self
            .watcher
            .read(json)
            .ok_or_else(|| failed("sent something that its API does not allow"))?;
        if seen.error {
            return Err(Fault::Reported(json.to_owned()));
        }
        if let Some(reason) = seen.stops.first() {
            self.attempt.meter.stopped(reason);
        }
        let is_failing = |reason: &&Cow<str>| self.failing_reasons.iter().any(|it| it == *reason);
        if let Some(reason) = seen.stops.iter().find(is_failing) {
            return Err(failed(&format!("gave up with `{reason}`")));
        }
        for signature in &seen.signatures {
            self.attempt.model.view.remember(signature);
        }
        let pieces = match seen.model.map(|model| range_in(json, model)) {
            Some(model) => {
                [&json[..model.start], &self.attempt.target().quoted_name, &json[model.end..]]
            }
            None => [json, "", ""],
        };
        Ok((seen, pieces))
    }

    fn update_meter(&mut self, is_finished: bool) {
        self.attempt.meter.itemize(self.watcher.take_billing());
        self.attempt.meter.update(Consumed { is_finished, ..self.watcher.consumed });
    }

    async fn explain(&self, fault: Fault) -> Error {
        match fault {
            Fault::Known(error) => error,
            Fault::Reported(json) => self.attempt.decode_error(StatusCode::OK, &json).await,
        }
    }
}

struct Relay {
    reader: Reader,
    mender: Mender,
    framing: Framing,
    /// The API's last event, for an upstream that finished but left it out.
    closing: &'static [u8],
    frames: Frames,
    progress: Progress,
    choices_left: usize,
    has_stop: bool,
    /// The adapter asks for usage whether or not the client did.
    wants_usage: bool,
}

impl Relay {
    fn forward(&mut self, out: &mut Vec<u8>) -> std::result::Result<(), Fault> {
        out.reserve(self.frames.framer.pending() + self.frames.framer.pending() / 8);
        while !self.progress.ended
            && let Some(frame) = self.frames.framer.next_frame()
        {
            let (seen, pieces) = self.reader.read(&frame.data)?;
            self.choices_left = self.choices_left.saturating_sub(seen.stops.len());
            self.has_stop |= !seen.stops.is_empty();
            self.progress.output |= seen.output || seen.stops_early;
            // Some servers ignore `n`, or give no finish reason, and still end properly.
            self.progress.stopped |= (self.choices_left == 0 && self.has_stop)
                || (seen.end && (self.progress.output || self.has_stop));
            self.progress.ended = seen.end;
            let is_unwanted =
                (seen.usage_only && !self.wants_usage) || (seen.end && !self.progress.stopped);
            if !is_unwanted {
                let write =
                    |pieces: &[&str]| self.framing.write(out, frame.event.as_deref(), pieces);
                self.mender.mend(&frame.data, &seen, pieces, write);
            }
        }
        Ok(())
    }

    async fn read(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        self.frames.fill(&self.reader.attempt, self.progress).await;
        let forwarded = self.forward(out);
        self.reader.update_meter(self.progress.stopped);
        match forwarded {
            // What follows a whole reply cannot spoil it.
            Err(Fault::Known(_)) if self.progress.stopped => {}
            Err(fault) => return Err(Box::pin(self.reader.explain(fault)).await),
            Ok(()) => {}
        }
        let is_complete = self.frames.is_complete(self.progress).await?;
        if is_complete && !self.progress.output {
            Box::pin(self.reader.attempt.job.request.check_empty_answer()).await?;
        }
        if is_complete && !self.progress.ended {
            out.extend_from_slice(self.closing);
        }
        Ok(is_complete)
    }
}

impl Source for Relay {
    async fn advance(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        let outcome = self.read(out).await;
        if outcome.is_err()
            && let Some(event) = self.mender.remainder()
        {
            self.framing.write(out, None, &[&event]);
        }
        outcome
    }

    fn progress(&self) -> Progress {
        self.progress
    }
}
