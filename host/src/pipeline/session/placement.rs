//! Where a request went, and whether the rest of its tool loop may follow it there.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::config;
use crate::error::Result;
use crate::gateway::Snapshot;
use crate::pipeline::exchange::Job;
use crate::pipeline::fingerprint::Fingerprint;
use crate::pipeline::transcript::{self, Role};
use crate::pipeline::workflow::is_allowed;
use crate::request::Request;
use crate::routing::Route;
use crate::wire::Node;

#[derive(Serialize, Deserialize)]
pub struct Placement {
    /// Its name, and a digest of its settings.
    rule: Option<(String, String)>,
    targets: Vec<String>,
}

impl Placement {
    pub fn of(job: &Job) -> Self {
        let rule = job.route.rule.as_ref().map(|rule| &rule.name);
        Self {
            rule: rule.map(|name| (name.clone(), edition(settings(&job.exchange.snapshot, name)))),
            targets: job.route.targets.iter().map(|target| target.name.clone()).collect(),
        }
    }

    /// Puts the job on this route, and returns whether it did. A rule may be there to keep some
    /// content from some target, so the route just chosen stands if what the conversation holds
    /// had a part in choosing it.
    pub async fn resume(&self, job: &mut Job) -> bool {
        let Some(route) = self.route(job) else { return false };
        if is_same(&route, &job.route) {
            return true;
        }
        let Ok(emptied) = emptied(&job.request) else { return false };
        let chosen = job.exchange.snapshot.routing.route(&emptied).await;
        let is_indifferent = chosen.is_ok_and(|chosen| is_same(&chosen, &job.route));
        if is_indifferent {
            job.exchange.note(|record| record.follow(&route));
            job.route = route;
        }
        is_indifferent
    }

    /// None if its rule has changed or may be keeping the request out, if an earlier rule now
    /// matches, or if the caller is barred.
    fn route(&self, job: &Job) -> Option<Route> {
        let (snapshot, (name, digest)) = (&job.exchange.snapshot, self.rule.as_ref()?);
        let route = snapshot.routing.restore(name, &self.targets, &job.route)?;
        let rule = settings(snapshot, name);
        let is_open = is_allowed(snapshot, &job.caller, &route.targets[0])
            && !rule?.condition.as_deref().is_some_and(may_exclude_content);
        (is_open && *digest == edition(rule)).then_some(route)
    }
}

/// Such a condition can fail for two reasons at once, and one then hides the other. This goes by
/// its words alone: a false alarm only leaves the choice to the rules.
fn may_exclude_content(condition: &str) -> bool {
    let has_any = |words: &[&str]| words.iter().any(|word| condition.contains(word));
    has_any(&["body", "has_images"]) && has_any(&["not", "!", "false"])
}

pub fn ends_in_results(request: &Request) -> bool {
    let roles = transcript::of(request).into_iter().flat_map(Node::values).map(transcript::role);
    roles.rev().find(|role| !matches!(role, Role::Instruction | Role::Unknown))
        == Some(Role::Result)
}

/// The item that began the tool loop.
pub fn last_prompt(request: &Request) -> Option<Node<'_>> {
    transcript::of(request)?.values().rfind(|item| transcript::role(*item) == Role::Prompt)
}

fn settings<'a>(snapshot: &'a Snapshot, rule: &str) -> Option<&'a config::Rule> {
    snapshot.config.routing_rules.iter().find(|settings| settings.name == rule)
}

fn edition(rule: Option<&config::Rule>) -> String {
    hex::encode(&Fingerprint::new("rule").and(format!("{rule:?}")).finish()[..8])
}

fn is_same(one: &Route, other: &Route) -> bool {
    one.rule.as_ref().map(Arc::as_ptr) == other.rule.as_ref().map(Arc::as_ptr)
        && one.targets.iter().map(Arc::as_ptr).eq(other.targets.iter().map(Arc::as_ptr))
}

/// The request with as many items, of which only the prompt says anything.
fn emptied(request: &Arc<Request>) -> Result<Arc<Request>> {
    let (prompt, empty) = (last_prompt(request), transcript::message("assistant", "\"\""));
    let items = transcript::of(request).into_iter().flat_map(Node::values).map(Node::raw);
    let is_prompt = |item: &str| prompt.is_some_and(|prompt| std::ptr::eq(prompt.raw(), item));
    let items: Vec<&str> = items.map(|item| if is_prompt(item) { item } else { &empty }).collect();
    let mut emptied = transcript::with_items(request, &items)?;
    if let Some(system) = transcript::system_pointer(request.api) {
        emptied = emptied.edited(&[(system, None)])?;
    }
    // The prompt is the same, so its intent is not worked out twice.
    let request = request.clone();
    emptied.classify_with(Box::new(move |_| {
        let request = request.clone();
        async move { request.verdict(request.pivot().await.ok()?).await.cloned() }.boxed()
    }));
    Ok(emptied)
}
