//! Workflows as they are compiled from the config.

mod body;
mod graph;
mod list;
mod mentions;
mod template;

use std::sync::Arc;

pub use list::List;
pub use template::{Prompt, Variables};

use self::graph::Links;
use self::template::{Place, Template};
use crate::access::Fingerprint;
use crate::config::{self, Config, KeyPath, OnError, Problem, key_path};
use crate::plugin::{PluginSet, Selector};
use crate::routing::Routing;
use crate::store::Digest;
use crate::telemetry::Name;
use crate::upstream::Group;

pub struct Workflow {
    pub steps: Vec<Step>,
    pub output: Option<Template>,
    /// Some step's `when` reads another step.
    pub has_late_conditions: bool,
    /// A digest of its settings, if its steps choose one that may begin a tool loop.
    pub choice_digest: Option<Digest>,
}

pub struct Step {
    pub name: Name,
    /// The targets that the step asks. More than one makes it a fan-out.
    pub asked: Vec<Arc<Group>>,
    /// They are plain HTTP services.
    pub is_service: bool,
    pub select: Select,
    pub prompt: Option<Template>,
    pub for_each: Option<List>,
    /// The positions of the steps that it waits for.
    pub needs: Vec<usize>,
    pub when: Option<When>,
    /// Its answer has a part in some step's `when`.
    pub chooses: bool,
    /// It is the reply only if no other step answers.
    pub is_verdict: bool,
    pub retries: u32,
    pub on_error: OnError,
}

pub struct When {
    /// For [`Routing::holds`].
    pub condition: u32,
    /// The positions of the steps that it reads.
    pub reads: Vec<usize>,
}

pub enum Select {
    First,
    Vote,
    Judge(Arc<Group>),
    Merge(Arc<Group>),
    Plugin(Selector),
}

impl Step {
    /// Every target that it may call.
    pub fn targets(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.asked.iter().chain(match &self.select {
            Select::Judge(judge) | Select::Merge(judge) => Some(judge),
            _ => None,
        })
    }
}

/// Compiles the workflows, in the config's order. A part that fails to load is reported and left
/// out.
pub async fn load(
    config: &Config,
    routing: &Routing,
    plugin_set: &PluginSet,
    problems: &mut Vec<Problem>,
) -> Vec<Workflow> {
    check_other_conditions(config, problems);
    let mut workflows = Vec::new();
    for (index, workflow) in config.workflows.iter().enumerate() {
        let (key, mut steps) = (key_path!["workflows", index], Vec::new());
        for (position, links) in graph::links(workflow, &key, problems).into_iter().enumerate() {
            let (step, key) = (&workflow.steps[position], key.join("steps").join(position));
            let select = select(step, routing, plugin_set, problems).await.unwrap_or(Select::First);
            steps.push(compile_step(step, links, select, routing, &key, problems));
        }
        let (source, key) = (workflow.output.as_deref(), key.join("output"));
        graph::read_by(
            workflow,
            &mentions::in_template(source.unwrap_or_default()),
            &key,
            problems,
        );
        let output = source.and_then(|it| Template::compile(it, Place::default(), &key, problems));
        let has_late_conditions = steps.iter().any(|step| step.chooses);
        let may_call_tools = output.is_none() && steps.iter().any(|step| step.prompt.is_none());
        let digest = || Fingerprint::new("workflow").and(format!("{workflow:?}")).finish();
        let choice_digest = (has_late_conditions && may_call_tools).then(digest);
        workflows.push(Workflow { steps, output, has_late_conditions, choice_digest });
    }
    workflows
}

fn compile_step(
    step: &config::WorkflowStep,
    Links { needs, when_reads, chooses, is_verdict }: Links,
    select: Select,
    routing: &Routing,
    key: &KeyPath,
    problems: &mut Vec<Problem>,
) -> Step {
    let asked: Vec<_> =
        step.asked().filter_map(|name| routing.targets.get(name).cloned()).collect();
    let is_service = asked.iter().flat_map(|target| &target.members).any(|model| model.is_opaque());
    let place = Place { is_body: is_service, has_item: step.for_each.is_some() };
    let (prompt, for_each) = (step.prompt.as_deref(), step.for_each.as_deref());
    let condition = routing.condition_at(&key.join("when"));
    let compiled = Step {
        name: Name::of(&step.name),
        asked,
        is_service,
        select,
        prompt: prompt.and_then(|it| Template::compile(it, place, &key.join("prompt"), problems)),
        for_each: for_each
            .and_then(|it| List::compile(it, step.max_items(), &key.join("for_each"), problems)),
        needs,
        when: condition.map(|condition| When { condition, reads: when_reads }),
        chooses,
        is_verdict,
        retries: step.retries,
        on_error: step.on_error,
    };
    problems.extend(check_services(&compiled, prompt.is_some(), key));
    compiled
}

async fn select(
    step: &config::WorkflowStep,
    routing: &Routing,
    plugin_set: &PluginSet,
    problems: &mut Vec<Problem>,
) -> Option<Select> {
    let judge = || routing.targets.get(step.judge.as_ref()?).cloned();
    match step.select.as_deref()? {
        "first" => Some(Select::First),
        "vote" => Some(Select::Vote),
        "judge" => judge().map(Select::Judge),
        "merge" => judge().map(Select::Merge),
        plugin => {
            let loaded = plugin_set.get(plugin)?;
            let started = Selector::start(loaded).await.map(Select::Plugin);
            started.map_err(|fault| problems.push(loaded.cannot_start(&fault))).ok()
        }
    }
}

fn check_services(step: &Step, has_prompt: bool, key: &KeyPath) -> Option<Problem> {
    let mut judges = step.targets().skip(step.asked.len()).flat_map(|judge| &judge.members);
    let mut asked = step.asked.iter().flat_map(Group::with_fallbacks).flat_map(|it| &it.members);
    let (field, message) = if let Some(judge) = judges.find(|model| model.is_opaque()) {
        ("judge", format!("`{}` is a plain HTTP service, and cannot judge", judge.name()))
    } else if let Some(model) = asked.find(|model| step.is_service && !model.is_opaque()) {
        let name = model.name();
        ("name", format!("the step's `prompt` is a service's body, which `{name}` cannot take"))
    } else if step.is_service && !has_prompt {
        ("prompt", "required for a plain HTTP service: it is the request's body".to_owned())
    } else {
        return None;
    };
    Some(Problem::error(key.join(field), message))
}

/// Only a step's `when` has steps to read. In any other condition they would always be null.
fn check_other_conditions(config: &Config, problems: &mut Vec<Problem>) {
    let rules = config.routing_rules.iter().map(|rule| &rule.condition).enumerate();
    let filters = config.filters.iter().map(|filter| &filter.condition).enumerate();
    let all = rules.map(|it| ("routing_rules", it)).chain(filters.map(|it| ("filters", it)));
    for (section, (index, condition)) in all {
        let mentions = mentions::in_code(condition.as_deref().unwrap_or_default());
        problems.extend(mentions.into_iter().next().map(|mention| {
            let message = "only the `when` of a workflow's step can read `steps`";
            Problem::error(key_path![section, index, "condition"], message).within(mention.at)
        }));
    }
}
