//! Whose response an id names, and which model gave it.
//!
//! An upstream that stores responses sees one account, and would continue any of them for any
//! caller. So a key may name only those that it is on record as having got.

use serde::{Deserialize, Serialize};

use super::links::Links;
use super::placement::{Placement, ends_in_results};
use super::{affinity, bad_request, unavailable, unknown_response};
use crate::api::Api;
use crate::error::Result;
use crate::gateway::Snapshot;
use crate::pipeline::authenticate::Caller;
use crate::pipeline::exchange::Job;
use crate::pipeline::fingerprint::Fingerprint;
use crate::store::{Digest, Write};

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    placement: Placement,
    model: String,
    /// The input and output of the response, which the next one is charged for again.
    pub tokens: u32,
}

/// Whether the job's response needs a receipt.
pub fn is_wanted(job: &Job, links: &Links) -> bool {
    links.is_referable
        && match job.exchange.snapshot.config.sessions.history {
            true => affinity::has_choice(job),
            false => upstream_stores_responses(job),
        }
}

fn upstream_stores_responses(job: &Job) -> bool {
    let mut models = job.route.targets.iter().flat_map(|target| &target.members);
    models.any(|model| model.target.speaks(Api::Responses.name()))
}

/// Whether the receipt is all that lets the caller go on, and so must outlast a restart.
fn is_vital(snapshot: &Snapshot, caller: &Caller) -> bool {
    caller.key.is_some() && !snapshot.config.sessions.history
}

pub async fn find(snapshot: &Snapshot, caller: &Caller, id: &str) -> Result<Option<Receipt>> {
    let key = receipt_key(caller, id);
    match snapshot.sessions.hints.note(key).await {
        None if is_vital(snapshot, caller) => {
            snapshot.sessions.logs.note(key).await.map_err(unavailable)
        }
        receipt => Ok(receipt),
    }
}

/// Sends the job to the model that gave the response `id`, if the caller may name it.
pub async fn follow(job: &mut Job, id: &str) -> Result<()> {
    let snapshot = job.exchange.snapshot.clone();
    if let Some(Receipt { placement, model, .. }) = find(&snapshot, &job.caller, id).await? {
        if snapshot.config.sessions.affinity && ends_in_results(&job.request) {
            placement.resume(job).await;
        }
        job.continuity.holder = Some(model);
    }
    // Stored history has taken the id out of the request by now.
    if job.request.field("previous_response_id").is_none() {
        return Ok(());
    }
    if !upstream_stores_responses(job) {
        return Err(bad_request(
            "previous_response_id_unsupported",
            "This model keeps no responses, and the gateway's `sessions.history` is off, so \
             `previous_response_id` cannot be served. Send the whole conversation in `input`.",
        ));
    }
    // With no keys anyone may use the upstream, so an id from elsewhere is for it to judge.
    let is_refused = job.continuity.holder.is_none()
        && (job.caller.key.is_some()
            || snapshot.sessions.hints.get(&[claim_key(id)]).await[0].is_some());
    if is_refused { Err(unknown_response()) } else { Ok(()) }
}

pub async fn record(job: &Job, id: &str, tokens: u32) {
    let (snapshot, key) = (&job.exchange.snapshot, receipt_key(&job.caller, id));
    let model = job.exchange.note(|record| record.model.as_ref().map(|it| it.name().to_owned()));
    let receipt =
        Receipt { placement: Placement::of(job), model: model.unwrap_or_default(), tokens };
    snapshot.sessions.hints.set_note(key, &receipt).await;
    if job.caller.key.is_none() {
        snapshot.sessions.hints.set(claim_key(id), "").await;
    } else if is_vital(snapshot, &job.caller)
        && let Err(error) = snapshot.sessions.logs.write(vec![Write::note(key, &receipt)]).await
    {
        let (id, error) = (&job.exchange.id, format!("{error:#}"));
        tracing::warn!(id, error, "a response's owner was not stored");
    }
}

fn receipt_key(caller: &Caller, id: &str) -> Digest {
    Fingerprint::of(caller, "placed response").and(id).finish()
}

/// Says that some caller got the response.
fn claim_key(id: &str) -> Digest {
    Fingerprint::new("claimed response").and(id).finish()
}
