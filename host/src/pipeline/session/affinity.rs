//! Keeping a session on its replica, a tool loop on its target, and a response with its caller.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Links, bad_request, unknown_response};
use crate::api::Api;
use crate::error::Result;
use crate::pipeline::exchange::Job;
use crate::pipeline::fingerprint::Fingerprint;
use crate::pipeline::transcript::{self, Role};
use crate::store::{Digest, Hints};
use crate::upstream::Group;
use crate::wire::Node;

/// What to note once it is known who answered.
#[derive(Default)]
pub struct Pins {
    /// For each target with several members: the pin's key, and whom it names now.
    replicas: Vec<(Arc<Group>, Digest, Option<Arc<str>>)>,
    /// The key of a tool loop that this request may begin.
    tool_loop: Option<Digest>,
    claims_response: bool,
}

/// Where a request went.
#[derive(Serialize, Deserialize)]
struct Placement {
    rule: Option<String>,
    targets: Vec<String>,
    model: String,
}

pub fn is_wanted(job: &Job, links: &Links) -> bool {
    links.previous_response.is_some()
        || claims_response(job, links)
        || (links.session.is_some()
            && job.exchange.snapshot.config.sessions.affinity
            && has_choice(job))
}

fn has_choice(job: &Job) -> bool {
    has_rules(job) || job.route.targets.iter().any(|target| target.members.len() > 1)
}

fn has_rules(job: &Job) -> bool {
    !job.exchange.snapshot.config.routing_rules.is_empty()
}

fn upstream_stores_responses(job: &Job) -> bool {
    let mut models = job.route.targets.iter().flat_map(|target| &target.members);
    models.any(|model| model.target.speaks(Api::Responses.name()))
}

fn claims_response(job: &Job, links: &Links) -> bool {
    links.is_referable
        && match job.exchange.snapshot.sessions.history {
            Some(_) => has_choice(job),
            None => upstream_stores_responses(job),
        }
}

/// Sends the job where the earlier requests went.
pub async fn follow(job: &mut Job, links: &Links<'_>) -> Result<Pins> {
    let snapshot = job.exchange.snapshot.clone();
    let (hints, mut pins) = (&snapshot.sessions.hints, Pins::default());
    if let Some(id) = &links.previous_response {
        follow_response(job, hints, id).await?;
    }
    if let Some(id) = links.session.as_ref().filter(|_| snapshot.config.sessions.affinity) {
        let session = Fingerprint::of(&job.caller, "affinity").and(id);
        if has_rules(job) {
            pins.tool_loop = follow_tool_loop(job, hints, session.clone()).await;
        }
        let targets = || job.route.targets.iter().filter(|target| target.members.len() > 1);
        let keys: Vec<Digest> =
            targets().map(|target| session.clone().and(&target.name).finish()).collect();
        let found = hints.get(&keys).await;
        job.continuity.replicas = found.iter().flatten().cloned().collect();
        let pinned = targets().zip(keys).zip(found);
        pins.replicas = pinned.map(|((target, key), name)| (target.clone(), key, name)).collect();
    }
    pins.claims_response = claims_response(job, links);
    Ok(pins)
}

async fn follow_response(job: &mut Job, hints: &Hints, id: &str) -> Result<()> {
    let found = hints.get(&response_keys(job, id)).await;
    let (own, is_claimed) = (Placement::read(found[0].as_deref()), found[1].is_some());
    // Stored history has taken the id out of the request by now.
    let goes_upstream = job.request.field("previous_response_id").is_some();
    match own {
        Some(placement) => {
            if job.exchange.snapshot.config.sessions.affinity && ends_in_results(job) {
                placement.restore(job);
            }
            job.continuity.holder = Some(placement.model);
        }
        // The upstream sees one account, so it would hand this caller another's conversation.
        None if goes_upstream && is_claimed => return Err(unknown_response()),
        None => {}
    }
    if goes_upstream && !upstream_stores_responses(job) {
        return Err(bad_request(
            "previous_response_id_unsupported",
            "This model keeps no responses, and the gateway's `sessions.history` is off, so \
             `previous_response_id` cannot be served. Send the whole conversation in `input`.",
        ));
    }
    Ok(())
}

/// Returns the loop's key if it has yet to be pinned. An agent's sub-tasks share its session, so a
/// loop is known by the prompt that began it.
async fn follow_tool_loop(job: &mut Job, hints: &Hints, session: Fingerprint) -> Option<Digest> {
    let is_prompt = |item: &Node| transcript::role(*item) == Role::Prompt;
    let prompt = transcript::of(&job.request)?.values().rfind(is_prompt)?.get("content")?;
    // Only the text, because clients move cache markers and turn strings into parts.
    let parts = prompt.values().filter_map(|part| part.get("text"));
    let texts = parts.chain([prompt]).filter_map(Node::as_str);
    let start = session.and("tool loop").and(job.request.model().unwrap_or_default().as_bytes());
    let key = texts.fold(start, |key, text| key.and(text.as_bytes())).finish();
    if ends_in_results(job)
        && let Some(placement) = Placement::read(hints.get(&[key]).await[0].as_deref())
        && placement.restore(job)
    {
        return None;
    }
    Some(key)
}

fn ends_in_results(job: &Job) -> bool {
    let roles =
        transcript::of(&job.request).into_iter().flat_map(Node::values).map(transcript::role);
    roles.rev().find(|role| !matches!(role, Role::Instruction | Role::Unknown))
        == Some(Role::Result)
}

/// The caller's own note of a response, and the one that says that it has an owner.
fn response_keys(job: &Job, id: &str) -> [Digest; 2] {
    [Fingerprint::of(&job.caller, "placed response"), Fingerprint::new("claimed response")]
        .map(|key| key.and(id).finish())
}

impl Pins {
    pub fn wants_response_id(&self) -> bool {
        self.claims_response
    }

    pub async fn settle(&self, job: &Job) {
        let hints = &job.exchange.snapshot.sessions.hints;
        let Some(model) = job.exchange.note(|record| record.model.clone()) else { return };
        for (target, key, pinned) in &self.replicas {
            let is_member = target.members.iter().any(|member| Arc::ptr_eq(member, &model));
            if is_member && pinned.as_deref() != Some(model.name()) {
                hints.set(*key, model.name()).await;
            }
        }
        if let Some(key) = self.tool_loop.filter(|_| job.request.api != Api::CountTokens) {
            hints.set(key, &Placement::write(job)).await;
        }
    }

    pub async fn claim(&self, job: &Job, response_id: &str) {
        if self.claims_response {
            let hints = &job.exchange.snapshot.sessions.hints;
            let [own, claimed] = response_keys(job, response_id);
            hints.set(own, &Placement::write(job)).await;
            hints.set(claimed, "").await;
        }
    }
}

impl Placement {
    fn read(hint: Option<&str>) -> Option<Self> {
        serde_json::from_str(hint?).ok()
    }

    fn write(job: &Job) -> String {
        let model = job.exchange.note(|record| record.model.clone());
        let placement = Self {
            rule: job.route.rule.as_ref().map(|rule| rule.name.clone()),
            targets: job.route.targets.iter().map(|target| target.name.clone()).collect(),
            model: model.map(|model| model.name().to_owned()).unwrap_or_default(),
        };
        serde_json::json!(placement).to_string()
    }

    /// False if a reload has taken that route away.
    fn restore(&self, job: &mut Job) -> bool {
        let routing = &job.exchange.snapshot.routing;
        let Some(route) = routing.restore(self.rule.as_deref(), &self.targets) else {
            return false;
        };
        job.exchange.note(|record| record.follow(&route));
        job.route = route;
        true
    }
}
