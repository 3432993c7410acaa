//! Running a workflow: each step once those that it needs are done, and then the reply.
//!
//! No step is a task of its own, so dropping the run cancels them all.

mod call;
mod choice;
mod definition;
mod for_each;
mod lenient_json;
mod read_ahead;
mod request;
mod schedule;
mod select;
mod service;
mod step_value;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use minijinja::Value;
use parking_lot::Mutex;

pub use definition::{Workflow, load};

use self::call::StepOutput;
use self::choice::Choice;
use self::definition::{Prompt, Step, Variables};
use self::schedule::State;
use self::step_value::StepValue;
use crate::access::Caller;
use crate::core::api::Amendment;
use crate::core::error::{Error, Kind, Result};
use crate::core::ids::unix_seconds;
use crate::core::memory::MemoryReservation;
use crate::core::wit::translating::{Ending, Reply};
use crate::core::wit::types::{Event, StopReason};
use crate::dispatch::{Answer, Job};
use crate::features::cache::Cache;
use crate::features::session::Sessions;
use crate::store::Usage;
use crate::upstream::Group;

/// Parsed JSON takes about this much memory for each of its values.
const JSON_VALUE_BYTES: usize = 64;
/// A shorter answer is not searched for them.
const MIN_WEIGHED_BYTES: usize = 4096;

struct Run<'a> {
    job: &'a Job,
    target: &'a Arc<Group>,
    workflow: &'a Workflow,
    cache: Option<&'a Arc<Cache>>,
    sessions: &'a Sessions,
    input: Value,
    /// The usage of the calls that have been read to their end.
    spent: Mutex<Usage>,
    /// The bytes of the answers, and of the prompts of `for_each`, with their reservation.
    held: Mutex<(usize, MemoryReservation)>,
    has_missed_cache: AtomicBool,
}

/// Whether the caller may use the workflow `target`, and all that its steps call.
pub fn may_run(workflows: &[Workflow], caller: &Caller, target: &Group) -> bool {
    let mut steps = target.workflow.into_iter().flat_map(|position| &workflows[position].steps);
    caller.may_run(&target.name) && steps.all(|step| forbidden(caller, step).is_none())
}

fn forbidden<'a>(caller: &Caller, step: &'a Step) -> Option<&'a Arc<Group>> {
    let mut enabled = step.targets().filter(|target| !target.members.is_empty());
    enabled.find(|target| !target.members.iter().any(|model| caller.may_use(model)))
}

pub async fn run(
    workflows: &[Workflow],
    cache: Option<&Arc<Cache>>,
    sessions: &Sessions,
    job: &Job,
    rank: usize,
) -> Result<Answer> {
    let run = Run::new(workflows, cache, sessions, job, rank).await?;
    let mut states = run.plan().await?;
    let mut choice = Choice::open(&run).await?;
    let live = run.perform_all(&mut states, &mut choice).await?;
    choice.store(&run).await;
    run.reply(states, live).await
}

/// The names of the steps that would run, or might, depending on other steps' answers.
pub async fn outline(
    workflows: &[Workflow],
    sessions: &Sessions,
    job: &Job,
    rank: usize,
) -> Result<Vec<String>> {
    let run = Run::new(workflows, None, sessions, job, rank).await?;
    let planned = run.plan().await?.into_iter().zip(&run.workflow.steps);
    let due = planned.filter(|(state, _)| !matches!(state, State::Skipped));
    Ok(due.map(|(_, step)| step.name.as_str().to_owned()).collect())
}

impl<'a> Run<'a> {
    async fn new(
        workflows: &'a [Workflow],
        cache: Option<&'a Arc<Cache>>,
        sessions: &'a Sessions,
        job: &'a Job,
        rank: usize,
    ) -> Result<Self> {
        let (target, request) = (&job.route.targets[rank], &job.request);
        let Some(position) = target.workflow.filter(|_| request.api.generates_text()) else {
            let message = format!("The workflow `{}` can only generate text.", target.name);
            return Err(Error::new(Kind::Unsupported, message));
        };
        Ok(Self {
            job,
            target,
            workflow: &workflows[position],
            cache,
            sessions,
            input: request.pivot().await?.text().unwrap_or_default().into(),
            spent: Mutex::new(Usage::NONE),
            held: Mutex::new((0, job.reserve_memory())),
            has_missed_cache: AtomicBool::new(false),
        })
    }

    fn variables<'b>(&'b self, steps: &'b Value, item: Option<&'b Value>) -> Variables<'b> {
        Variables { input: &self.input, steps, item }
    }

    fn max_rendered_bytes(&self) -> usize {
        self.job.exchange.snapshot.config.server.max_body_bytes
    }

    fn prompt(&self, step: &Step, steps: &Value, item: Option<&Value>) -> Result<Option<Prompt>> {
        let (variables, max_bytes) = (self.variables(steps, item), self.max_rendered_bytes());
        step.prompt.as_ref().map(|template| template.render(variables, max_bytes)).transpose()
    }

    /// What later steps see of an answer. It is kept until the run ends, and so is counted.
    fn value_of(&self, step: &Step, output: &StepOutput) -> Result<StepValue> {
        let text = output.text.as_bytes();
        let values = match text.len() {
            ..MIN_WEIGHED_BYTES => 0,
            _ => memchr::memchr3_iter(b',', b'[', b'{', text).count(),
        };
        self.hold(2 * (text.len() + output.calls.len()) + values * JSON_VALUE_BYTES)?;
        Ok(StepValue::answer(&output.text, &output.calls, step.is_service))
    }

    /// Counts `bytes` more against the total on memory.
    fn hold(&self, bytes: usize) -> Result<()> {
        let exchange = &self.job.exchange;
        // A reservation never counts more than half of the total, so it bounds nothing past that.
        let most = exchange.snapshot.config.server.max_total_body_bytes / 2;
        let (held, memory) = &mut *self.held.lock();
        if *held + bytes > most.max(exchange.max_reply_bytes()) {
            let why = "prompts and answers are too large to keep (`server.max_total_body_bytes`)";
            let error = Error::new(Kind::Unavailable, format!("The {why}."));
            return Err(error.with_code("workflow_too_large").with_cause(format!("the {why}")));
        }
        *held += bytes;
        memory.resize(*held)
    }

    fn log_skipped(&self, step: &Step, what: &str, error: &Error) {
        let (id, cause) = (&self.job.exchange.id, error.cause.as_deref());
        tracing::warn!(id, step = step.name.as_str(), cause, "{what}");
    }

    async fn reply(&self, states: Vec<State>, live: Option<Answer>) -> Result<Answer> {
        let (api, spent) = (self.job.request.api, *self.spent.lock());
        if !self.has_missed_cache.load(Ordering::Relaxed) {
            self.job.exchange.note(|record| record.cache = record.cache.and(Some("hit")));
        }
        if let Some(answer) = live {
            return Ok(answer.amended(Amendment::usage(api, spent)));
        }
        let output = self.workflow.output.as_ref().map(|template| {
            let steps = self.values_of(0..states.len(), &states);
            let rendered = template.render(self.variables(&steps, None), self.max_rendered_bytes());
            rendered.map(|prompt| prompt.text)
        });
        // A verdict is the reply only if no other step has answered.
        let end = self.answering(&states).map_or(states.len(), |position| position + 1);
        let last = states.into_iter().take(end).rev().find_map(|state| match state {
            State::Done(output, _) => Some(*output),
            _ => None,
        });
        let StepOutput { text, usage, reply, source, .. } =
            last.unwrap_or_else(|| StepOutput::of(""));
        source.iter().for_each(|source| self.adopt(source));
        match (output.transpose()?, reply) {
            (None, Some(answer)) => {
                let others = spent.combine(usage, u32::saturating_sub);
                Ok(answer.into_answer().amended(Amendment::usage(api, others)))
            }
            (output, _) => self.write(output.unwrap_or(text), spent).await,
        }
    }

    /// Has the client's dialect write `text` as a reply.
    async fn write(&self, text: String, usage: Usage) -> Result<Answer> {
        let Job { exchange, request, .. } = self.job;
        let dialect = exchange.snapshot.dialects.of(request.api)?;
        let state = request.pivot().await?.state.clone();
        let (id, model) = (exchange.id.clone(), self.target.name.clone());
        let reply = Reply { id, model, created: unix_seconds(), state };
        let content = if text.is_empty() { Vec::new() } else { vec![Event::Text(text)] };
        let ending = Ending { reason: StopReason::EndTurn, usage: usage.into() };
        let body: Bytes = match request.streamed() {
            true => dialect.encode_stream(&reply, &content, ending).await?.into(),
            false => dialect.encode_reply(&reply, &content, ending).await?.into(),
        };
        Ok(Answer::complete(body, request.streamed()))
    }

    fn blame(&self, step: &Step, error: Error) -> Error {
        let place = format!("step `{}` of the workflow `{}`", step.name.as_str(), self.target.name);
        let cause = format!("{place}: {}", error.cause.as_deref().unwrap_or(error.kind.as_str()));
        let message = format!("In {place}: {}", error.message);
        error.with_message(message).with_cause(cause)
    }
}
