//! The workloads. A new row is one more entry in `ROWS`.

use std::time::Duration;

use crate::access::Access;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Messages,
    Responses,
}

impl Api {
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    OpenAi,
    Anthropic,
}

#[derive(Clone, Copy)]
pub enum Prompt {
    /// 1 KB: a system prompt and a question.
    Question,
    /// 64 KB: a coding agent's 40 messages and 10 tools.
    AgentSession,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    Whole,
    /// 200 chunks of text.
    Stream(Pace),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// A write for each chunk, as a model server makes them.
    BackToBack,
    /// Many chunks to a write, so that the work on each is not hidden by system calls.
    Bursts,
    Every(Duration),
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub client: Api,
    pub provider: Provider,
    pub prompt: Prompt,
    pub reply: Reply,
    pub access: Access,
    /// With the memory cache on, every request but the first is a hit.
    pub cached: bool,
    /// Requests per second at which latency is measured: well under what two cores can serve.
    pub fixed_rate: u32,
    /// The most that AgentRouter should cost, as a multiple of nginx's CPU time.
    pub target: Option<f64>,
}

pub const SMALL: Row = Row {
    name: "small",
    title: "1 KB chat, relayed",
    client: Api::Chat,
    provider: Provider::OpenAi,
    prompt: Prompt::Question,
    reply: Reply::Whole,
    access: Access::Usual,
    cached: false,
    fixed_rate: 1000,
    target: Some(1.5),
};

const LARGE: Row = Row {
    name: "large",
    title: "64 KB, 40 messages, 10 tools, relayed",
    prompt: Prompt::AgentSession,
    fixed_rate: 500,
    target: Some(2.0),
    ..SMALL
};

const STREAM: Row = Row {
    name: "stream",
    title: "200 chunks back to back, relayed",
    reply: Reply::Stream(Pace::BackToBack),
    fixed_rate: 200,
    target: Some(1.0),
    ..SMALL
};

const BURSTS: Row = Row {
    name: "bursts",
    title: "200 chunks in bursts, relayed",
    reply: Reply::Stream(Pace::Bursts),
    target: None,
    ..STREAM
};

pub const ROWS: &[Row] = &[
    SMALL,
    LARGE,
    STREAM,
    BURSTS,
    Row {
        name: "paced",
        title: "200 chunks 10 ms apart, relayed",
        reply: Reply::Stream(Pace::Every(Duration::from_millis(10))),
        fixed_rate: 50,
        target: Some(1.1),
        ..SMALL
    },
    Row {
        name: "anthropic-small",
        title: "1 KB, chat to Anthropic",
        provider: Provider::Anthropic,
        target: Some(2.0),
        ..SMALL
    },
    Row {
        name: "anthropic-stream",
        title: "200 chunks, chat to Anthropic",
        provider: Provider::Anthropic,
        target: Some(2.5),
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
        target: Some(4.0),
        ..LARGE
    },
    Row {
        name: "responses",
        title: "64 KB, Responses to chat",
        client: Api::Responses,
        target: Some(4.0),
        ..LARGE
    },
    Row {
        name: "cache-hit",
        title: "1 KB chat, from the memory cache",
        cached: true,
        target: Some(1.0),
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

/// What `--rows` calls memory and start-up.
pub const FOOTPRINT: &str = "footprint";

/// Slow enough that every stream is still open when memory is read.
pub const SLOW_STREAM: Row =
    Row { name: "slow-stream", reply: Reply::Stream(Pace::Every(Duration::from_secs(1))), ..SMALL };

pub fn named(name: &str) -> Option<&'static Row> {
    ROWS.iter().chain([&SLOW_STREAM]).find(|row| row.name == name)
}
