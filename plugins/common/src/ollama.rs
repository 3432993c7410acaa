//! What Ollama's adapter and its dialect both know of that API.

use agentrouter_sdk::json::RawValue;
use serde::Deserialize;

/// The `options` that have the same names in the pivot.
pub const SAMPLING: [&str; 8] = [
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "repeat_penalty",
];

#[derive(Deserialize)]
pub struct ToolCall<'a> {
    pub id: Option<String>,
    #[serde(borrow)]
    pub function: Function<'a>,
}

#[derive(Deserialize)]
pub struct Function<'a> {
    pub name: String,
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
}
