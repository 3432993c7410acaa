use serde::Deserialize;

use crate::json::RawValue;
use crate::openai::{Members, relayed_objects};
use crate::{Edit, Failure, Request, Target};

/// The Responses dialect puts this in the id of each item that it makes. No upstream knows those
/// ids, so a relay removes them.
pub const ITEM_ID_MARK: &str = "_agentrouter_";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    openai_service: bool,
}

/// Restores the encrypted items that this target issued, and removes the reasoning and ids that it
/// would refuse.
pub fn keep_own_reasoning(
    target: &Target,
    request: &Request,
    edits: &mut Vec<Edit>,
) -> Result<(), Failure> {
    // Servers of open models give their reasoning as plain `content`, which OpenAI refuses.
    let takes_content = !target.facts::<Facts>().openai_service;
    let mut signs = ["encrypted_content", ITEM_ID_MARK]
        .into_iter()
        .chain((!takes_content).then_some("reasoning_text"));
    if !signs.any(|sign| request.body_contains(sign)) {
        return Ok(());
    }
    let stateless = request.json("/store").is_some_and(|store| store == "false");
    let input = request.json("/input").unwrap_or_default();
    let mut orphaned = false;
    for (index, item) in relayed_objects(&input) {
        let is_reasoning = item.is("type", "reasoning");
        let is_ours = item.get::<String>("id").is_some_and(|id| id.contains(ITEM_ID_MARK));
        let sent = item.get::<String>("encrypted_content").filter(|sent| !sent.is_empty());
        let usable = match sent.map(|sent| (target.own_signature(&sent), sent)) {
            Some((Some(own), sent)) => {
                if own != sent {
                    edits.push(Edit::set(format!("/input/{index}/encrypted_content"), own));
                }
                true
            }
            Some((None, _)) => false,
            None if is_reasoning && has_content(&item) => takes_content,
            // Reasoning with no content is only an id, which the upstream can resolve only if it
            // made and stored the item.
            None => !(is_reasoning && (stateless || is_ours)),
        };
        if is_reasoning {
            orphaned = !usable;
        } else if !usable {
            return Err(Failure::unsupported("history that another provider encrypted"));
        }
        // Given the id of an output item, OpenAI requires the reasoning that preceded it, which was
        // removed.
        let misleads = orphaned && item.has("id") && is_model_output(&item);
        if !usable {
            edits.push(Edit::remove(format!("/input/{index}")));
        } else if misleads || (is_ours && !item.is("type", "item_reference")) {
            edits.push(Edit::remove(format!("/input/{index}/id")));
        }
    }
    Ok(())
}

fn has_content(item: &Members) -> bool {
    item.get::<Vec<&RawValue>>("content").is_some_and(|content| !content.is_empty())
}

fn is_model_output(item: &Members) -> bool {
    item.is("role", "assistant")
        || item.is("type", "function_call")
        || item.is("type", "custom_tool_call")
}
