//! Speaks OpenAI's chat API upstream, and adds a header.
//!
//! `Provider` supplies the relaying and translating. For an API of another shape, implement
//! `agentrouter_sdk::Adapter` instead.

use agentrouter_sdk::openai::{Api, Provider};
use agentrouter_sdk::{Call, Target};

const NAME: &str = "{{name}}";

/// The fields are the model's `options`.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upstream {}

impl Provider for Upstream {
    fn call(&self, target: &Target, api: Api) -> Call {
        Call::new(api.path(target)).with_header("x-adapter", NAME)
    }
}

agentrouter_sdk::adapter!(Upstream);

/// `cargo test` runs these natively, with no gateway.
#[cfg(test)]
mod tests {
    use agentrouter_sdk::{Event, Exchange, StopReason};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_conversation_goes_up_and_its_reply_comes_back() {
        let pivot = json!({ "messages": [{ "role": "user", "content": "Hi" }] });
        let exchange = Exchange::<Upstream>::new(&Target::new("small"), "chat", pivot).unwrap();
        assert_eq!(exchange.call.headers, [("x-adapter".to_owned(), NAME.to_owned())]);
        assert_eq!(exchange.body["model"], "small");

        let choice = json!({ "message": { "content": "Hello" }, "finish_reason": "stop" });
        let events = exchange.reply(json!({ "choices": [choice] })).unwrap();
        assert_eq!(events, [Event::Text("Hello".into()), Event::Stop(StopReason::EndTurn)]);
    }
}
