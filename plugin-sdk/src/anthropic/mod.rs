//! Relaying to an upstream that speaks Anthropic's Messages API.

mod history;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Deserialize;

use crate::json::Count;
use crate::{Call, Edit, Failure, Relayed, Request, Target, fit_identifier, model_version, object};

/// The `anthropic-version` sent when the client names none.
pub const VERSION: &str = "2023-06-01";

/// Put before the data of a `redacted_thinking` block, so that it can travel as a signature.
pub const REDACTED: &str = "redacted:";

/// The smallest thinking budget that the API takes.
const MIN_BUDGET: u32 = 1024;

const MAX_STAND_IN_ID: usize = 64;

#[derive(Default, Deserialize)]
struct Thinking {
    r#type: String,
    budget_tokens: Option<Count>,
}

/// Relays a `messages` or `count_tokens` request; `path` is that of messages.
///
/// The edits clamp the output, and remove from the history what other providers left in it that
/// this one would refuse. The key goes as a bearer token unless the caller changes
/// `call.credential`.
pub fn relay(target: &Target, request: &Request, mut path: String) -> Result<Relayed, Failure> {
    if request.api() == "count_tokens" {
        path.push_str("/count_tokens");
    }
    let version = request.header("anthropic-version").unwrap_or_else(|| VERSION.to_owned());
    let mut call = Call::new(path).with_header("anthropic-version", version);
    if let Some(betas) = request.header("anthropic-beta") {
        call = call.with_header("anthropic-beta", betas);
    }
    let mut relayed = Relayed::new(target, call);
    let limit = output_limit(target).filter(|limit| {
        let asked = request.json("/max_tokens").and_then(|asked| asked.parse::<f64>().ok());
        asked.is_some_and(|asked| asked > f64::from(*limit))
    });
    relayed.edits.extend(limit.map(|limit| Edit::set("/max_tokens", limit)));

    // A malformed field is left for the upstream to explain.
    let thinking = request.json("/thinking").and_then(|json| serde_json::from_str(&json).ok());
    let thinking: Thinking = thinking.unwrap_or_default();
    let budgeted = thinking.r#type == "enabled";
    let turn = history::repair(target, request, budgeted, &mut relayed.edits);
    let mut switch_off = match turn {
        history::Turn::Valid => false,
        history::Turn::NeverThought => budgeted,
        // Only Claude is known to resume such a turn while thinking adaptively.
        history::Turn::LostThinking => {
            budgeted || (thinking.r#type == "adaptive" && !target.model().contains("claude"))
        }
    };
    if let (false, Some(limit), Some(Count(asked))) = (switch_off, limit, thinking.budget_tokens) {
        match fit_budget(asked, limit) {
            None => switch_off = true,
            Some(budget) if budget < asked => {
                relayed.edits.push(Edit::set("/thinking/budget_tokens", budget));
            }
            Some(_) => {}
        }
    }
    if switch_off {
        switch_thinking_off(request, &mut relayed);
    }
    Ok(relayed)
}

/// The target's `max_output_tokens`, or else that of the Claude model it names. An agent that
/// knows the model only by the gateway's name for it asks for more than many of them allow.
pub fn output_limit(target: &Target) -> Option<u32> {
    target.max_output_tokens().or_else(|| {
        let model = target.model();
        Some(match model_version(model.split_once("claude")?.1)? {
            version if version < (3, 5) => 4096,
            (3, 5) => 8192,
            (4, 0 | 1) if model.contains("opus") => 32_000,
            version if version < (4, 6) => 64_000,
            _ => 128_000,
        })
    })
}

/// A thinking budget that the API takes with `max_tokens`, or `None` if there is no room for one.
/// A budget that has to shrink leaves a quarter of the output for the answer.
pub fn fit_budget(budget: u32, max_tokens: u32) -> Option<u32> {
    let budget = if budget < max_tokens { budget } else { max_tokens - max_tokens / 4 };
    Some(budget.max(MIN_BUDGET)).filter(|budget| *budget < max_tokens)
}

/// A tool call's id, or a stable stand-in if it has characters that the API refuses.
pub fn fit_call_id(id: &str) -> Cow<'_, str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
    if !id.is_empty() && id.bytes().all(allowed) {
        Cow::Borrowed(id)
    } else {
        fit_identifier(id, MAX_STAND_IN_ID)
    }
}

fn switch_thinking_off(request: &Request, relayed: &mut Relayed) {
    #[derive(Deserialize)]
    struct Strategy {
        r#type: String,
    }

    relayed.edits.push(Edit::set("/thinking", object! { "type": "disabled" }));
    relayed.call.dropped.push("thinking".to_owned());
    // The API refuses to clear old thinking in a request that does not think.
    let strategies = request.json("/context_management/edits").unwrap_or_default();
    let strategies: Vec<Strategy> = serde_json::from_str(&strategies).unwrap_or_default();
    for (index, strategy) in strategies.iter().enumerate() {
        if strategy.r#type.starts_with("clear_thinking") {
            relayed.edits.push(Edit::remove(format!("/context_management/edits/{index}")));
        }
    }
}
