//! The bodies of translated chat, completion and embeddings requests.

use super::thinking::{Thinking, common_efforts};
use super::{Decoder, LimitField, Replay, Rules, ThinkTags, Writer, issued};
use crate::json::{Fields, Json, Text};
use crate::pivot::{
    ChatRequest, CompletionRequest, EmbeddingsRequest, Message, ToolChoice, dropped_hints,
};
use crate::{Call, Failure, Framing, Target, ToolNames, Translation, clamp_output, object};

const SAMPLING: &[&str] = &["temperature", "top_p", "presence_penalty", "frequency_penalty"];

/// OpenAI refuses a longer `user`, and some agents put a whole JSON document there.
const MAX_USER_BYTES: usize = 64;

/// A translated request, which an adapter may add to before sending it.
#[derive(Debug)]
pub struct Body<'a> {
    pub json: Json<'a>,
    pub stream: bool,
    /// The hints that were left out.
    pub dropped: Vec<String>,
    names: ToolNames,
    tags: ThinkTags,
}

impl<'a> Body<'a> {
    /// Moves the `known` fields and the rules' own from `rest` to `json`, and drops the others.
    pub(super) fn new(
        target: &Target,
        mut json: Json<'a>,
        stream: bool,
        mut rest: Fields<'a>,
        known: &[&[&'static str]],
        writer: Writer,
    ) -> Result<Self, Failure> {
        let Writer { rules, names, mut dropped } = writer;
        for name in known.iter().copied().flatten().chain(rules.extra_fields) {
            json.insert(*name, rest.take_for(target, name));
        }
        match rest.take::<Text>("user")? {
            Some(user) if user.decode().len() > MAX_USER_BYTES => dropped.push("user".to_owned()),
            Some(_) if !target.may_send("user", "") => dropped.push("user".to_owned()),
            user => json.insert("user", user),
        }
        dropped.extend(dropped_hints(rest)?);
        Ok(Self { json, stream, dropped, names, tags: ThinkTags::default() })
    }

    /// The translation, whose state is a [`Decoder`] or is made from one.
    pub fn send<State: From<Decoder>>(mut self, call: Call) -> Translation<State> {
        let tags = std::mem::take(&mut self.tags);
        self.send_with(call, |names| Decoder::new(names).with_tags(tags).into())
    }

    /// The translation, with any state.
    pub fn send_with<State>(
        self,
        mut call: Call,
        state: impl FnOnce(ToolNames) -> State,
    ) -> Translation<State> {
        call.dropped.extend(self.dropped);
        let framing = if self.stream { Framing::Sse } else { Framing::Whole };
        Translation::Send { call, body: self.json.write(), framing, state: state(self.names) }
    }
}

/// The body for `/chat/completions`.
pub fn chat_body<'a>(
    target: &Target,
    mut chat: ChatRequest<'a>,
    rules: &Rules,
) -> Result<Body<'a>, Failure> {
    issued::keep_own(target, &mut chat.messages);
    rules.ask_for_json(&mut chat);
    let mut writer = Writer::new(*rules);
    let forces_tool = chat.tool_choice.as_ref().is_some_and(ToolChoice::is_forced);
    let asked = chat.reasoning_effort.as_deref();
    let thinking = Thinking::new(target, rules, asked, forces_tool, common_efforts());
    report_lost_reasoning(&chat, thinking.is_lost, &mut writer);
    let samples = rules.reasoning.allows_sampling(thinking.effort.as_deref());
    let sampling = if samples { SAMPLING } else { &[] };
    let has_reasoning = |turn: &Message| !turn.tool_calls.is_empty() && !turn.reasoning.is_empty();
    if rules.replay == Replay::ToolTurns
        && chat.messages.iter().any(has_reasoning)
        && !target.may_send("reasoning_content", "")
    {
        writer.rules.replay = Replay::Never;
    }
    let tool_choice = writer.tool_choice(chat.tool_choice, &chat.tools)?;
    let parallel_tool_calls = chat.parallel_tool_calls.filter(|allowed| {
        !chat.tools.is_empty() && (!allowed || target.may_send("parallel_tool_calls", "true"))
    });
    let mut json = object! {
        "model": target.model(),
        "messages": writer.messages(chat.messages)?,
        "tools": writer.tools(chat.tools),
        "tool_choice": tool_choice,
        "parallel_tool_calls": parallel_tool_calls,
        "response_format": chat.response_format,
        "stop": stops(chat.stop, rules)?,
    };
    thinking.write(rules, &mut json);
    let limit_field = match rules.limit_field {
        LimitField::MaxTokens | LimitField::PreferOlder => "max_tokens",
        LimitField::MaxCompletionTokens | LimitField::PreferNewer => "max_completion_tokens",
    };
    json.insert(limit_field, clamp_output(target, chat.max_tokens));
    ask_for_stream(target, &mut json, chat.stream);
    let body = Body::new(target, json, chat.stream, chat.rest, &[sampling, &["seed"]], writer)?;
    Ok(Body { tags: ThinkTags::new(target), ..body })
}

/// The body for `/completions`.
pub fn completion_body<'a>(
    target: &Target,
    completion: CompletionRequest<'a>,
    rules: &Rules,
) -> Result<Body<'a>, Failure> {
    let mut json = object! {
        "model": target.model(),
        "prompt": completion.prompt,
        "suffix": completion.suffix,
        "stop": stops(completion.stop, rules)?,
        "max_tokens": clamp_output(target, completion.max_tokens),
    };
    ask_for_stream(target, &mut json, completion.stream);
    let known = [SAMPLING, &["seed", "logit_bias"]];
    Body::new(target, json, completion.stream, completion.rest, &known, Writer::new(*rules))
}

/// The body for `/embeddings`.
pub fn embeddings_body<'a>(
    target: &Target,
    embeddings: EmbeddingsRequest<'a>,
) -> Result<Body<'a>, Failure> {
    let json = object! { "model": target.model(), "input": embeddings.input };
    Body::new(target, json, false, embeddings.rest, &[&["dimensions"]], Writer::default())
}

/// OpenAI's APIs have no field for a budget in tokens.
pub(super) fn report_lost_reasoning(chat: &ChatRequest, is_effort_lost: bool, writer: &mut Writer) {
    if chat.reasoning_budget.is_some() {
        writer.drop_hint("reasoning_budget");
    }
    if is_effort_lost {
        writer.drop_hint("reasoning_effort");
    }
}

fn stops<'a>(stops: Vec<Text<'a>>, rules: &Rules) -> Result<Json<'a>, Failure> {
    match rules.max_stops {
        Some(most) if stops.len() > most => {
            Err(Failure::unsupported(format_args!("more than {most} stop strings"))
                .with_param("stop"))
        }
        _ => Ok(Json::from(stops).unless_empty()),
    }
}

fn ask_for_stream(target: &Target, json: &mut Json, stream: bool) {
    if stream {
        json.insert("stream", true);
        let options =
            target.may_send("stream_options", "").then(|| object! { "include_usage": true });
        json.insert("stream_options", options);
    }
}
