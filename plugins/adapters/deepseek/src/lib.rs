//! DeepSeek: OpenAI's chat with thinking, fill-in-the-middle, and Anthropic's Messages.

mod history;
mod paths;
mod schema;
#[cfg(test)]
mod tests;
mod thinking;

use agentrouter_sdk::openai::{self, Api, Decoder, LimitField, Replay, Rules};
use agentrouter_sdk::pivot::{ChatRequest, Content};
use agentrouter_sdk::{Adapter, Call, Description, Failure, Relayed, Request, Target, Translation};
use builtin_common::anthropic;
use serde::Deserialize;

use thinking::Thinking;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeepSeek {
    /// Whether to accept a strict JSON schema, although DeepSeek cannot enforce it.
    loose_schemas: bool,
}

agentrouter_sdk::adapter!(DeepSeek);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    inputs: Option<Vec<String>>,
    usual_inputs: Vec<String>,
}

fn takes_images(target: &Target) -> bool {
    let facts = target.facts::<Facts>();
    facts.inputs.as_ref().unwrap_or(&facts.usual_inputs).iter().any(|input| input == "image")
}

fn rules(target: &Target, replay: Replay) -> Rules {
    Rules {
        limit_field: LimitField::MaxTokens,
        max_stops: Some(16),
        text_only: !takes_images(target),
        replay,
        needs_word_for_json: true,
        ..Rules::default()
    }
}

fn call(target: &Target, api: Api) -> Call {
    Call::new(paths::path(target, api))
}

impl Adapter for DeepSeek {
    const READS_SKELETONS: bool = true;

    builtin_common::decode_with!(Decoder);

    fn describe(&self, target: &Target) -> Result<Description, String> {
        let default = [Api::Chat, Api::Completions];
        Ok(Api::describe(target, &default, &[Api::Messages], |api| call(target, api)))
    }

    fn relay(&self, target: &Target, request: &Request) -> Result<Option<Relayed>, Failure> {
        let Some(api) = Api::named(&request.api()) else { return Ok(None) };
        if api == Api::Messages {
            return Ok(Some(anthropic::relay(target, request, call(target, api))));
        }
        if api == Api::Chat && schema::is_asked_for(request) {
            return Ok(None);
        }
        let rules = rules(target, Replay::Never);
        let mut relayed = openai::relay(target, request, api, call(target, api), &rules)?;
        if api == Api::Chat {
            let thinking = Thinking::of_relay(request);
            // `thinking` alone decides what becomes of the client's effort.
            relayed.edits.retain(|edit| edit.pointer != "/reasoning_effort");
            relayed.call.dropped.retain(|name| name != "reasoning_effort");
            history::repair(request, !thinking.is_off(), !rules.text_only, &mut relayed.edits)?;
            thinking.edit(&mut relayed);
        }
        Ok(Some(relayed))
    }

    fn chat(
        &self,
        target: &Target,
        _: &Request,
        mut chat: ChatRequest,
    ) -> Result<Translation<Decoder>, Failure> {
        let mut parts = chat.messages.iter().flat_map(|message| &message.content);
        if parts.any(|part| matches!(part.content, Content::File { .. })) {
            return Err(Failure::unsupported("files"));
        }
        let mut call = call(target, Api::Chat);
        call.dropped.extend(schema::move_to_prompt(&mut chat, self.loose_schemas)?);
        // DeepSeek may always call several tools at once.
        if chat.parallel_tool_calls.take() == Some(false) {
            call.dropped.push("parallel_tool_calls".to_owned());
        }
        let thinking = Thinking::take(&mut chat);
        let uses_tools =
            !chat.tools.is_empty() || chat.messages.iter().any(|turn| !turn.tool_calls.is_empty());
        let replay = if uses_tools && !thinking.is_off() { Replay::Always } else { Replay::Never };
        let mut body = openai::chat_body(target, chat, &rules(target, replay))?;
        thinking.write(&mut body);
        Ok(body.send(call))
    }
}
