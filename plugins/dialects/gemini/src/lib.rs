//! Google's Gemini API.

mod contents;
mod embeddings;
mod reply;
mod request;
mod schema;
mod signature;

use agentrouter_sdk::{Decoded, Dialect, Ending, Event, Failure, Next, Reply, Request, Sent};
use builtin_common::client::{Pieces, push_line};
use serde::{Deserialize, Serialize};

use reply::{Parts, response};

/// A stream being written.
pub struct GeminiApi {
    reply: Reply<State>,
    pieces: Pieces,
    parts: Parts,
}

agentrouter_sdk::dialect!(GeminiApi);

/// What the reply is to hold.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum State {
    Answer,
    AnswerAndThoughts,
    Vector,
    Vectors,
}

impl Dialect for GeminiApi {
    type State = State;

    const DESCRIPTION: &str = include_str!("api.json");

    fn decode_request(request: &Request) -> Result<Decoded<State>, Failure> {
        match request.api().as_str() {
            "gemini_embed" => embeddings::decode(&request.body(), State::Vector),
            "gemini_batch_embed" => embeddings::decode(&request.body(), State::Vectors),
            _ => request::decode(&request.skeleton(), request.streamed()),
        }
    }

    fn encode_reply(
        reply: Reply<State>,
        events: Vec<Event>,
        ending: Ending,
    ) -> Result<String, Failure> {
        if matches!(reply.state, State::Vector | State::Vectors) {
            return embeddings::encode(reply.state, &events);
        }
        let (mut parts, mut all) = (Parts::new(reply.state), Vec::new());
        Pieces::of_reply(events, |piece| all.extend(parts.write(piece)));
        all.extend(parts.finish(all.is_empty()));
        Ok(response(&reply, all, Some(ending)).write())
    }

    fn begin_stream(reply: Reply<State>, _: &mut String) -> Self {
        Self { parts: Parts::new(reply.state), reply, pieces: Pieces::default() }
    }

    fn encode_event(&mut self, event: Event, out: &mut String) {
        let mut parts = Vec::new();
        self.pieces.push(event, |piece| parts.extend(self.parts.write(piece)));
        if !parts.is_empty() {
            push_event(out, &response(&self.reply, parts, None).write());
        }
    }

    fn end_stream(&mut self, ending: Ending, out: &mut String) {
        let mut parts = Vec::new();
        self.pieces.finish(|piece| parts.extend(self.parts.write(piece)));
        parts.extend(self.parts.finish(parts.is_empty()));
        push_event(out, &response(&self.reply, parts, Some(ending)).write());
    }

    /// Google's clients cannot read a comment, and its JavaScript client notices an error only if
    /// that is bare JSON. Inside an event, it would take the error for an empty chunk.
    fn number_events(sent: &mut Sent, next: Next, out: &mut String) {
        sent.state = "begun".to_owned();
        match next {
            Next::KeepAlive => out.push_str("\n\n"),
            Next::Error(body) => push_line(out, &body),
            Next::Events(events) => events.iter().for_each(|data| push_event(out, data)),
        }
    }
}

fn push_event(out: &mut String, json: &str) {
    out.push_str("data: ");
    push_line(out, json);
    out.push('\n');
}
