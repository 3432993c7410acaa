//! Makes a call to Anthropic's Messages API into a call to Claude on Bedrock.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{Json, from_client};
use agentrouter_sdk::{Call, Credential, Edit, Failure, Relayed, Request, Target, object};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use builtin_anthropic::hosted::{self, Changes, Protocol};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::path;

/// Bedrock counts only a body that it could answer, which needs an output limit.
const COUNTED_MAX_TOKENS: u64 = 1024;

/// Points `call` at Bedrock, and returns what must change in its body. `betas` are those that the
/// body already names.
pub fn aim(call: &mut Call, target: &Target, streams: bool, mut betas: Vec<String>) -> Changes {
    (call.path, call.credential) = (path::invoke(target, streams), Credential::Bearer);
    let protocol = Protocol::take(target, call);
    betas.retain(|beta| !protocol.betas.contains(beta));
    betas.extend(protocol.betas);
    vec![
        ("model", Json::Absent),
        ("stream", Json::Absent),
        ("anthropic_version", protocol.version.into()),
        ("anthropic_beta", Json::from(betas).unless_empty()),
    ]
}

pub fn relay(target: &Target, request: &Request, mut relayed: Relayed) -> Result<Relayed, Failure> {
    let betas = request.json("/anthropic_beta").and_then(|betas| serde_json::from_str(&betas).ok());
    let changes = aim(&mut relayed.call, target, request.streamed(), betas.unwrap_or_default());
    hosted::edit(request, &mut relayed, changes);
    if request.api() == "count_tokens" {
        relayed.call.path = path::count_tokens(target);
        relayed.edits = wrap_for_counting(&request.body(), &relayed.edits)?;
    }
    Ok(relayed)
}

/// The edits that replace the client's body by one which holds the edited body in base64.
fn wrap_for_counting(body: &str, edits: &[Edit]) -> Result<Vec<Edit>, Failure> {
    let mut counted: Value = from_client("body", body)?;
    apply(&mut counted, edits);
    let budget = counted.pointer("/thinking/budget_tokens").and_then(Value::as_u64).unwrap_or(0);
    if let Some(members) = counted.as_object_mut() {
        members
            .entry("max_tokens")
            .or_insert(COUNTED_MAX_TOKENS.max(budget.saturating_add(1)).into());
    }
    let input = object! { "invokeModel": object! { "body": STANDARD.encode(counted.to_string()) } };
    let members: BTreeMap<String, IgnoredAny> = from_client("body", body)?;
    let others = members.into_keys().filter(|name| name != "input");
    let removals =
        others.map(|it| Edit::remove(format!("/{}", it.replace('~', "~0").replace('/', "~1"))));
    Ok(removals.chain([Edit::set("/input", input)]).collect())
}

/// Pointers refer to the body as it arrived, so elements are removed last, and from the back.
fn apply(body: &mut Value, edits: &[Edit]) {
    let mut removals = Vec::new();
    for Edit { pointer, value } in edits {
        let Some((parent, step)) = pointer.rsplit_once('/') else { continue };
        let name = step.replace("~1", "/").replace("~0", "~");
        let value = value.as_deref().and_then(|value| serde_json::from_str(value).ok());
        match (body.pointer_mut(parent), value, step.parse::<usize>()) {
            (Some(Value::Object(members)), Some(value), _) => drop(members.insert(name, value)),
            (Some(Value::Object(members)), None, _) => drop(members.remove(&name)),
            (Some(Value::Array(elements)), value, Ok(index)) if index < elements.len() => {
                match value {
                    Some(value) => elements[index] = value,
                    None => removals.push((parent.len(), parent, index)),
                }
            }
            _ => {}
        }
    }
    removals.sort_unstable();
    removals.dedup();
    for (_, parent, index) in removals.into_iter().rev() {
        if let Some(Value::Array(elements)) = body.pointer_mut(parent) {
            elements.remove(index);
        }
    }
}
