//! Fits the `contents` of a request in Gemini's API to Vertex, which is stricter about them.

use std::collections::BTreeMap;

use agentrouter_sdk::json::{RawValue, from_client};
use agentrouter_sdk::{Edit, Request, Target};
use serde::Deserialize;

const WITH_IDS: [&str; 4] =
    ["functionCall", "functionResponse", "function_call", "function_response"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    refuses_call_ids: bool,
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

/// Every turn needs a role, which cannot be `function`. Some models refuse the ids of calls
/// and results.
pub fn edits(target: &Target, request: &Request) -> Vec<Edit> {
    let refuses_ids = target.facts::<Facts>().refuses_call_ids;
    let (contents, mut edits) = (request.json("/contents").unwrap_or_default(), Vec::new());
    for (number, turn) in read::<Vec<Members>>(&contents).iter().enumerate() {
        let role = turn.get("role").map(|role| read::<String>(role.get()));
        if matches!(role.as_deref(), None | Some("" | "function")) {
            edits.push(Edit::set(format!("/contents/{number}/role"), "user"));
        }
        let Some(parts) = turn.get("parts").filter(|_| refuses_ids) else { continue };
        for (position, part) in read::<Vec<Members>>(parts.get()).iter().enumerate() {
            for name in WITH_IDS {
                if part.get(name).is_some_and(|it| read::<Members>(it.get()).contains_key("id")) {
                    edits.push(Edit::remove(format!(
                        "/contents/{number}/parts/{position}/{name}/id"
                    )));
                }
            }
        }
    }
    edits
}

/// What has another shape is left for Vertex to judge.
fn read<'a, T: Default + Deserialize<'a>>(json: &'a str) -> T {
    from_client("contents", json).unwrap_or_default()
}
