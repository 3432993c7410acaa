//! Choosing a request's targets by the routing rules.

mod explain;
mod load;
mod matcher;
mod operations;
mod reads;
mod restriction;
mod route;
mod rule;

use std::sync::Arc;

use http::StatusCode;
use smallvec::SmallVec;

pub use explain::RuleTrial;
pub use operations::share_intent;
pub use reads::Reads;
pub use route::Route;
pub use rule::Rule;

use self::matcher::Matcher;
use self::restriction::WorkflowTargets;
use self::rule::refuse_unreadable;
use crate::config::KeyPath;
use crate::core::api::Operation;
use crate::core::error::{Error, Result};
use crate::core::request::Request;
use crate::plugin::{Conditions, StepValues};
use crate::upstream::{Group, Targets};

const NO_MODEL: &str = "model_not_found";

type TargetList = SmallVec<[Arc<Group>; 2]>;

pub struct Routing {
    /// The rules, in the order in which they are tried.
    rules: Vec<Arc<Rule>>,
    /// Rules with the same `match` share one.
    matchers: Vec<Matcher>,
    conditions: Option<Conditions>,
    /// The place in the config of each condition.
    condition_keys: Vec<KeyPath>,
    default: Option<Arc<Group>>,
    workflows: Vec<WorkflowTargets>,
    pub targets: Targets,
}

impl Routing {
    pub async fn route(&self, request: &Arc<Request>) -> Result<Route> {
        let counted = self.counted(request)?;
        let routed = counted.as_ref().unwrap_or(request);
        let route = match self.by_rules(routed).await.transpose() {
            Some(route) => route,
            None => self.by_no_rule(routed).await,
        };
        self.for_operation(request, route).await
    }

    async fn for_operation(&self, request: &Arc<Request>, route: Result<Route>) -> Result<Route> {
        match request.api.operation {
            Operation::CountTokens => {
                Box::pin(self.route_for_counting(request, &route)).await.map_or(route, Ok)
            }
            Operation::Embeddings => {
                let (mut route, named) = (route?, self.named_by(request).await);
                self.keep_vector_space(request, named, &mut route).map(|()| route)
            }
            _ => route,
        }
    }

    async fn by_rules(&self, request: &Arc<Request>) -> Result<Option<Route>> {
        let matched: SmallVec<[bool; 16]> =
            self.matchers.iter().map(|matcher| matcher.mismatch(request).is_none()).collect();
        let rules: SmallVec<[&Arc<Rule>; 16]> =
            self.rules.iter().filter(|rule| matched[rule.matcher]).collect();
        let mut remaining = rules.as_slice();
        while let Some(position) = self.first_that_holds(remaining, request).await? {
            if let Some(route) = self.route_by(remaining[position], request).await? {
                return Ok(Some(route));
            }
            remaining = &remaining[position + 1..];
        }
        Ok(None)
    }

    async fn route_by(&self, rule: &Arc<Rule>, request: &Arc<Request>) -> Result<Option<Route>> {
        let targets = rule.choose(request, &self.targets).await?;
        Ok(targets.map(|targets| self.make_route(request, Some(rule), targets)))
    }

    async fn named_by(&self, request: &Request) -> Option<Arc<Group>> {
        self.targets.find(&request.model()?).await
    }

    async fn by_no_rule(&self, request: &Request) -> Result<Route> {
        // A path of no model API is served only where a rule says so.
        if request.api.is_http() {
            return Err(no_route(request));
        }
        match self.named_by(request).await.or_else(|| self.default.clone()) {
            Some(target) => Ok(self.make_route(request, None, [target].into_iter().collect())),
            None => Err(no_route(request)),
        }
    }

    /// The position of the condition that the config has at `key`.
    pub fn condition_at(&self, key: &KeyPath) -> Option<u32> {
        self.condition_keys.iter().position(|known| known == key).map(|position| position as u32)
    }

    pub async fn holds(&self, condition: u32, request: &Arc<Request>) -> Result<bool> {
        self.holds_after(condition, request, None).await
    }

    /// As [`Self::holds`], for a condition that reads a workflow's `steps`.
    pub async fn holds_after(
        &self,
        condition: u32,
        request: &Arc<Request>,
        steps: Option<StepValues>,
    ) -> Result<bool> {
        let Some(conditions) = &self.conditions else { return Ok(false) };
        let holding = conditions.first_match(request, &[condition], steps).await?;
        refuse_unreadable(request).map(|()| holding.is_some())
    }

    /// The position of the first rule whose condition holds, or that has none. One call to the
    /// plugin evaluates them all.
    async fn first_that_holds(
        &self,
        rules: &[&Arc<Rule>],
        request: &Arc<Request>,
    ) -> Result<Option<usize>> {
        let candidates: SmallVec<[u32; 16]> =
            rules.iter().map_while(|rule| rule.condition).collect();
        let holding = match &self.conditions {
            Some(conditions) if !candidates.is_empty() => {
                let holding = conditions.first_match(request, &candidates, None).await?;
                refuse_unreadable(request).map(|()| holding)?
            }
            _ => None,
        };
        Ok(rules.iter().position(|rule| rule.condition == holding))
    }
}

fn no_route(request: &Request) -> Error {
    if request.api.is_http() {
        let message = format!("Nothing is served at {} {}.", request.head.method, request.path());
        return Error::refused(StatusCode::NOT_FOUND, "unknown_url", message);
    }
    let why = match request.model() {
        Some(name) => format!("there is no model `{}`", &name[..name.floor_char_boundary(200)]),
        None => "the request names no `model`".to_owned(),
    };
    let message = format!("No rule matched, and {why}. GET /v1/models lists them.");
    Error::refused(StatusCode::NOT_FOUND, NO_MODEL, message)
}

fn is_no_model(error: &Error) -> bool {
    error.code.as_deref() == Some(NO_MODEL)
}
