//! Choosing a request's targets by the routing rules.

mod explain;
mod load;
mod matcher;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use smallvec::SmallVec;

pub use explain::RuleTrial;

use self::matcher::Matcher;
use crate::api::Api;
use crate::config::KeyPath;
use crate::error::{Error, Result};
use crate::plugin::{Conditions, Router};
use crate::request::Request;
use crate::telemetry::Name;
use crate::upstream::{Degrade, Group};
use crate::wit::routing::Decision;

/// Groups, workflows, and models by their own names.
pub type Targets = BTreeMap<String, Arc<Group>>;

#[derive(Clone)]
pub struct Route {
    pub rule: Option<Arc<Rule>>,
    /// The intended target, then its fallbacks.
    pub targets: SmallVec<[Arc<Group>; 2]>,
}

impl Route {
    /// Straight to one target, by no rule.
    pub fn to(target: Arc<Group>) -> Self {
        Self { rule: None, targets: [target].into_iter().collect() }
    }
}

pub struct Rule {
    pub name: String,
    pub label: Name,
    /// A position in [`Routing::matchers`].
    matcher: usize,
    /// A position in the compiled conditions.
    condition: Option<u32>,
    condition_text: String,
    router: Option<Router>,
    target: Option<Arc<Group>>,
    fallbacks: Vec<Arc<Group>>,
    pub degrade: Option<Degrade>,
    pub notice: Option<String>,
}

pub struct Routing {
    /// In the order in which they are tried.
    rules: Vec<Arc<Rule>>,
    /// Rules with the same `match` share one.
    matchers: Vec<Matcher>,
    conditions: Option<Conditions>,
    /// Where each of them is in the config.
    condition_keys: Vec<KeyPath>,
    default: Option<Arc<Group>>,
    pub targets: Targets,
}

impl Routing {
    pub async fn route(&self, request: &Arc<Request>) -> Result<Route> {
        let matched: SmallVec<[bool; 16]> =
            self.matchers.iter().map(|matcher| matcher.mismatch(request).is_none()).collect();
        let rules: SmallVec<[&Arc<Rule>; 16]> =
            self.rules.iter().filter(|rule| matched[rule.matcher]).collect();
        let mut remaining = rules.as_slice();
        while let Some(position) = self.first_that_holds(remaining, request).await? {
            if let Some(route) = self.route_by(remaining[position], request).await? {
                return Ok(route);
            }
            remaining = &remaining[position + 1..];
        }
        self.by_no_rule(request)
    }

    async fn route_by(&self, rule: &Arc<Rule>, request: &Arc<Request>) -> Result<Option<Route>> {
        let targets = self.targets_of(rule, request).await?;
        Ok(targets.map(|targets| Route { rule: Some(rule.clone()), targets }))
    }

    fn by_no_rule(&self, request: &Request) -> Result<Route> {
        // A path of no model API is served only where a rule says so.
        let named = || {
            request.model().and_then(|model| self.targets.get(&*model)).or(self.default.as_ref())
        };
        match (request.api != Api::Http).then(named).flatten() {
            Some(target) => Ok(Route::to(target.clone())),
            None => Err(no_route(request)),
        }
    }

    /// A route that `rule` gave before, unless a name has gone or `current` is an earlier rule's.
    pub fn restore(&self, rule: &str, targets: &[String], current: &Route) -> Option<Route> {
        let is_current = |other| current.rule.as_ref().is_some_and(|it| Arc::ptr_eq(it, other));
        let first = self.rules.iter().find(|other| other.name == rule || is_current(other))?;
        let targets = targets.iter().map(|name| self.targets.get(name).cloned());
        let route = Route { rule: Some(first.clone()), targets: targets.collect::<Option<_>>()? };
        (first.name == rule && !route.targets.is_empty()).then_some(route)
    }

    /// The position of the condition that the config has at `key`.
    pub fn condition_at(&self, key: &KeyPath) -> Option<u32> {
        self.condition_keys.iter().position(|known| known == key).map(|position| position as u32)
    }

    pub async fn holds(&self, condition: u32, request: &Arc<Request>) -> Result<bool> {
        let Some(conditions) = &self.conditions else { return Ok(false) };
        Ok(conditions.first_match(request, &[condition]).await?.is_some())
    }

    /// One call evaluates every condition up to the first rule that has none.
    async fn first_that_holds(
        &self,
        rules: &[&Arc<Rule>],
        request: &Arc<Request>,
    ) -> Result<Option<usize>> {
        let candidates: SmallVec<[u32; 16]> =
            rules.iter().map_while(|rule| rule.condition).collect();
        let holding = match &self.conditions {
            Some(conditions) if !candidates.is_empty() => {
                conditions.first_match(request, &candidates).await?
            }
            _ => None,
        };
        Ok(rules.iter().position(|rule| rule.condition == holding))
    }

    /// None if the rule's router does not agree.
    async fn targets_of(
        &self,
        rule: &Rule,
        request: &Arc<Request>,
    ) -> Result<Option<SmallVec<[Arc<Group>; 2]>>> {
        let own = || rule.target.iter().chain(&rule.fallbacks).cloned().collect();
        let Some(router) = &rule.router else { return Ok(Some(own())) };
        let garbage = |what: &str| router.garbage(what);
        match Box::pin(router.route(request)).await? {
            Decision::NoMatch => Ok(None),
            Decision::Matched if rule.target.is_some() => Ok(Some(own())),
            Decision::Matched => {
                Err(garbage("it matched, but neither it nor the rule names a target"))
            }
            Decision::Targets(names) => {
                let chosen = names.iter().map(|name| {
                    self.targets.get(name).cloned().ok_or_else(|| {
                        let name = &name[..name.floor_char_boundary(200)];
                        let message = format!(
                            "The plugin `{}` chose `{name}`, which is not a model or group.",
                            router.name()
                        );
                        garbage("it chose an unknown target").with_message(message)
                    })
                });
                chosen
                    .chain(rule.fallbacks.iter().cloned().map(Ok))
                    .collect::<Result<_>>()
                    .map(Some)
            }
            Decision::Refuse(refusal) => {
                let status = StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::FORBIDDEN);
                Err(Error::refused(status, "refused_by_plugin", refusal.message))
            }
        }
    }
}

fn no_route(request: &Request) -> Error {
    let not_found = |code, message: String| Error::refused(StatusCode::NOT_FOUND, code, message);
    match (request.api, request.model()) {
        (Api::Http, _) => not_found(
            "unknown_url",
            format!("Nothing is served at {} {}.", request.head.method, request.path()),
        ),
        (_, Some(model)) => {
            let model = &model[..model.floor_char_boundary(200)];
            not_found(
                "model_not_found",
                format!(
                    "No rule matched, and there is no model `{model}`. GET /v1/models lists them."
                ),
            )
        }
        (_, None) => not_found(
            "model_not_found",
            "No rule matched, and the request names no `model`. GET /v1/models lists them."
                .to_owned(),
        ),
    }
}
