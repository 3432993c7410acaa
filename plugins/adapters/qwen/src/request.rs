//! Turns the pivot into DashScope's `input` and `parameters`.

use agentrouter_sdk::json::Json;
use agentrouter_sdk::openai::Writer;
use agentrouter_sdk::pivot::{
    ChatRequest, Content, Message, Part, Reasoning, ToolChoice, dropped_hints,
};
use agentrouter_sdk::{
    Call, Failure, Framing, Target, ToolNames, Translation, clamp_output, object,
};

use crate::Qwen;
use crate::model::{Model, Service, Thinking};
use crate::reply::Decoder;

/// Agents ask for this much or more to mean "no limit". DashScope refuses a value past the
/// model's own limit, which is also its default.
const AGENT_MAX_TOKENS: u32 = 32_000;

/// Every thinking model takes a budget of this size.
const MAX_BUDGET: u32 = 32_768;

/// DashScope refuses a client's tool that has the name of one of its built-in tools.
const RESERVED_TOOLS: &[&str] = &["search"];

const SAMPLING: &[(&str, &str)] = &[
    ("top_p", "top_p"),
    ("presence_penalty", "presence_penalty"),
    ("repetition_penalty", "repetition_penalty"),
    ("seed", "seed"),
    ("enable_search", "enable_search"),
];

/// DashScope's range of temperatures excludes 2, which OpenAI allows.
const MAX_TEMPERATURE: f64 = 1.99;

pub fn translate(
    options: &Qwen,
    target: &Target,
    mut chat: ChatRequest,
) -> Result<Translation<Decoder>, Failure> {
    let has_images = !chat.messages.iter().all(Message::is_text_only);
    let service = Service::for_chat(target, options.multimodal, has_images);
    let mut carried = vec!["response_format.description"];
    carried.extend(options.explicit_cache.then_some("cache_control"));
    let mut dropped = chat.nested_hints(&carried);

    let mut writer = Writer { names: ToolNames::avoiding(RESERVED_TOOLS), ..Writer::default() };
    (writer.rules.text_only, writer.rules.needs_word_for_json) = (service == Service::Text, true);
    writer.rules.ask_for_json(&mut chat);

    let mut parameters = object! { "result_format": "message" };
    let model = Model::of(target);
    let thinking = options.thinking.unwrap_or(model.thinking);
    let thinks = add_thinking(&mut chat, model, thinking, &mut parameters, &mut dropped)?;
    // Many models refuse to think without streaming.
    let stream = chat.stream || thinks || model.streams_only;
    parameters.insert("incremental_output", stream.then_some(true));

    let unbounded =
        target.max_output_tokens().is_none() && chat.max_tokens >= Some(AGENT_MAX_TOKENS);
    dropped.extend(unbounded.then(|| "max_tokens".to_owned()));
    parameters.insert("max_tokens", clamp_output(target, chat.max_tokens).filter(|_| !unbounded));
    parameters.insert("stop", Json::from(chat.stop).unless_empty());
    parameters.insert("response_format", chat.response_format);
    let temperature = chat.rest.take::<f64>("temperature")?;
    parameters.insert("temperature", temperature.map(|value| value.min(MAX_TEMPERATURE)));
    parameters.insert("top_k", chat.rest.take_count("top_k")?);
    chat.rest.carry(SAMPLING, &mut parameters);
    dropped.extend(dropped_hints(chat.rest)?);

    // Only some models take `required`, but all take a tool's name.
    let choice = match (chat.tool_choice, chat.tools.as_slice()) {
        (Some(ToolChoice::Required), [only]) => Some(ToolChoice::Named(only.name.clone())),
        (choice, _) => choice,
    };
    parameters.insert("tool_choice", writer.tool_choice(choice, &chat.tools)?);
    // DashScope's default is one call at a time, unlike that of every client API.
    let parallel = chat.parallel_tool_calls.unwrap_or(true);
    parameters.insert("parallel_tool_calls", (!chat.tools.is_empty()).then_some(parallel));
    chat.tools.iter_mut().for_each(|tool| tool.strict = None);
    parameters.insert("tools", writer.tools(chat.tools));

    let mut messages = Vec::new();
    for mut message in writer.arrange(chat.messages)? {
        let content = content(&mut message, service, options.explicit_cache)?;
        messages.push(writer.message_with(Message { name: None, ..message }, content));
    }
    let body = object! {
        "model": target.model(), "input": object! { "messages": messages }, "parameters": parameters,
    };
    let call = Call { dropped, ..service.call(target) };
    let (call, framing) = if stream {
        (call.with_header("x-dashscope-sse", "enable"), Framing::Sse)
    } else {
        (call, Framing::Whole)
    };
    Ok(Translation::Send { call, body: body.write(), framing, state: Decoder::new(writer.names) })
}

/// Returns whether the model is expected to think.
fn add_thinking(
    chat: &mut ChatRequest,
    model: Model,
    thinking: Thinking,
    parameters: &mut Json,
    dropped: &mut Vec<String>,
) -> Result<bool, Failure> {
    let (switch, budget) = match chat.reasoning()? {
        None => (None, None),
        Some(Reasoning::Off) => (Some(false), None),
        Some(Reasoning::On { budget, .. }) => (Some(true), Some(budget.min(MAX_BUDGET))),
    };
    let asked = chat.rest.take("enable_thinking")?.or(switch);
    let budget = chat.rest.take_count("thinking_budget")?.or(budget);
    // Thinking mode refuses a forced call and structured output.
    let constrained = chat.tool_choice.as_ref().is_some_and(ToolChoice::is_forced)
        || chat.response_format.is_some();
    let thinks = match thinking {
        Thinking::Never => false,
        Thinking::Always => true,
        Thinking::Switchable => {
            let switch = if constrained { Some(false) } else { asked };
            parameters.insert("enable_thinking", switch);
            switch.unwrap_or(model.thinks_by_default)
        }
    };
    parameters.insert("thinking_budget", budget.filter(|_| thinks));
    if asked.is_some_and(|asked| asked != thinks) {
        dropped.push("reasoning_effort".to_owned());
    }
    Ok(thinks)
}

fn content<'a>(
    message: &mut Message<'a>,
    service: Service,
    explicit_cache: bool,
) -> Result<Json<'a>, Failure> {
    let is_marked = |part: &Part| explicit_cache && part.cache_control.is_some();
    if service == Service::Text && !message.content.iter().any(is_marked) {
        return Ok(message.text().into());
    }
    let parts = std::mem::take(&mut message.content).into_iter().map(|part| {
        let marker = is_marked(&part).then(|| object! { "type": "ephemeral" });
        match part.content {
            Content::Text(text) => {
                let kind = (service == Service::Text).then_some("text");
                Ok(object! { "type": kind, "text": text, "cache_control": marker })
            }
            Content::Image { url, .. } => Ok(object! { "image": url, "cache_control": marker }),
            Content::File { .. } => Err(Failure::unsupported("files")),
        }
    });
    parts.collect()
}
