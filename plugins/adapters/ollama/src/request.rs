//! The bodies of `/api/chat`, `/api/generate` and `/api/embed`.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{Fields, Json, Text};
use agentrouter_sdk::openai::{ThinkTags, Writer};
use agentrouter_sdk::pivot::{
    ChatRequest, CompletionRequest, EmbeddingsRequest, Reasoning, ResponseFormat, Tool, ToolChoice,
    dropped_hints,
};
use agentrouter_sdk::{Call, Failure, Framing, Target, Translation, clamp_output, object};
use builtin_common::WholeCalls;
use builtin_common::ollama::SAMPLING;
use serde::Deserialize;

use crate::reply::Decoder;
use crate::{Ollama, call, messages, schema};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    ollama: Model,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Model {
    /// `think` is a level. Such a model ignores `think: false`, and would think at its default.
    thinks_by_level: bool,
}

/// A request to one of the three routes, before the settings that they share are added.
struct Draft<'a> {
    route: &'static str,
    body: Json<'a>,
    /// The client's values for Ollama's `options`.
    options: BTreeMap<&'a str, Json<'a>>,
    stream: bool,
    rest: Fields<'a>,
    dropped: Vec<String>,
    decoder: Decoder,
}

pub fn chat(
    ollama: &Ollama,
    target: &Target,
    mut chat: ChatRequest,
) -> Result<Translation<Decoder>, Failure> {
    let mut dropped = chat.nested_hints(&[]);
    match chat.take_tool_choice()? {
        Some(ToolChoice::None) => chat.tools.clear(),
        Some(choice) if choice.is_forced() => {
            return Err(Failure::unsupported("a forced `tool_choice`"));
        }
        _ => {}
    }
    let think = think(ollama, target, chat.reasoning()?, &mut dropped);
    let (mut writer, calls) = (Writer::default(), WholeCalls::new(&chat));
    let schemas: Vec<_> = chat.tools.iter().map(|it| it.parameters.and_then(schema::fit)).collect();
    let tools = chat.tools.into_iter().zip(&schemas).map(|(tool, fitted)| Tool {
        name: tool.name,
        description: tool.description,
        parameters: fitted.as_deref().or(tool.parameters),
        strict: None,
        cache_control: tool.cache_control,
    });
    let body = object! {
        "messages": messages::write(chat.messages, &mut writer)?,
        "tools": writer.tools(tools.collect()),
        "think": think,
        "format": chat.response_format.map(|format| match format {
            ResponseFormat::Object => Json::from("json"),
            ResponseFormat::Schema { schema, .. } => schema.into(),
        }),
    };
    let decoder = Decoder { names: writer.names, calls, tags: ThinkTags::new(target) };
    Draft { dropped, decoder, ..Draft::new("/api/chat", body, chat.rest) }
        .generating(clamp_output(target, chat.max_tokens), chat.stop, chat.stream)
        .send(ollama, target)
}

pub fn generate(
    ollama: &Ollama,
    target: &Target,
    completion: CompletionRequest,
) -> Result<Translation<Decoder>, Failure> {
    let suffix = completion.suffix.filter(|suffix| !suffix.is_empty());
    // A suffix is placed by the template, so a raw prompt would lose it.
    let raw = (ollama.raw.unwrap_or(true) && suffix.is_none()).then_some(true);
    let body = object! {
        "prompt": completion.prompt, "suffix": suffix, "raw": raw, "think": ollama.think,
    };
    Draft::new("/api/generate", body, completion.rest)
        .generating(clamp_output(target, completion.max_tokens), completion.stop, completion.stream)
        .send(ollama, target)
}

pub fn embed(
    ollama: &Ollama,
    target: &Target,
    EmbeddingsRequest { input, mut rest }: EmbeddingsRequest,
) -> Result<Translation<Decoder>, Failure> {
    let body = object! { "input": input, "dimensions": rest.take_count("dimensions")? };
    Draft::new("/api/embed", body, rest).send(ollama, target)
}

/// Ollama refuses `think: true` for a model that cannot think, and a model that can think does so
/// by default. A request to think is therefore sent only to a model that is known to accept it.
fn think(
    ollama: &Ollama,
    target: &Target,
    asked: Option<Reasoning>,
    dropped: &mut Vec<String>,
) -> Json<'static> {
    let levels = target.efforts().filter(|_| target.facts::<Facts>().ollama.thinks_by_level);
    let level = |asked: &'static str| levels.and_then(|it| it.without("none").nearest(asked));
    match asked {
        None => ollama.think.into(),
        Some(Reasoning::Off) if levels.is_some() => {
            dropped.push("reasoning_effort".to_owned());
            level("none").into()
        }
        Some(Reasoning::Off) => false.into(),
        Some(Reasoning::On { effort, .. }) if levels.is_some() => level(effort).into(),
        Some(Reasoning::On { .. }) if ollama.think == Some(true) => true.into(),
        Some(Reasoning::On { .. }) => {
            dropped.push("reasoning_effort".to_owned());
            Json::Absent
        }
    }
}

impl<'a> Draft<'a> {
    fn new(route: &'static str, body: Json<'a>, rest: Fields<'a>) -> Self {
        let (options, dropped, decoder) = Default::default();
        Self { route, body, options, stream: false, rest, dropped, decoder }
    }

    fn generating(mut self, max_tokens: Option<u32>, stop: Vec<Text<'a>>, stream: bool) -> Self {
        self.stream = stream;
        self.body.insert("stream", stream);
        // With shifting on, a long reply would push the start of the input out of the window.
        self.body.insert("shift", false);
        self.options.insert("num_predict", max_tokens.into());
        self.options.insert("stop", Json::from(stop).unless_empty());
        self.options.extend(SAMPLING.map(|name| (name, self.rest.take_raw(name).into())));
        self
    }

    fn send(
        mut self,
        ollama: &'a Ollama,
        target: &Target,
    ) -> Result<Translation<Decoder>, Failure> {
        self.options.insert("num_ctx", target.context_window().into());
        self.options.retain(|_, value| !value.is_absent());
        for (name, default) in &ollama.parameters {
            self.options.entry(name).or_insert_with(|| Json::from(&**default));
        }
        self.body.insert("options", Json::object(self.options).unless_empty());
        self.body.insert("model", target.model());
        self.body.insert("truncate", false);
        self.body.insert("keep_alive", ollama.keep_alive.as_deref());
        self.dropped.extend(dropped_hints(self.rest)?);
        Ok(Translation::Send {
            call: Call { dropped: self.dropped, ..call(target, self.route) },
            body: self.body.write(),
            framing: if self.stream { Framing::Ndjson } else { Framing::Whole },
            state: self.decoder,
        })
    }
}
