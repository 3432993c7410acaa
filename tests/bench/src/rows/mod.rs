//! The workloads. A new row is one more entry in one of the three tables.

mod scaled;
mod usual;
mod wide;

use std::time::Duration;

pub use scaled::{PAIRS, Pair};
pub use usual::{ANTHROPIC_SMALL, BURSTS, SMALL, TURN, USUAL};
pub use wide::{HISTORY_10MB, HISTORY_10MB_MESSAGES, RELOAD, WIDE};

use crate::access::Access;
use crate::provider::Provider;

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub client: Api,
    pub provider: Provider,
    pub prompt: Prompt,
    pub answer: Answer,
    pub reply: Reply,
    /// Of the prompt and the answer.
    pub script: Script,
    pub access: Access,
    pub setting: Setting,
    /// From the client to the gateway.
    pub front: Link,
    /// From the gateway to the upstream.
    pub back: Link,
    /// Requests in flight under full load.
    pub concurrency: usize,
    /// Requests per second at which latency is measured: well under what two cores can serve.
    pub fixed_rate: u32,
    /// The most that AgentRouter should cost, as a multiple of nginx's CPU time.
    pub target: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Messages,
    Responses,
    /// Always streamed.
    Gemini,
    Ollama,
    Completions,
    Embeddings {
        base64: bool,
    },
    CountTokens,
    Usage,
    Reload,
}

impl Api {
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Messages => "/v1/messages",
            Self::Responses => "/v1/responses",
            Self::Gemini => "/v1beta/models/auto:streamGenerateContent?alt=sse",
            Self::Ollama => "/api/chat",
            Self::Completions => "/v1/completions",
            Self::Embeddings { .. } => "/v1/embeddings",
            Self::CountTokens => "/v1/messages/count_tokens",
            Self::Usage => "/api/usage?by=key",
            Self::Reload => "/api/reload",
        }
    }

    pub fn is_admin(self) -> bool {
        matches!(self, Self::Usage | Self::Reload)
    }
}

#[derive(Clone, Copy)]
pub enum Prompt {
    /// 1 KB: a system prompt and a question.
    Question,
    /// A coding agent's 10 tools, and this many calls with their results, of 3 KB each.
    AgentSession(usize),
    /// A 16 KB system prompt, 25 tools, and this many calls whose results are source code. 70 calls
    /// make 400 KB, which is the median request of a coding agent.
    RealTurn(usize),
    /// The question, with an image of this many bytes in base64.
    Image(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// In this many tokens.
    Text(usize),
    /// With arguments of this many bytes.
    ToolCall(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reply {
    Whole,
    /// A chunk for each token.
    Stream(Pace),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// A write for each chunk, as a model server makes them.
    BackToBack,
    /// Many chunks to a write, so that the work on each is not hidden by system calls.
    Bursts,
    Every(Duration),
    /// One chunk, and the rest once the mock is released.
    Held,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    /// Source code and English, with a few other characters.
    Latin,
    Chinese,
    /// With `\u` escapes, as Python writes JSON.
    EscapedChinese,
}

/// What AgentRouter's config or data has beyond the usual.
#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Usual,
    /// The memory cache: every request but the first is a hit.
    Cached,
    /// A line for each request, in a file.
    Logged,
    /// The request log stores nothing.
    NoRequestLog,
    /// The request log captures every prompt and reply.
    Captured,
    /// The `redact` filter reads every call.
    Redacted,
    /// The ledger and the request log are in PostgreSQL, whose own time is not counted.
    Postgres,
    /// Every reply is stored.
    Storing,
    /// Every request follows this many stored turns.
    StoredTurns(usize),
    YearOfUsage,
    /// This many more rules, each of which looks for its own word in the body.
    WordRules(usize),
    /// The same, with regular expressions.
    PatternRules(usize),
    /// This many replicas of the model.
    Models(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    /// HTTP/1.1 with keep-alive.
    Plain,
    Tls,
    /// Over TLS.
    Http2,
    /// A connection for each request.
    Fresh,
    /// A connection and a full handshake for each request.
    FreshTls,
}

impl Link {
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Tls | Self::Http2 | Self::FreshTls)
    }

    pub fn scheme(self) -> &'static str {
        if self.has_tls() { "https" } else { "http" }
    }

    /// Its name in a TLS handshake.
    pub fn protocol(self) -> &'static str {
        if self == Self::Http2 { "h2" } else { "http/1.1" }
    }
}

impl Row {
    /// Whether each request becomes one call of the upstream, with all that the upstream gets.
    pub fn is_forwarded(&self) -> bool {
        let estimated = self.client == Api::CountTokens && self.provider != Provider::Anthropic;
        let stored = matches!(self.setting, Setting::Storing | Setting::StoredTurns(_));
        !(estimated || stored || self.client.is_admin() || self.provider == Provider::Echo)
    }

    /// Peers run the rows with a target that need nothing but one model.
    pub fn suits_peers(&self) -> bool {
        self.target.is_some() && self.access == Access::Usual && self.setting == Setting::Usual
    }
}

/// Streams that stay open while memory is read.
pub const HELD: Row = Row {
    name: "held",
    title: "relayed",
    answer: Answer::Text(20),
    reply: Reply::Stream(Pace::Held),
    ..SMALL
};

pub const HELD_HTTP2: Row =
    Row { name: "held-http2", title: "relayed, from HTTP/2 clients", front: Link::Http2, ..HELD };

pub const HELD_ANTHROPIC: Row = Row {
    name: "held-anthropic",
    title: "chat to Anthropic",
    provider: Provider::Anthropic,
    ..HELD
};

/// The time between two chunks of a model that writes 50 tokens a second.
pub const CHUNK_INTERVAL: Duration = Duration::from_millis(20);

pub const ORDINARY_STREAM: Row =
    Row { name: "ordinary-stream", reply: Reply::Stream(Pace::Every(CHUNK_INTERVAL)), ..BURSTS };

pub fn scaled() -> impl Iterator<Item = &'static Row> {
    PAIRS.iter().flat_map(|pair| [&pair.base, &pair.tenfold])
}

/// Every row that can be put under load. One that is in two tables comes once.
pub fn all() -> impl Iterator<Item = &'static Row> {
    let listed = || USUAL.iter().chain(WIDE);
    listed().chain(scaled().filter(move |row| listed().all(|other| other.name != row.name)))
}

pub fn named(name: &str) -> Option<&'static Row> {
    all()
        .chain([&HELD, &HELD_HTTP2, &HELD_ANTHROPIC, &ORDINARY_STREAM])
        .find(|row| row.name == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mock is told its row by name.
    #[test]
    fn a_name_leads_to_its_own_row() {
        for row in USUAL.iter().chain(WIDE).chain(scaled()) {
            assert_eq!(named(row.name).unwrap().title, row.title);
        }
    }
}
