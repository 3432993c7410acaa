//! Anthropic's Messages API: relayed for clients that speak it, translated for the others.

mod messages;
mod reply;
mod request;
mod schema;
#[cfg(test)]
mod tests;
mod thinking;
mod tools;

use agentrouter_sdk::pivot::ChatRequest;
use agentrouter_sdk::{
    Adapter, Credential, Description, Event, Failure, FailureKind, Frame, Relayed, Request, Target,
    Translation, anthropic, operation_path,
};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Anthropic {
    /// By default, read from the model's id.
    thinking: Option<anthropic::ThinkingStyle>,
}

agentrouter_sdk::adapter!(Anthropic);

/// An account out of credit or over its spending limit gets a plain 400 with these words.
const BILLING: [&str; 2] = ["credit balance is too low", "API usage limits"];

/// How a model refuses what others take, such as a forced call or a prefilled answer.
const MODEL_LACKS: [&str; 3] =
    ["not supported for this model", "not supported on this model", "This model does not support"];

impl Adapter for Anthropic {
    type State = reply::Decoder;

    fn describe(&self, target: &Target) -> Result<Description, String> {
        Ok(Description {
            default_apis: vec!["messages".to_owned()],
            optional_apis: Vec::new(),
            probe_path: Some(path(target)),
            credential: credential(),
        })
    }

    fn relay(&self, target: &Target, request: &Request) -> Result<Option<Relayed>, Failure> {
        let mut relayed = anthropic::relay(target, request, path(target))?;
        relayed.call.credential = credential();
        Ok(Some(relayed))
    }

    fn chat(
        &self,
        target: &Target,
        _: &Request,
        chat: ChatRequest,
    ) -> Result<Translation<Self::State>, Failure> {
        request::translate(target, self.thinking, chat)
    }

    fn decode_reply(
        state: Self::State,
        body: &str,
        events: &mut Vec<Event>,
    ) -> Result<(), Failure> {
        state.reply(body, events)
    }

    fn decode_frame(
        state: &mut Self::State,
        frame: &Frame,
        events: &mut Vec<Event>,
    ) -> Result<(), Failure> {
        state.frame(&frame.data, events)
    }

    fn decode_error(status: u16, body: &str) -> Failure {
        let mut failure = Failure::from_reply(status, body);
        if status == 400 && BILLING.iter().any(|words| failure.message.contains(words)) {
            failure.kind = FailureKind::Denied;
        }
        failure.unsupported_if_it_says(&MODEL_LACKS)
    }
}

fn path(target: &Target) -> String {
    operation_path(&target.path(), "/v1", &["/messages/count_tokens", "/messages"], "/messages")
}

fn credential() -> Credential {
    Credential::Header("x-api-key".to_owned())
}
