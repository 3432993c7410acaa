//! Choosing the answering step once for a whole tool loop. Changing models between its turns would
//! throw the prompt cache away.
//!
//! What is kept is the answers of the steps that chose, and not the choice itself. Each `when` is
//! thus evaluated on every turn, and one that also reads the request still keeps content from a model.

use minijinja::Value;
use minijinja::value::Serde;

use super::Run;
use crate::core::error::Result;
use crate::features::session::ToolLoop;

/// Empty for a request that can be no part of a tool loop.
#[derive(Default)]
pub struct Choice {
    tool_loop: Option<ToolLoop>,
    /// By position, the values of the choosing steps, from this turn or an earlier one.
    values: Vec<Option<Value>>,
    /// Those of an earlier turn that have not been used yet.
    recalled: Vec<Option<Value>>,
    must_be_stored: bool,
}

impl Choice {
    pub async fn open(run: &Run<'_>) -> Result<Self> {
        let Run { job, workflow, .. } = run;
        let Some(digest) = &workflow.choice_digest else { return Ok(Self::default()) };
        if !job.request.pivot().await?.has_tools() {
            return Ok(Self::default());
        }
        let tool_loop = ToolLoop::of(job, digest, run.input.as_str().unwrap_or_default());
        let (json, is_own) = tool_loop.recall(run.sessions).await.unzip();
        let stored: Option<Vec<Option<serde_json::Value>>> =
            json.and_then(|json| serde_json::from_slice(&json).ok());
        let values = stored.into_iter().flatten().map(|it| it.map(|it| Value::from(Serde(it))));
        let mut values: Vec<_> = values.collect();
        values.resize(workflow.steps.len(), None);
        let (recalled, must_be_stored) = (values.clone(), is_own == Some(false));
        Ok(Self { tool_loop: Some(tool_loop), values, recalled, must_be_stored })
    }

    /// What the step gave in an earlier turn. It is given once, so that the step can then run anew.
    pub fn recall(&mut self, position: usize) -> Option<Value> {
        self.recalled.get_mut(position)?.take()
    }

    /// Notes the value of a choosing step, unless an earlier turn has settled it.
    pub fn note(&mut self, position: usize, value: &Value) {
        if let Some(place @ None) = self.values.get_mut(position) {
            (*place, self.must_be_stored) = (Some(value.clone()), true);
        }
    }

    /// Must be over before the client sees a tool call, since its next turn may follow at once.
    pub async fn store(self, run: &Run<'_>) {
        if let Some(tool_loop) = self.tool_loop.filter(|_| self.must_be_stored)
            && let Ok(json) = serde_json::to_vec(&self.values)
        {
            Box::pin(tool_loop.remember(run.sessions, json)).await;
        }
    }
}
