//! Ollama's native API.

mod messages;
mod reply;
mod request;
mod schema;

use agentrouter_sdk::{
    Decoded, Dialect, Ending, Event, Failure, Next, Reply, Request, Sent, object,
};
use builtin_common::client::{Pieces, push_line, vectors};
use serde::{Deserialize, Serialize};

use reply::{Line, Writer};

/// A stream being written.
pub struct OllamaApi {
    pieces: Pieces,
    writer: Writer,
}

agentrouter_sdk::dialect!(OllamaApi);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct State {
    route: Route,
    /// The client has asked for no thinking, which not every model can do without.
    hides_thinking: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Route {
    Chat,
    Generate,
    Embed,
}

impl Route {
    fn of(api: &str) -> Self {
        match api {
            "ollama_generate" => Self::Generate,
            "ollama_embed" => Self::Embed,
            _ => Self::Chat,
        }
    }
}

impl Dialect for OllamaApi {
    type State = State;

    const DESCRIPTION: &str = include_str!("api.json");

    fn decode_request(request: &Request) -> Result<Decoded<State>, Failure> {
        match Route::of(&request.api()) {
            Route::Chat => request::chat(&request.skeleton()),
            Route::Generate => request::generate(&request.body()),
            Route::Embed => request::embed(&request.body()),
        }
    }

    fn encode_reply(
        reply: Reply<State>,
        events: Vec<Event>,
        ending: Ending,
    ) -> Result<String, Failure> {
        if reply.state.route == Route::Embed {
            let (model, tokens) = (reply.model, ending.usage.input_tokens);
            let body = object! { "model": model, "embeddings": vectors(&events)?, "prompt_eval_count": tokens };
            return Ok(body.write());
        }
        let (mut writer, mut line) =
            (Writer::new(reply.state, reply.model, reply.created), Line::default());
        Pieces::of_reply(events, |piece| writer.add(piece, &mut line));
        Ok(writer.write(line, Some(ending)))
    }

    fn begin_stream(reply: Reply<State>, _: &mut String) -> Self {
        Self {
            pieces: Pieces::default(),
            writer: Writer::new(reply.state, reply.model, reply.created),
        }
    }

    fn encode_event(&mut self, event: Event, out: &mut String) {
        let mut line = Line::default();
        self.pieces.push(event, |piece| self.writer.add(piece, &mut line));
        self.writer.push(line, out);
    }

    /// Some clients stop at the line that is `done` without reading its message.
    fn end_stream(&mut self, ending: Ending, out: &mut String) {
        let mut line = Line::default();
        self.pieces.finish(|piece| self.writer.add(piece, &mut line));
        self.writer.push(line, out);
        push_line(out, &self.writer.write(Line::default(), Some(ending)));
    }

    /// Clients parse every line, even a blank one, so a keep-alive is a piece with no text.
    fn number_events(sent: &mut Sent, next: Next, out: &mut String) {
        sent.state = "begun".to_owned();
        match next {
            Next::KeepAlive => {
                let state = State { route: Route::of(&sent.api), hides_thinking: true };
                let writer = Writer::new(state, sent.model.clone(), sent.created);
                push_line(out, &writer.write(Line::default(), None));
            }
            Next::Error(body) => push_line(out, &body),
            Next::Events(events) => events.iter().for_each(|data| push_line(out, data)),
        }
    }
}
