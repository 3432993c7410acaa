//! The workloads of a run without `--rows`: the requests that users send most.

use std::time::Duration;

use super::{Answer, Api, Link, Pace, Prompt, Reply, Row, Script, Setting};
use crate::access::Access;
use crate::provider::Provider;

pub const SMALL: Row = Row {
    name: "small",
    title: "1 KB chat, relayed",
    client: Api::Chat,
    provider: Provider::OpenAi,
    prompt: Prompt::Question,
    answer: Answer::Text(60),
    reply: Reply::Whole,
    script: Script::Latin,
    access: Access::Usual,
    setting: Setting::Usual,
    front: Link::Plain,
    back: Link::Plain,
    concurrency: 32,
    fixed_rate: 1000,
    target: Some(2.0),
};

pub const LARGE: Row = Row {
    name: "large",
    title: "64 KB, 40 messages, 10 tools, relayed",
    prompt: Prompt::AgentSession(18),
    fixed_rate: 500,
    target: None,
    ..SMALL
};

const STREAM: Row = Row {
    name: "stream",
    title: "200 chunks back to back, relayed",
    answer: Answer::Text(200),
    reply: Reply::Stream(Pace::BackToBack),
    fixed_rate: 200,
    target: None,
    ..SMALL
};

pub const BURSTS: Row = Row {
    name: "bursts",
    title: "200 chunks in bursts, relayed",
    reply: Reply::Stream(Pace::Bursts),
    target: None,
    ..STREAM
};

pub const ANTHROPIC_SMALL: Row = Row {
    name: "anthropic-small",
    title: "1 KB, chat to Anthropic",
    provider: Provider::Anthropic,
    target: None,
    ..SMALL
};

pub const TURN: Row = Row {
    name: "turn",
    title: "real turn, chat relayed",
    prompt: Prompt::RealTurn(70),
    fixed_rate: 50,
    target: Some(1.5),
    ..BURSTS
};

pub const USUAL: &[Row] = &[
    TURN,
    Row {
        name: "turn-messages",
        title: "real turn, Messages relayed to Anthropic",
        client: Api::Messages,
        provider: Provider::Anthropic,
        ..TURN
    },
    Row {
        name: "turn-messages-chat",
        title: "real turn, Messages to chat",
        client: Api::Messages,
        target: Some(2.5),
        ..TURN
    },
    Row {
        name: "turn-responses-anthropic",
        title: "real turn, Responses to Anthropic",
        client: Api::Responses,
        provider: Provider::Anthropic,
        target: Some(2.5),
        ..TURN
    },
    Row {
        name: "turn-redact",
        title: "real turn, chat relayed, with `redact`",
        setting: Setting::Redacted,
        target: Some(4.0),
        ..TURN
    },
    Row {
        name: "turn-capture",
        title: "real turn, chat relayed, captured",
        setting: Setting::Captured,
        target: None,
        ..TURN
    },
    Row {
        name: "turn-gemini-chat",
        title: "real turn, Gemini to chat",
        client: Api::Gemini,
        target: None,
        ..TURN
    },
    Row {
        name: "turn-ollama-chat",
        title: "real turn, Ollama to chat",
        client: Api::Ollama,
        target: None,
        ..TURN
    },
    SMALL,
    LARGE,
    STREAM,
    BURSTS,
    Row {
        name: "paced",
        title: "200 chunks 10 ms apart, relayed",
        reply: Reply::Stream(Pace::Every(Duration::from_millis(10))),
        fixed_rate: 50,
        target: None,
        ..STREAM
    },
    ANTHROPIC_SMALL,
    Row {
        name: "anthropic-stream",
        title: "200 chunks, chat to Anthropic",
        provider: Provider::Anthropic,
        target: None,
        ..STREAM
    },
    Row {
        name: "anthropic-bursts",
        title: "200 chunks in bursts, chat to Anthropic",
        provider: Provider::Anthropic,
        ..BURSTS
    },
    Row {
        name: "messages",
        title: "64 KB, Messages to chat",
        client: Api::Messages,
        target: None,
        ..LARGE
    },
    Row {
        name: "responses",
        title: "64 KB, Responses to chat",
        client: Api::Responses,
        target: None,
        ..LARGE
    },
    Row {
        name: "cache-hit",
        title: "1 KB chat, from the memory cache",
        setting: Setting::Cached,
        target: None,
        ..SMALL
    },
    Row {
        name: "log-off",
        title: "1 KB chat, with the request log off",
        setting: Setting::NoRequestLog,
        target: None,
        ..SMALL
    },
    Row {
        name: "capture",
        title: "1 KB chat, captured",
        setting: Setting::Captured,
        target: None,
        ..SMALL
    },
    Row { name: "keys-none", title: "1 KB chat, no key or limit", access: Access::Open, ..SMALL },
    Row {
        name: "keys-one",
        title: "1 KB chat, a key with every limit",
        access: Access::Metered(1),
        ..SMALL
    },
    Row {
        name: "keys-many",
        title: "1 KB chat, 10,000 such keys in turn",
        access: Access::Metered(10_000),
        ..SMALL
    },
    Row {
        name: "keys-redis",
        title: "1 KB chat, every limit in Redis",
        access: Access::Clustered,
        target: None,
        ..SMALL
    },
];
