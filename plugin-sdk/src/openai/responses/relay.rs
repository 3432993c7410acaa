use crate::json::RawValue;
use crate::openai::{Members, relayed_objects};
use crate::{Edit, Failure, Request, Target};

/// Gives the target its own encrypted items back, and removes reasoning that it would refuse.
pub fn keep_own_reasoning(
    target: &Target,
    request: &Request,
    edits: &mut Vec<Edit>,
) -> Result<(), Failure> {
    if !request.body_contains("encrypted_content") {
        return Ok(());
    }
    let stateless = request.json("/store").is_some_and(|store| store == "false");
    let input = request.json("/input").unwrap_or_default();
    let mut orphaned = false;
    for (index, item) in relayed_objects(&input) {
        let is_reasoning = item.is("type", "reasoning");
        let sent = item.get::<String>("encrypted_content").filter(|sent| !sent.is_empty());
        let usable = match sent.map(|sent| (target.own_signature(&sent), sent)) {
            Some((Some(own), sent)) => {
                if own != sent {
                    edits.push(Edit::set(format!("/input/{index}/encrypted_content"), own));
                }
                true
            }
            Some((None, _)) => false,
            // All that such an item has is an id, which an upstream that stores nothing cannot find.
            None => !(is_reasoning && stateless) || has_content(&item),
        };
        if is_reasoning {
            orphaned = !usable;
            edits.extend(orphaned.then(|| Edit::remove(format!("/input/{index}"))));
        } else if !usable {
            return Err(Failure::unsupported("history that another provider encrypted"));
        } else if orphaned && item.has("id") && is_model_output(&item) {
            // By its id, OpenAI would look for the reasoning that came before the item.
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
