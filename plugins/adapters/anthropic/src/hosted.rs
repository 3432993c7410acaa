//! Claude on another company's cloud, which takes Anthropic's bodies with the model in the path and
//! the API's version in the body.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{Fields, Json, RawValue};
use agentrouter_sdk::{Call, Edit, Failure, Framing, Relayed, Request, Target, Translation};
use builtin_common::anthropic::VERSION;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    speaks_messages: bool,
    /// The cloud's own name for Anthropic's version 2023-06-01.
    first_anthropic_version: String,
    only_first_anthropic_version: bool,
    /// The starts of the betas' names.
    refused_betas: Vec<String>,
    renamed_betas: BTreeMap<String, String>,
}

pub fn is_claude(target: &Target) -> bool {
    target.facts::<Facts>().speaks_messages
}

/// What the headers of a call to Anthropic's own API said.
pub struct Protocol {
    pub version: String,
    pub betas: Vec<String>,
}

impl Protocol {
    /// Removes Anthropic's own headers from `call`. A beta that the cloud refuses is dropped, since
    /// agents name many that their requests do not use.
    pub fn take(target: &Target, call: &mut Call) -> Self {
        let facts = target.facts::<Facts>();
        let mut take = |wanted: &str| -> Vec<String> {
            call.headers
                .extract_if(.., |(name, _)| name == wanted)
                .map(|(_, value)| value)
                .collect()
        };
        let version = take("anthropic-version").pop();
        let version = version.filter(|it| it != VERSION && !facts.only_first_anthropic_version);
        let (named, mut betas) = (take("anthropic-beta").join(","), Vec::new());
        for beta in named.split(',').map(str::trim).filter(|beta| !beta.is_empty()) {
            let beta = facts.renamed_betas.get(beta).map_or(beta, String::as_str).to_owned();
            if facts.refused_betas.iter().any(|start| beta.starts_with(start)) {
                call.dropped.push(format!("anthropic-beta.{beta}"));
            } else if !betas.contains(&beta) {
                betas.push(beta);
            }
        }
        Self { version: version.unwrap_or_else(|| facts.first_anthropic_version.clone()), betas }
    }
}

/// Members of the body to set; an absent value removes its member.
pub type Changes = Vec<(&'static str, Json<'static>)>;

/// Adds the changes to a relay's edits, in place of any earlier edit of the same members.
pub fn edit(request: &Request, relayed: &mut Relayed, changes: Changes) {
    remove_cache_scopes(request, relayed);
    let edits = &mut relayed.edits;
    for (name, value) in changes {
        let pointer = format!("/{name}");
        edits.retain(|edit| edit.pointer != pointer);
        if !value.is_absent() {
            edits.push(Edit::set(pointer, value));
        } else if request.json(&pointer).is_some() {
            edits.push(Edit::remove(pointer));
        }
    }
}

/// A mark's `scope` belongs to a beta that the clouds refuse. It can stand only before the messages.
fn remove_cache_scopes(request: &Request, relayed: &mut Relayed) {
    for list in ["/system", "/tools"] {
        for position in 0..request.json_length(list).unwrap_or(0) {
            let scope = format!("{list}/{position}/cache_control/scope");
            if request.json(&scope).is_some() && !relayed.replaces_parent_of(&scope) {
                relayed.edits.push(Edit::remove(scope));
            }
        }
    }
}

/// Lets an adapter change the call, the body and the state of another adapter's translation.
pub fn adjust<Inner, Outer>(
    translation: Translation<Inner>,
    change: impl FnOnce(&mut Call, &mut String, Framing, Inner) -> Result<Outer, Failure>,
) -> Result<Translation<Outer>, Failure> {
    match translation {
        Translation::Send { mut call, mut body, framing, state } => {
            let state = change(&mut call, &mut body, framing, state)?;
            Ok(Translation::Send { call, body, framing, state })
        }
        Translation::Answer(events) => Ok(Translation::Answer(events)),
    }
}

/// Applies the changes to a translated body.
pub fn rewrite(body: &str, changes: Changes) -> Result<String, Failure> {
    let (_, mut members) = Fields::split::<&RawValue>(body, "model")?;
    let mut rewritten = agentrouter_sdk::object! {};
    for (name, value) in changes {
        members.take_raw(name);
        rewritten.insert(name, value);
    }
    Ok(rewritten.with_members(members).write())
}
