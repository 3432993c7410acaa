//! Drives the real `agentrouter` binary over sockets, against mock providers.
//!
//! ```no_run
//! # use agentrouter_harness::*;
//! # async fn example() {
//! let mock = Mock::start().await;
//! mock.once(Turn::error(503)).always(Turn::text("Second time lucky."));
//! let gateway = Gateway::start(&(mock.model("coder", "openai") + "capacity = 1")).await;
//!
//! let reply = gateway.ask(Api::Messages, &Conversation::new("coder").user("Hi")).send().await;
//!
//! assert_eq!(reply.answer().text, "Second time lucky.");
//! assert_eq!(mock.last().conversation.messages, [Message::user("Hi")]);
//! # }
//! ```

mod api;
mod blocks;
mod client;
mod collector;
mod conversation;
mod failover;
mod gateway;
mod json;
mod mock;
mod plugins;
mod port;
mod postgres;
mod proxy;
mod redis;
mod text;
mod tls;
mod usage;
mod wait;

pub use api::{Api, ApiError};
pub use blocks::{echo_block, fallback_block, key_block, model_block, rule_block};
pub use client::{Client, Event, RawConnection, Reply, Request, Stream};
pub use collector::Collector;
pub use conversation::{
    Answer, Conversation, Message, Reasoning, Role, Stop, Tool, ToolCall, ToolChoice, Usage,
};
pub use failover::Failover;
pub use gateway::{Gateway, NO_METADATA_SERVICES, Output, Setup, binary, in_project};
pub use mock::{
    AWS_KEY_ID, AWS_SECRET, Fault, Gate, Issuer, Mock, Point, Received, Transport, Turn,
    UPSTREAM_KEY, recite,
};
pub use plugins::{
    built_in_plugin, edition, lines_dialect, longest_selector, patched, plugin_block,
    unruly_adapter, unruly_filter, unruly_router,
};
pub use port::ClosedPort;
pub use postgres::{Engine, Postgres};
pub use proxy::Proxy;
pub use redis::Redis;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use text::assert_mentions;
pub use tls::{CERTIFICATE, Certificate};
pub use usage::PRICE;
pub use wait::{eventually, in_time, pause};

/// Compiles the selector that the manual shows.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/workflows.md")]
struct WorkflowsPage;

/// Compiles the filter that the manual shows.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/filters.md")]
struct FiltersPage;
