//! `[routing]` and `[[routing_rules]]`.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    /// The target when no rule matches and the request's `model` names none.
    pub default_model: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// Unique; reported in `x-agentrouter-rule`.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Higher first; ties in file order.
    #[serde(default)]
    pub priority: i64,
    #[serde(default)]
    pub r#match: Match,
    /// An expression over the request.
    #[schemars(length(min = 1))]
    pub condition: Option<String>,
    /// A router component that must also agree, and may choose the target.
    #[schemars(length(min = 1))]
    pub plugin: Option<String>,
    /// Required unless `plugin` chooses.
    #[schemars(length(min = 1))]
    pub target_model: Option<String>,
    /// One name or a list.
    #[serde(default)]
    pub fallback_model: Names,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    /// An HTTP method, in any letter case.
    pub method: Option<String>,
    /// A regex over the whole path.
    #[schemars(length(min = 1))]
    pub path: Option<String>,
    /// A regex over the media type, ignoring case and parameters.
    pub content_type: Option<String>,
}

impl Match {
    pub fn path_regex(&self) -> Option<Result<regex::Regex, regex::Error>> {
        self.path.as_ref().map(|path| regex::Regex::new(&format!("^(?:{path})$")))
    }

    pub fn content_type_regex(&self) -> Option<Result<regex::Regex, regex::Error>> {
        self.content_type
            .as_ref()
            .map(|media_type| regex::Regex::new(&format!("(?i)^(?:{media_type})$")))
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Names {
    One(String),
    Many(Vec<String>),
}

impl Default for Names {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Names {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}
