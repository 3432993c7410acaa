//! `[[workflows]]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    /// A target, like a model's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// A template for the reply; by default the last step's answer, streamed live.
    #[schemars(length(min = 1))]
    pub output: Option<String>,
    /// Steps that don't need each other run at once.
    pub steps: Vec<WorkflowStep>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkflowStep {
    /// Unique in its workflow; templates read the answer as `steps.NAME.text`.
    #[schemars(length(min = 1))]
    pub name: String,
    /// A model or a group.
    #[schemars(length(min = 1))]
    pub model: Option<String>,
    /// In place of `model`: all of these are asked at once.
    #[serde(default)]
    pub models: Vec<String>,
    /// With `models`: `first` (the default), `vote`, `judge`, `merge`, or a name under `[plugins]`.
    #[schemars(length(min = 1), extend("default" = "first"))]
    pub select: Option<String>,
    /// The model or group that judges or merges.
    #[schemars(length(min = 1))]
    pub judge: Option<String>,
    /// A template for the one message that the model gets, or for a service's body; by default, the
    /// client's conversation.
    #[schemars(length(min = 1))]
    pub prompt: Option<String>,
    /// An expression that gives a list. The step runs once for each element, as `item`.
    #[schemars(length(min = 1))]
    pub for_each: Option<String>,
    /// With `for_each`: a longer list fails the step.
    #[schemars(range(min = 1, max = 256), extend("default" = 16))]
    pub max_items: Option<u32>,
    /// Steps to wait for, besides those that `prompt`, `for_each` and `when` read.
    #[serde(default)]
    pub needs: Vec<String>,
    /// A condition on the client's request or on other steps; if it is false, the step is skipped.
    #[schemars(length(min = 1))]
    pub when: Option<String>,
    /// The step only judges, and is the reply only if no other step answers. By default this is
    /// told from how a `when` reads it.
    pub verdict: Option<bool>,
    /// Further tries of a call that has failed, after the model's own.
    #[serde(default)]
    #[schemars(range(max = 100))]
    pub retries: u32,
    #[serde(default)]
    pub on_error: OnError,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    Fail,
    Skip,
}

impl WorkflowStep {
    /// The values of `select` that are not plugins.
    pub const SELECTIONS: [&str; 4] = ["first", "vote", "judge", "merge"];

    /// The models or groups that answer the step.
    pub fn asked(&self) -> impl Iterator<Item = &String> {
        self.model.iter().chain(&self.models)
    }

    pub fn max_items(&self) -> usize {
        self.max_items.unwrap_or(16) as usize
    }

    pub fn selector(&self) -> Option<&str> {
        self.select.as_deref().filter(|name| !Self::SELECTIONS.contains(name))
    }
}
