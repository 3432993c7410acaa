//! A step that runs once for each element of a list.

use futures_util::future::try_join_all;
use minijinja::Value;

use super::Run;
use super::call::{Outcome, Role, StepOutput};
use super::definition::{List, Step};
use super::step_value::StepValue;
use crate::config::OnError;
use crate::core::error::Result;

impl Run<'_> {
    /// Every prompt is written before the first call, so a bad element costs nothing.
    pub(super) async fn perform_for_each(
        &self,
        step: &Step,
        list: &List,
        steps: &Value,
    ) -> Result<(Box<StepOutput>, Value)> {
        let (items, mut prompts) = (list.items(self.variables(steps, None))?, Vec::new());
        for item in &items {
            let prompt = self.prompt(step, steps, Some(item))?;
            self.hold(prompt.as_ref().map_or(0, |prompt| 2 * prompt.text.len()))?;
            prompts.push(prompt);
        }
        let calls = prompts.into_iter().map(|prompt| async move {
            match self.perform(step, prompt, Role::Inner).await {
                Err(error) if step.on_error == OnError::Fail => Err(error),
                Ok(Outcome::Complete(output)) => Ok(Ok((self.value_of(step, &output)?, output))),
                Ok(Outcome::Live(_)) => unreachable!("an inner call is read to its end"),
                Err(error) => Ok(Err(error)),
            }
        });
        let (mut values, mut texts) = (Vec::new(), Vec::new());
        let (mut source, mut failure) = (None, None);
        for (item, outcome) in items.into_iter().zip(try_join_all(calls).await?) {
            let value = match outcome {
                Ok((value, output)) => {
                    let StepOutput { text, source: call, .. } = *output;
                    texts.push(text);
                    source = call;
                    value
                }
                Err(error) => {
                    self.log_skipped(step, "item skipped", &error);
                    failure = Some(error);
                    StepValue::skipped()
                }
            };
            values.push(value.for_item(item).into());
        }
        if let Some(error) = failure.filter(|_| texts.is_empty()) {
            return Err(error);
        }
        let output = StepOutput { source, ..StepOutput::of(texts.join("\n\n")) };
        self.hold(output.text.len())?;
        let value = StepValue::list(&output.text, values).into();
        Ok((Box::new(output), value))
    }
}
