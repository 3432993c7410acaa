//! Fits the `contents` of a request in Gemini's API to Vertex, which is stricter about them.

use agentrouter_sdk::json::from_client;
use agentrouter_sdk::{Edit, Request};
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Body {
    contents: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    role: Option<String>,
}

/// Every turn needs a role, which cannot be `function`. A body of another shape is left for Vertex
/// to judge.
pub fn fit_roles(request: &Request) -> impl Iterator<Item = Edit> + use<> {
    let body: Body = from_client("contents", &request.skeleton()).unwrap_or_default();
    let turns = body.contents.into_iter().enumerate();
    turns
        .filter(|(_, turn)| matches!(turn.role.as_deref(), None | Some("" | "function")))
        .map(|(number, _)| Edit::set(format!("/contents/{number}/role"), "user"))
}
