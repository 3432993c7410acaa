//! The fixture files of `plugin test`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

pub use super::fakes::json_text;
use super::fakes::{CannedReply, Fakes};
use crate::config::Options;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    case: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    #[serde(default)]
    pub options: Options,
    /// For an adapter: keys of its `model_list` entry.
    #[serde(default)]
    pub model: toml::Table,
    #[serde(default)]
    pub models: BTreeMap<String, LiveState>,
    #[serde(default)]
    pub request: ClientRequest,
    pub upstream: Option<UpstreamReply>,
    /// For a selector: the answers to choose among.
    #[serde(default)]
    pub candidates: Vec<Answer>,
    /// For a dialect: what the model says.
    #[serde(default)]
    pub events: Vec<GivenEvent>,
    /// For a filter: the texts of the reply.
    #[serde(default)]
    pub reply: Vec<ReplyText>,
    /// The names of each target's models.
    #[serde(default)]
    pub groups: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub services: BTreeMap<String, CannedReply>,
    /// The plugin's state as the case begins.
    #[serde(default)]
    pub state: BTreeMap<String, Value>,
    #[serde(skip)]
    pub fakes: Fakes,
    pub expect: Options,
    /// JSON pointers to what the outcome must not hold.
    #[serde(default)]
    pub absent: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientRequest {
    pub method: String,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// The name of the caller's key.
    pub key: Option<String>,
    pub team: Option<String>,
    pub budget_left: Option<f64>,
    pub intent: Option<String>,
    pub intent_confidence: Option<f64>,
    pub session_replica: Option<String>,
    pub body: Value,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamReply {
    pub status: u16,
    pub content_type: String,
    pub body: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Answer {
    pub model: String,
    pub text: String,
    pub tool_calls: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum GivenEvent {
    Text(String),
    Reasoning(String),
    Signature(String),
    ToolCall { index: u32, id: String, name: String },
    ToolArguments { index: u32, text: String },
    Embedding { index: u32, vector: Vec<f64> },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ReplyText {
    Text(String),
    ToolName(String),
    /// JSON text, or a table that stands for it.
    ToolArguments(Value),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LiveState {
    pub healthy: bool,
    pub in_flight: u32,
    pub latency_ms: Option<f64>,
    pub error_rate: f64,
}

impl Default for ClientRequest {
    fn default() -> Self {
        Self {
            method: "POST".into(),
            path: "/v1/chat/completions".into(),
            headers: BTreeMap::new(),
            key: None,
            team: None,
            budget_left: None,
            intent: None,
            intent_confidence: None,
            session_replica: None,
            body: json!({ "model": "test-model", "messages": [{ "role": "user", "content": "Hi" }] }),
        }
    }
}

impl Default for UpstreamReply {
    fn default() -> Self {
        Self { status: 200, content_type: String::new(), body: "".into() }
    }
}

impl Default for LiveState {
    fn default() -> Self {
        Self { healthy: true, in_flight: 0, latency_ms: None, error_rate: 0.0 }
    }
}

/// The cases of a file, or of every `.toml` file in a folder, each with its file.
pub fn read(path: &Path) -> Result<Vec<(PathBuf, Case)>> {
    let mut files = match fs::read_dir(path) {
        Ok(entries) => (entries.flatten().map(|entry| entry.path()))
            .filter(|file| file.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("toml")))
            .collect(),
        Err(_) => vec![path.to_owned()],
    };
    files.sort();
    let mut cases = Vec::new();
    for file in files {
        let shown = file.display();
        let text = fs::read_to_string(&file).with_context(|| format!("cannot read {shown}"))?;
        let parsed: File = toml::from_str(text.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{shown} is not a file of cases"))?;
        for case in parsed.case {
            ensure!(!case.expect.is_empty(), "{shown}: `{}` expects nothing", case.name);
            let is_pointer = |pointer: &String| pointer.starts_with('/');
            ensure!(
                case.absent.iter().all(is_pointer),
                "{shown}: each of `absent` starts with `/`"
            );
            cases.push((file.clone(), case));
        }
    }
    ensure!(!cases.is_empty(), "there is no `[[case]]` in {}", path.display());
    Ok(cases)
}
