//! Choosing a request's targets by the routing rules.

mod explain;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use http::{StatusCode, header};
use regex::Regex;
use smallvec::SmallVec;

pub use explain::RuleTrial;

use crate::api::Api;
use crate::config::{self, Config, KeyPath, Problem, did_you_mean, key_path};
use crate::error::{Error, Result};
use crate::plugin::{Catalog, Conditions, Router};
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

struct Matcher {
    config: config::Match,
    path: Option<Regex>,
    content_type: Option<Regex>,
}

impl Routing {
    pub async fn new(
        config: &Config,
        targets: Targets,
        catalog: &Catalog,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let routers = start_routers(config, catalog, problems).await;
        let (mut rules, mut matchers, mut conditioned) =
            (Vec::new(), Vec::<Matcher>::new(), Vec::new());
        for (index, rule) in config.routing_rules.iter().enumerate() {
            let matcher = matchers
                .iter()
                .position(|known| known.config == rule.r#match)
                .unwrap_or_else(|| {
                    matchers.push(Matcher::new(&rule.r#match));
                    matchers.len() - 1
                });
            let condition = rule.condition.as_ref().map(|condition| {
                conditioned
                    .push((key_path!["routing_rules", index, "condition"], condition.clone()));
                conditioned.len() as u32 - 1
            });
            let target = |name: &String| targets.get(name).cloned();
            let compiled = Rule {
                name: rule.name.clone(),
                label: Name::of(&rule.name),
                condition_text: rule.condition.clone().unwrap_or_default(),
                matcher,
                condition,
                router: rule.plugin.as_deref().and_then(|name| routers.get(name)?.clone()),
                target: rule.target_model.as_ref().and_then(target),
                fallbacks: rule.fallback_model.as_slice().iter().filter_map(target).collect(),
                degrade: rule.degrade.map(Degrade::new),
                notice: rule.fallback_notice.clone(),
            };
            rules.push((rule.priority, Arc::new(compiled)));
        }
        for (index, workflow) in config.workflows.iter().enumerate() {
            conditioned.extend(workflow.steps.iter().enumerate().filter_map(|(at, step)| {
                Some((key_path!["workflows", index, "steps", at, "when"], step.when.clone()?))
            }));
        }
        let (condition_keys, sources): (Vec<_>, _) = conditioned.into_iter().unzip();
        rules.sort_by_key(|(priority, _)| std::cmp::Reverse(*priority));
        Self {
            rules: rules.into_iter().map(|(_, rule)| rule).collect(),
            matchers,
            conditions: compile_conditions(config, catalog, &condition_keys, sources, problems)
                .await,
            condition_keys,
            default: config
                .routing
                .default_model
                .as_ref()
                .and_then(|name| targets.get(name).cloned()),
            targets,
        }
    }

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

impl Matcher {
    /// The config has checked the regexes.
    fn new(config: &config::Match) -> Self {
        let (path, content_type) = (config.path_regex(), config.content_type_regex());
        Self {
            config: config.clone(),
            path: path.and_then(|regex| regex.ok()),
            content_type: content_type.and_then(|regex| regex.ok()),
        }
    }

    /// The first part of the request that does not fit, with what the config wants of it.
    fn mismatch(&self, request: &Request) -> Option<(&'static str, &str)> {
        let media_type = || {
            let header = request
                .head
                .headers
                .get(header::CONTENT_TYPE)
                .and_then(|value| value.to_str().ok());
            header.and_then(|header| header.split(';').next()).unwrap_or_default().trim()
        };
        let config::Match { method, path, content_type } = &self.config;
        let is_other = |name: &String| !name.eq_ignore_ascii_case(request.head.method.as_str());
        let (part, wanted) = if method.as_ref().is_some_and(is_other) {
            ("method", method)
        } else if self.path.as_ref().is_some_and(|path| !path.is_match(request.path())) {
            ("path", path)
        } else if self.content_type.as_ref().is_some_and(|wanted| !wanted.is_match(media_type())) {
            ("content type", content_type)
        } else {
            return None;
        };
        Some((part, wanted.as_deref()?))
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

/// A router that does not start is none, and has been reported.
async fn start_routers<'a>(
    config: &'a Config,
    catalog: &Catalog,
    problems: &mut Vec<Problem>,
) -> HashMap<&'a str, Option<Router>> {
    let mut routers = HashMap::new();
    for (index, rule) in config.routing_rules.iter().enumerate() {
        let Some(name) = rule.plugin.as_deref() else { continue };
        if !config.plugins.contains_key(name) {
            let problem = Problem::error(
                key_path!["routing_rules", index, "plugin"],
                format!("there is no plugin `{name}`"),
            );
            let suggestion = did_you_mean(name, config.plugins.keys().map(String::as_str));
            problems.push(problem.help(
                suggestion.unwrap_or_else(|| format!("add `[plugins.{name}]` with its `path`")),
            ));
        } else if let (false, Some(loaded)) = (routers.contains_key(name), catalog.get(name)) {
            let started = Router::start(loaded).await;
            routers.insert(
                name,
                started.map_err(|fault| problems.push(loaded.cannot_start(&fault))).ok(),
            );
        }
    }
    routers
}

async fn compile_conditions(
    config: &Config,
    catalog: &Catalog,
    keys: &[KeyPath],
    conditions: Vec<String>,
    problems: &mut Vec<Problem>,
) -> Option<Conditions> {
    let loaded = catalog.get("conditions")?;
    let models = config.model_list.iter().map(|model| model.name.clone()).collect();
    let intents = config.intents.iter().map(|intent| intent.name.clone()).collect();
    match Conditions::compile(loaded, conditions, models, intents).await {
        Ok(Ok(conditions)) => return Some(conditions),
        Ok(Err(found)) => problems.extend(found.into_iter().map(|problem| {
            let key = keys.get(problem.condition as usize).cloned().unwrap_or_default();
            let within = problem.start as usize..problem.end as usize;
            Problem::error(key, problem.message).within(within)
        })),
        Err(fault) => problems.push(loaded.cannot_start(&fault)),
    }
    None
}
