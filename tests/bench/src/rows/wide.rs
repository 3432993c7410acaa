//! Workloads that have no target, and show where some other input costs out of proportion.

use super::usual::{BURSTS, LARGE, SMALL, TURN};
use super::{Answer, Api, Link, Prompt, Row, Script, Setting};
use crate::access::Access;
use crate::provider::Provider;

const MEGABYTE: usize = 1 << 20;

/// A row like another, in one line. `rustfmt` would give each field its own.
macro_rules! row {
    ($name:literal, $title:literal, $like:expr $(; $($field:ident: $value:expr),+)?) => {
        Row { name: $name, title: $title, $($($field: $value,)+)? target: None, ..$like }
    };
}
pub(super) use row;

pub const HISTORY_1MB: Row = row!("1mb", "1 MB history, relayed", SMALL;
    prompt: Prompt::AgentSession(325), concurrency: 8);
pub const HISTORY_10MB: Row = row!("10mb", "10 MB history, relayed", SMALL;
    prompt: Prompt::AgentSession(3250), concurrency: 4);
pub const HISTORY_1MB_MESSAGES: Row =
    row!("1mb-messages", "1 MB history, Messages to chat", HISTORY_1MB; client: Api::Messages);
pub const HISTORY_10MB_MESSAGES: Row =
    row!("10mb-messages", "10 MB history, Messages to chat", HISTORY_10MB; client: Api::Messages);
pub const RELOAD: Row = row!("reload", "a reload", SMALL; client: Api::Reload, concurrency: 1);

const IMAGE_1MB: Row = row!("image-1mb", "1 MB image, relayed", HISTORY_1MB;
    prompt: Prompt::Image(MEGABYTE));
const IMAGE_10MB: Row = row!("image-10mb", "10 MB image, relayed", HISTORY_10MB;
    prompt: Prompt::Image(10 * MEGABYTE));
const CHINESE: Row = row!("chinese", "64 KB of Chinese, relayed", LARGE; script: Script::Chinese);
const ESCAPED: Row = row!("escaped", "the same Chinese escaped, relayed", LARGE;
    script: Script::EscapedChinese);
const TOOL_CALL: Row = row!("tool-call", "1 MB tool call in 16-byte fragments, relayed", BURSTS;
    answer: Answer::ToolCall(MEGABYTE), concurrency: 2);
const EMBEDDINGS: Row = row!("embeddings", "100 embeddings of 1,536 numbers, relayed", SMALL;
    client: Api::Embeddings { base64: false }, concurrency: 4);
const COUNT: Row = row!("count-tokens", "64 KB count_tokens, estimated", LARGE;
    client: Api::CountTokens);

const MILLION: Row = row!("million", "a turn of a million tokens, chat relayed", TURN;
    prompt: Prompt::RealTurn(740), concurrency: 8);
const MESSAGES_TURN: Row = Row { client: Api::Messages, ..TURN };

pub const WIDE: &[Row] = &[
    row!("turn-bedrock", "real turn, Messages relayed to Bedrock", MESSAGES_TURN;
        provider: Provider::Bedrock),
    row!("turn-converse", "real turn, Messages to Converse", MESSAGES_TURN;
        provider: Provider::Converse),
    row!("turn-vertex", "real turn, Messages relayed to Vertex", MESSAGES_TURN;
        provider: Provider::Vertex),
    row!("turn-vertex-gemini", "real turn, Messages to Gemini on Vertex", MESSAGES_TURN;
        provider: Provider::VertexGemini),
    row!("turn-chat-anthropic", "real turn, chat to Anthropic", TURN; provider: Provider::Anthropic),
    row!("turn-responses", "real turn, Responses relayed", TURN;
        client: Api::Responses, provider: Provider::Responses),
    row!("turn-gemini", "real turn, Gemini relayed", TURN;
        client: Api::Gemini, provider: Provider::Gemini),
    row!("turn-chinese", "real turn in Chinese, chat relayed", TURN; script: Script::Chinese),
    row!("turn-chinese-messages", "the same turn escaped, Messages to chat", MESSAGES_TURN;
        script: Script::EscapedChinese),
    row!("turn-postgres", "real turn, chat relayed, on PostgreSQL", TURN;
        setting: Setting::Postgres),
    row!("postgres", "1 KB chat, on PostgreSQL", SMALL; setting: Setting::Postgres),
    MILLION,
    row!("million-messages", "a turn of a million tokens, Messages to chat", MILLION;
        client: Api::Messages),
    row!("azure", "1 KB, chat to Azure", SMALL; provider: Provider::Azure),
    row!("azure-bursts", "200 chunks in bursts, chat to Azure", BURSTS; provider: Provider::Azure),
    row!("deepseek", "1 KB, chat to DeepSeek", SMALL; provider: Provider::DeepSeek),
    row!("deepseek-bursts", "200 chunks in bursts, chat to DeepSeek", BURSTS;
        provider: Provider::DeepSeek),
    row!("gemini", "1 KB, chat to Gemini", SMALL; provider: Provider::Gemini),
    row!("gemini-bursts", "200 chunks in bursts, chat to Gemini", BURSTS;
        provider: Provider::Gemini),
    row!("ollama", "1 KB, chat to Ollama", SMALL; provider: Provider::Ollama),
    row!("ollama-bursts", "200 chunks in bursts, chat to Ollama", BURSTS;
        provider: Provider::Ollama),
    row!("qwen", "1 KB, chat to Qwen", SMALL; provider: Provider::Qwen),
    row!("qwen-bursts", "200 chunks in bursts, chat to Qwen", BURSTS; provider: Provider::Qwen),
    row!("codex", "1 KB, chat to completions", SMALL; provider: Provider::Codex),
    row!("codex-bursts", "200 chunks in bursts, chat to completions", BURSTS;
        provider: Provider::Codex),
    row!("to-responses", "1 KB, chat to Responses", SMALL; provider: Provider::Responses),
    row!("to-responses-bursts", "200 chunks in bursts, chat to Responses", BURSTS;
        provider: Provider::Responses),
    row!("http", "1 KB through the http adapter", SMALL; provider: Provider::Http),
    row!("http-bursts", "200 chunks in bursts through the http adapter", BURSTS;
        provider: Provider::Http),
    row!("echo", "1 KB, echoed", SMALL; provider: Provider::Echo),
    row!("completions", "1 KB completion, relayed", SMALL;
        client: Api::Completions, provider: Provider::Codex),
    row!("messages-small", "1 KB, Messages to chat", SMALL; client: Api::Messages),
    row!("messages-bursts", "200 chunks in bursts, Messages to chat", BURSTS;
        client: Api::Messages),
    row!("messages-relayed", "1 KB Messages, relayed", SMALL;
        client: Api::Messages, provider: Provider::Anthropic),
    row!("messages-relayed-bursts", "200 chunks of Messages in bursts, relayed", BURSTS;
        client: Api::Messages, provider: Provider::Anthropic),
    row!("responses-small", "1 KB, Responses to chat", SMALL; client: Api::Responses),
    row!("responses-bursts", "200 chunks in bursts, Responses to chat", BURSTS;
        client: Api::Responses),
    row!("responses-relayed", "1 KB Responses, relayed", SMALL;
        client: Api::Responses, provider: Provider::Responses),
    row!("responses-relayed-bursts", "200 chunks of Responses in bursts, relayed", BURSTS;
        client: Api::Responses, provider: Provider::Responses),
    HISTORY_1MB,
    HISTORY_1MB_MESSAGES,
    row!("1mb-anthropic", "1 MB history, chat to Anthropic", HISTORY_1MB;
        provider: Provider::Anthropic),
    row!("1mb-gemini", "1 MB history, Responses to Gemini", HISTORY_1MB;
        client: Api::Responses, provider: Provider::Gemini),
    HISTORY_10MB,
    HISTORY_10MB_MESSAGES,
    IMAGE_1MB,
    row!("image-1mb-anthropic", "1 MB image, chat to Anthropic", IMAGE_1MB;
        provider: Provider::Anthropic),
    IMAGE_10MB,
    row!("image-10mb-messages", "10 MB image, Messages to chat", IMAGE_10MB; client: Api::Messages),
    CHINESE,
    row!("chinese-messages", "64 KB of Chinese, Messages to chat", CHINESE; client: Api::Messages),
    ESCAPED,
    row!("escaped-messages", "the same Chinese escaped, Messages to chat", ESCAPED;
        client: Api::Messages),
    row!("escaped-bursts", "200 chunks of escaped Chinese, Messages to chat", BURSTS;
        client: Api::Messages, script: Script::EscapedChinese),
    TOOL_CALL,
    row!("tool-call-anthropic", "the same tool call, chat to Anthropic", TOOL_CALL;
        provider: Provider::Anthropic),
    row!("tool-call-messages", "the same tool call, Messages to chat", TOOL_CALL;
        client: Api::Messages),
    row!("tool-call-responses", "the same tool call, Responses to chat", TOOL_CALL;
        client: Api::Responses),
    row!("tls-client", "1 KB chat, TLS from the client", SMALL; front: Link::Tls),
    row!("tls-upstream", "1 KB chat, TLS to the upstream", SMALL; back: Link::Tls),
    row!("tls-bursts", "200 chunks in bursts, TLS on both sides", BURSTS;
        front: Link::Tls, back: Link::Tls),
    row!("http2-client", "1 KB chat, HTTP/2 from the client", SMALL; front: Link::Http2),
    row!("http2-upstream", "1 KB chat, HTTP/2 to the upstream", SMALL; back: Link::Http2),
    row!("http2-bursts", "200 chunks in bursts, HTTP/2 on both sides", BURSTS;
        front: Link::Http2, back: Link::Http2),
    row!("connect", "1 KB chat, a connection each", SMALL; front: Link::Fresh),
    row!("connect-tls", "1 KB chat, a TLS handshake each", SMALL; front: Link::FreshTls),
    row!("logged", "1 KB chat, logged to a file", SMALL; setting: Setting::Logged),
    row!("storing", "1 KB, Responses to chat, stored", SMALL;
        client: Api::Responses, setting: Setting::Storing),
    row!("stored-turns", "Responses to chat after 200 stored turns (200 KB)", SMALL;
        client: Api::Responses, setting: Setting::StoredTurns(200), concurrency: 8),
    EMBEDDINGS,
    row!("embeddings-gemini", "the same embeddings, from Gemini", EMBEDDINGS;
        provider: Provider::Gemini),
    row!("embeddings-base64", "the same embeddings, from Ollama, as base64", EMBEDDINGS;
        client: Api::Embeddings { base64: true }, provider: Provider::Ollama),
    COUNT,
    row!("count-tokens-relayed", "64 KB count_tokens, relayed", COUNT;
        provider: Provider::Anthropic),
    row!("usage", "usage by key over a year of 200 keys and 5 models", SMALL;
        client: Api::Usage, setting: Setting::YearOfUsage, concurrency: 1),
    RELOAD,
    row!("reload-large", "a reload with 1,000 keys and 1,000 rules", RELOAD;
        access: Access::Metered(1000), setting: Setting::WordRules(1000)),
];
