//! What the model behind Converse takes. Converse refuses a field that its model lacks.

use std::collections::BTreeMap;

use agentrouter_sdk::json::RawValue;
use agentrouter_sdk::openai::CallIds;
use agentrouter_sdk::pivot::Reasoning;
use serde::Deserialize;

const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub converse: Abilities,
    pub call_ids: CallIds,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Abilities {
    pub cache_points: Vec<Place>,
    pub cache_ttl: bool,
    /// Whether a tool's result can be marked as an error.
    pub result_status: bool,
    /// Whether a turn with tools' results can hold nothing else.
    pub results_alone: bool,
    /// Whether the model wants its unsigned reasoning back with its calls.
    pub unsigned_reasoning: bool,
    /// The `additionalModelRequestFields` that ask for each effort.
    efforts: BTreeMap<String, Box<RawValue>>,
}

/// What a cache point follows.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    System,
    Messages,
    /// Their definitions, calls and results.
    Tools,
}

impl Abilities {
    /// The fields for the nearest effort that the model takes.
    pub fn effort(&self, asked: Reasoning) -> Option<&RawValue> {
        let rank = |effort: &str| EFFORTS.iter().position(|it| *it == effort).unwrap_or(0);
        let asked = match asked {
            Reasoning::Off => 0,
            Reasoning::On { effort, .. } => rank(effort),
        };
        let offered = self.efforts.iter().map(|(effort, fields)| (rank(effort), &**fields));
        let fitting = offered.filter(|(rank, _)| asked == 0 || *rank > 0);
        fitting.min_by_key(|(rank, _)| rank.abs_diff(asked)).map(|(_, fields)| fields)
    }
}
