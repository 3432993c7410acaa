//! OpenAI, and the servers that copy its API.

#[cfg(test)]
mod tests;

use agentrouter_sdk::openai::{Api, LimitField, Provider, Replay, Rules};
use agentrouter_sdk::{Relayed, Request, Target};
use builtin_common::anthropic;
use serde::Deserialize;

/// What the options leave open comes from the catalogue.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenAi {
    max_tokens_field: Option<LimitField>,
    replay_reasoning: Option<bool>,
}

agentrouter_sdk::adapter!(OpenAi);

impl Provider for OpenAi {
    const DEFAULT_APIS: &[Api] = &[Api::Chat, Api::Completions, Api::Embeddings, Api::Rerank];
    const OPTIONAL_APIS: &[Api] = &[Api::Responses, Api::Messages];

    fn relay_messages(&self, target: &Target, request: &Request) -> Option<Relayed> {
        Some(anthropic::relay(target, request, self.call(target, Api::Messages)))
    }

    fn rules(&self, target: &Target) -> Rules {
        let rules = Rules::of(target);
        let replay = match self.replay_reasoning {
            Some(true) => Replay::ToolTurns,
            Some(false) => Replay::Never,
            None => rules.replay,
        };
        Rules { limit_field: self.max_tokens_field.unwrap_or(rules.limit_field), replay, ..rules }
    }
}
