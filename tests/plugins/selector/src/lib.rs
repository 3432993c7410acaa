//! Picks the longest answer, unless the request's `X-Select` header asks for something else.

use agentrouter_sdk::{Candidate, Request, Selection, Selector};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Longest {
    #[serde(default)]
    separator: String,
}

agentrouter_sdk::selector!(Longest);

impl Selector for Longest {
    fn select(&mut self, request: &Request, candidates: &[Candidate]) -> Result<Selection, String> {
        match request.header("x-select").as_deref() {
            Some("all") => {
                let all = candidates.iter().map(|it| format!("{}: {}", it.model, it.text));
                Ok(Selection::Text(all.collect::<Vec<_>>().join(&self.separator)))
            }
            Some("none") => Err("all are too short".to_owned()),
            Some("beyond") => Ok(Selection::Pick(candidates.len() as u32)),
            _ => {
                let longest = (0..).zip(candidates).max_by_key(|(_, it)| it.text.len());
                Ok(Selection::Pick(longest.map_or(0, |(position, _)| position)))
            }
        }
    }
}
