//! `[intent]` and `[[intents]]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::YEAR_MS;

const BUILTIN: &str = "builtin";

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IntentSettings {
    /// `builtin`, or a sentence-transformers model's id or folder.
    #[schemars(length(min = 1))]
    pub encoder: String,
    /// Where `encoder` leads if it is a folder.
    #[serde(skip)]
    pub(crate) encoder_path: PathBuf,
    /// Below this confidence, `llm` is asked if it is set, and otherwise `intent` is null.
    #[schemars(range(min = 0, max = 1))]
    pub min_confidence: f64,
    /// A model or group that chooses among the descriptions.
    #[schemars(length(min = 1))]
    pub llm: Option<String>,
    /// The most that a request waits for the encoder and `llm` together.
    #[schemars(range(min = 1, max = YEAR_MS))]
    pub timeout_ms: u64,
    /// Keeps unsure and flagged prompts on disk for review.
    pub keep_samples: bool,
    /// The share of confident decisions that `llm` checks afterwards.
    #[schemars(range(min = 0, max = 1))]
    pub review: f64,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Intent {
    /// Unique; the value of `intent` in conditions.
    #[schemars(length(min = 1))]
    pub name: String,
    /// What `llm` is told of it. Also counts as an example.
    #[serde(default)]
    pub description: String,
    /// Prompts that have this intent.
    #[serde(default)]
    pub examples: Vec<String>,
    /// A file of more examples, one per line.
    pub examples_file: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EncoderSource {
    Folder(PathBuf),
    /// `owner/name`.
    Hub(String),
}

impl Default for IntentSettings {
    fn default() -> Self {
        Self {
            encoder: BUILTIN.to_owned(),
            encoder_path: PathBuf::new(),
            min_confidence: 0.5,
            llm: None,
            timeout_ms: 2000,
            keep_samples: false,
            review: 0.0,
        }
    }
}

impl IntentSettings {
    /// Where the encoder's model comes from, or `None` for `builtin`.
    pub fn encoder_source(&self) -> Option<EncoderSource> {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let parts = self.encoder.split_once('/');
        let is_id = parts.is_some_and(|(owner, name)| is_part(owner) && is_part(name));
        if self.encoder.eq_ignore_ascii_case(BUILTIN) {
            None
        } else if is_id && !self.encoder_path.is_dir() {
            Some(EncoderSource::Hub(self.encoder.clone()))
        } else {
            Some(EncoderSource::Folder(self.encoder_path.clone()))
        }
    }
}
