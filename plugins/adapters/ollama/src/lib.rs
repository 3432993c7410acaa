//! Ollama's native API, which unlike its compatible routes can be told not to cut the input.

mod messages;
mod relay;
mod reply;
mod request;
mod schema;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use agentrouter_sdk::json::RawValue;
use agentrouter_sdk::pivot::{ChatRequest, CompletionRequest, EmbeddingsRequest};
use agentrouter_sdk::{Adapter, Call, Description, Failure, Relayed, Request, Target, Translation};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ollama {
    /// Seconds, or a duration such as `"10m"`.
    keep_alive: Option<Box<RawValue>>,
    /// Whether to think when the client does not say.
    think: Option<bool>,
    /// Sends a completion's prompt without the model's template, unless false. In the template
    /// it is a chat turn, which the model answers rather than continues.
    raw: Option<bool>,
    /// Defaults for Ollama's own `options`.
    #[serde(default)]
    parameters: BTreeMap<String, Box<RawValue>>,
}

agentrouter_sdk::adapter!(Ollama);

/// What an endpoint may end in besides the server's root, longer ones first.
const ROUTES: [&str; 8] = [
    "/api/chat",
    "/api/generate",
    "/api/embed",
    "/api/embeddings",
    "/v1/chat/completions",
    "/v1/completions",
    "/v1",
    "/api",
];

impl Adapter for Ollama {
    const READS_SKELETONS: bool = true;

    builtin_common::decode_with!(reply::Decoder);

    fn describe(&self, target: &Target) -> Result<Description, String> {
        let is_duration = |json: &str| json.starts_with('"') || json.parse::<f64>().is_ok();
        if self.keep_alive.as_ref().is_some_and(|value| !is_duration(value.get())) {
            return Err(r#"`keep_alive` must be seconds, or a duration such as "10m""#.to_owned());
        }
        if self.parameters.contains_key("num_ctx") && target.context_window().is_some() {
            return Err("`context_window` sets `num_ctx`: remove it from `parameters`".to_owned());
        }
        Ok(Description::new(&["ollama"], call(target, "/api/chat")))
    }

    fn relay(&self, target: &Target, request: &Request) -> Result<Option<Relayed>, Failure> {
        relay::edit(self, target, request).map(Some)
    }

    fn chat(
        &self,
        target: &Target,
        _: &Request,
        chat: ChatRequest,
    ) -> Result<Translation<Self::State>, Failure> {
        request::chat(self, target, chat)
    }

    fn completion(
        &self,
        target: &Target,
        _: &Request,
        completion: CompletionRequest,
    ) -> Result<Translation<Self::State>, Failure> {
        request::generate(self, target, completion)
    }

    fn embeddings(
        &self,
        target: &Target,
        _: &Request,
        embeddings: EmbeddingsRequest,
    ) -> Result<Translation<Self::State>, Failure> {
        request::embed(self, target, embeddings)
    }
}

fn call(target: &Target, route: &str) -> Call {
    let endpoint = target.path();
    let root = ROUTES.iter().find_map(|known| endpoint.strip_suffix(known));
    Call::new([root.unwrap_or(&endpoint), route].concat())
}
