//! When each step starts, and which of them writes the reply.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use minijinja::Value;

use super::call::{Outcome, Role, StepOutput};
use super::choice::Choice;
use super::definition::{Step, When};
use super::read_ahead::ReadAhead;
use super::step_value::StepValue;
use super::{Run, forbidden};
use crate::access::not_allowed;
use crate::config::OnError;
use crate::core::error::{Error, Kind, Result};
use crate::dispatch::{Answer, Job};
use crate::plugin::StepValues;

pub enum State {
    /// Its `when` reads steps that are not over.
    Undecided,
    Waiting,
    Running,
    Skipped,
    /// The step's output, and the value that templates and conditions see of it.
    Done(Box<StepOutput>, Value),
    /// It ran in an earlier turn of the tool loop.
    Recalled(Value),
}

enum Finished {
    Live(Answer),
    Done(Box<StepOutput>, Value),
}

impl State {
    fn is_over(&self) -> bool {
        matches!(self, Self::Skipped | Self::Done(..) | Self::Recalled(_))
    }
}

fn are_over(positions: &[usize], states: &[State]) -> bool {
    positions.iter().all(|at| states[*at].is_over())
}

impl Run<'_> {
    /// Settles which steps may run, and that the caller may run them, before anything is spent.
    pub(super) async fn plan(&self) -> Result<Vec<State>> {
        let Job { exchange, request, caller, .. } = self.job;
        let mut states = Vec::with_capacity(self.workflow.steps.len());
        for step in &self.workflow.steps {
            let state = match &step.when {
                Some(when) if !when.reads.is_empty() => State::Undecided,
                Some(when) if !exchange.snapshot.routing.holds(when.condition, request).await? => {
                    State::Skipped
                }
                _ => State::Waiting,
            };
            if let Some(target) = forbidden(caller, step).filter(|_| !state.is_over()) {
                return Err(self.blame(step, not_allowed(&target.name)));
            }
            states.push(state);
        }
        Ok(states)
    }

    /// Returns the answering step's answer, if that can be passed on as it comes.
    pub(super) async fn perform_all(
        &self,
        states: &mut [State],
        choice: &mut Choice,
    ) -> Result<Option<Answer>> {
        let steps = &self.workflow.steps;
        let (mut running, mut live, mut failure) = (FuturesUnordered::new(), None, None);
        let (mut read_ahead, max_bytes) =
            (ReadAhead::default(), self.job.exchange.max_reply_bytes());
        loop {
            if self.workflow.has_late_conditions {
                Box::pin(self.decide(states, choice)).await?;
            }
            for (position, step) in steps.iter().enumerate() {
                if matches!(states[position], State::Waiting)
                    && are_over(&step.needs, states)
                    && let Some(role) = self.role(position, states)
                {
                    let seen = self.values_of(step.needs.iter().copied(), states);
                    running.push(async move { (position, self.finish(step, seen, role).await) });
                    states[position] = State::Running;
                }
            }
            let finished = tokio::select! {
                biased;
                finished = running.next() => finished,
                () = read_ahead.take_in(&mut live, max_bytes) => continue,
            };
            let Some((position, outcome)) = finished else {
                // A step that helped to choose, and was itself chosen, answers each turn anew.
                match self.answering(states).filter(|at| matches!(states[*at], State::Recalled(_)))
                {
                    Some(position) => states[position] = State::Waiting,
                    None => break,
                }
                continue;
            };
            let step = &steps[position];
            states[position] = match outcome.map_err(|error| self.blame(step, error)) {
                Ok(Finished::Live(answer)) => {
                    live = Some(answer);
                    continue;
                }
                Ok(Finished::Done(output, value)) => State::Done(output, value),
                Err(error) if step.on_error == OnError::Skip => {
                    self.log_skipped(step, "step skipped", &error);
                    failure = Some(error);
                    State::Skipped
                }
                Err(error) => return Err(error),
            };
            if step.chooses {
                choice.note(position, &value_in(&states[position]));
            }
        }
        let has_verdict = || states.iter().any(|state| matches!(state, State::Done(..)));
        let has_reply = self.workflow.output.is_some()
            || self.answering(states).is_some()
            || (failure.is_none() && has_verdict());
        if !has_reply {
            let message = format!("No step of `{}` applies to this request.", self.target.name);
            return Err(failure.unwrap_or_else(|| Error::new(Kind::Unsupported, message)));
        }
        Ok(live.map(|answer| read_ahead.before(answer)))
    }

    /// Settles all that needs no call: each `when` whose steps are over, and each step that an
    /// earlier turn has run.
    async fn decide(&self, states: &mut [State], choice: &mut Choice) -> Result<()> {
        let mut position = 0;
        while let Some(step) = self.workflow.steps.get(position) {
            let next = match (&states[position], &step.when) {
                (State::Undecided, Some(when)) if are_over(&when.reads, states) => {
                    let holds =
                        self.holds(when, self.values_of(when.reads.iter().copied(), states));
                    let holds = holds.await.map_err(|error| self.blame(step, error))?;
                    Some(if holds { State::Waiting } else { State::Skipped })
                }
                (State::Waiting, _) => choice.recall(position).map(|value| {
                    let had_failed = value.get_attr("skipped").is_ok_and(|it| it.is_true());
                    if had_failed { State::Skipped } else { State::Recalled(value) }
                }),
                _ => None,
            };
            match next {
                // A step may read one that comes after it in the file.
                Some(next) => (states[position], position) = (next, 0),
                None => position += 1,
            }
        }
        Ok(())
    }

    async fn holds(&self, when: &When, steps: Value) -> Result<bool> {
        let values: StepValues = Arc::new(move |step: &str, field: &str| {
            serde_json::to_string(&steps.get_attr(step).ok()?.get_attr(field).ok()?).ok()
        });
        let Job { exchange, request, .. } = self.job;
        exchange.snapshot.routing.holds_after(when.condition, request, Some(values)).await
    }

    /// The last step that is no verdict, and is not known to be skipped.
    pub(super) fn answering(&self, states: &[State]) -> Option<usize> {
        let may_answer = |at: &usize| {
            !self.workflow.steps[*at].is_verdict && !matches!(states[*at], State::Skipped)
        };
        (0..states.len()).rfind(may_answer)
    }

    /// What the answer of a step that could start now is for. None if the step is to wait, because
    /// that will soon be known and no other step needs it.
    fn role(&self, position: usize, states: &[State]) -> Option<Role> {
        let (steps, step) = (&self.workflow.steps, &self.workflow.steps[position]);
        let all = || steps.iter().zip(states);
        let mut later = all().skip(position + 1).filter(|(other, _)| !other.is_verdict);
        let is_needed = |(other, state): (&Step, &State)| {
            matches!(state, State::Waiting | State::Undecided) && other.needs.contains(&position)
        };
        if self.workflow.output.is_some()
            || step.is_verdict
            || step.is_service
            || later.any(|(_, state)| !matches!(state, State::Skipped | State::Undecided))
        {
            Some(Role::Inner)
        } else if all().any(is_needed) {
            Some(Role::Reply)
        } else {
            (self.answering(states) == Some(position)).then_some(Role::LiveReply)
        }
    }

    /// The `steps` of a template or a condition that reads the steps at `positions`.
    pub(super) fn values_of(
        &self,
        positions: impl Iterator<Item = usize>,
        states: &[State],
    ) -> Value {
        let steps = &self.workflow.steps;
        Value::from_pairs(positions.map(|at| (steps[at].name.as_str(), value_in(&states[at]))))
    }

    async fn finish(&self, step: &Step, steps: Value, role: Role) -> Result<Finished> {
        if let Some(list) = &step.for_each {
            let (output, value) = Box::pin(self.perform_for_each(step, list, &steps)).await?;
            return Ok(Finished::Done(output, value));
        }
        Ok(match self.perform(step, self.prompt(step, &steps, None)?, role).await? {
            Outcome::Live(answer) => Finished::Live(answer),
            Outcome::Complete(output) => {
                let value = self.value_of(step, &output)?.into();
                Finished::Done(output, value)
            }
        })
    }
}

fn value_in(state: &State) -> Value {
    match state {
        State::Done(_, value) | State::Recalled(value) => value.clone(),
        _ => StepValue::skipped().into(),
    }
}
