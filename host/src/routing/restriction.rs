//! Deciding which targets may read a request's content, when a route is made.

use std::sync::Arc;

use super::reads::Reads;
use super::route::{Permitted, Route, with_fallbacks};
use super::{Routing, Rule, TargetList, is_no_model};
use crate::core::request::Request;
use crate::upstream::{Group, Model};

/// What routing needs to know of a workflow.
pub struct WorkflowTargets {
    /// The targets of the steps that have no `when`.
    pub unconditional: Vec<Arc<Group>>,
    /// Some step's `when` reads the content, and so may keep it from that step's model.
    pub has_content_condition: bool,
}

impl Routing {
    /// Makes a route of `targets`, which `rule` chose. It is restricted to them if the content had
    /// a part in the choice: through that rule, through an earlier one that may have turned the
    /// content away, or through the conditions of a workflow's steps.
    pub(super) fn make_route(
        &self,
        request: &Request,
        rule: Option<&Arc<Rule>>,
        targets: TargetList,
    ) -> Route {
        let targets = with_fallbacks(targets);
        let workflow = |target: &Arc<Group>| target.workflow.map(|at| &self.workflows[at]);
        let mut earlier =
            self.rules.iter().take_while(|it| rule.is_none_or(|own| !Arc::ptr_eq(it, own)));
        let may_have_excluded = |rule: &Arc<Rule>| {
            rule.reads.may_exclude_content()
                && self.matchers[rule.matcher].mismatch(request).is_none()
        };
        let is_restricted = rule.is_some_and(|rule| rule.reads_content())
            || earlier.any(may_have_excluded)
            || targets.iter().filter_map(workflow).any(|steps| steps.has_content_condition);
        let called = targets.iter().flat_map(|target| {
            workflow(target).map_or(std::slice::from_ref(target), |steps| &steps.unconditional[..])
        });
        let permitted = if is_restricted {
            Permitted::only(called.flat_map(Group::with_fallbacks).cloned())
        } else {
            Permitted::default()
        };
        Route { rule: rule.cloned(), targets, permitted }
    }

    /// A route that the rule `name` gave to an earlier request of a tool loop. None if a target has
    /// gone, if `current` comes from an earlier rule, or if the rule may be turning content away.
    pub fn restore(
        &self,
        request: &Request,
        name: &str,
        targets: &[String],
        current: &Route,
    ) -> Option<Route> {
        let is_current = |other| current.rule.as_ref().is_some_and(|it| Arc::ptr_eq(it, other));
        let rule = self.rules.iter().find(|other| other.name == name || is_current(other))?;
        let targets = targets.iter().map(|name| self.targets.peek(name));
        let route = self.make_route(request, Some(rule), targets.collect::<Option<_>>()?);
        // A negated condition may be false because of content that must stay away from its target,
        // so its route is not restored.
        let may_exclude = rule.reads.negates && (rule.reads.body || rule.reads.images);
        (rule.name == name && !may_exclude && !route.targets.is_empty()).then_some(route)
    }

    /// Whether `model`, as `intent.llm`, may review the decision by which a request took `taken`.
    ///
    /// `intent.llm` reads prompts of every intent, so a rule on the intent alone keeps none from it,
    /// unless that rule leads only to the operator's own models and `model` is a provider's.
    pub fn may_review(&self, taken: &Route, model: &Arc<Model>) -> bool {
        let is_by_intent_alone = taken.rule.as_ref().is_some_and(|rule| {
            let Reads { body, text, images, shape, .. } = rule.reads;
            let mut earlier = self.rules.iter().take_while(|it| !Arc::ptr_eq(it, rule));
            !(body || text || images || shape || rule.router.is_some())
                && earlier.all(|earlier| !earlier.reads.may_exclude_content())
        });
        let workflows =
            || taken.targets.iter().filter_map(|it| Some(&self.workflows[it.workflow?]));
        let steps = workflows().flat_map(|it| &it.unconditional).flat_map(|it| &it.members);
        let has_left = taken.models().chain(steps).any(|other| other.config.is_hosted());
        taken.permitted.includes(model)
            || (is_by_intent_alone
                && workflows().all(|steps| !steps.has_content_condition)
                && (has_left || !model.config.is_hosted()))
    }

    /// Which models may read a request whose route is not settled, because `intent.llm` has yet to
    /// be asked. `request` has no intent.
    pub async fn permitted_without_intent(&self, request: &Arc<Request>) -> Permitted {
        match self.route(request).await {
            Ok(route) => route.permitted,
            // The request's only route may depend on its intent.
            Err(error) if is_no_model(&error) => {
                self.make_route(request, None, TargetList::new()).permitted
            }
            Err(_) => Permitted::only([].into_iter()),
        }
    }
}
