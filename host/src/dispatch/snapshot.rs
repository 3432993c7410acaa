//! The loaded config, as dispatching needs it. A snapshot never changes: a reload makes a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::request::Parts;
use ipnet::IpNet;

use super::Hooks;
use super::filter_set::FilterSet;
use crate::access::{Caller, Keys};
use crate::config::Config;
use crate::core::api::Api;
use crate::core::error::Result;
use crate::core::request::{Environment, Request};
use crate::core::wit::host::ModelState;
use crate::core::wit::translating::Decoded;
use crate::plugin::{CallerField, Dialect, Dialects, PluginSet, Signatures};
use crate::routing::Routing;
use crate::store::request_log::RequestLog;
use crate::store::{Ledger, Limits};
use crate::telemetry::Telemetry;
use crate::upstream::{CallerId, Group, Model};

pub struct Snapshot {
    pub config: Config,
    /// The members of the `model_list` entries. `routing.targets` has the providers' models.
    pub models: BTreeMap<String, Arc<Model>>,
    pub routing: Routing,
    pub filters: FilterSet,
    pub keys: Keys,
    pub trusted_proxies: Vec<IpNet>,
    pub dialects: Dialects,
    pub plugin_set: PluginSet,
    pub hooks: Arc<dyn Hooks>,
    // The rest is shared by every snapshot of the process.
    pub limits: Arc<Limits>,
    pub ledger: Arc<Ledger>,
    pub request_log: Arc<RequestLog>,
    pub signatures: Arc<Signatures>,
    pub telemetry: Arc<Telemetry>,
}

impl Snapshot {
    /// Whether the caller may use a target: one of a group's models, or all that a workflow calls.
    pub fn allows(&self, caller: &Caller, target: &Group) -> bool {
        match target.workflow {
            Some(_) => self.hooks.may_run_workflow(caller, target),
            None => target.members.iter().any(|model| caller.may_use(model)),
        }
    }

    /// Whether callers need a key, and there is neither a key nor an issuer whose JWTs would do.
    pub fn serves_nobody(&self) -> bool {
        self.keys.are_required() && self.keys.is_empty() && self.config.oidc.is_none()
    }

    /// The names that the caller may ask for, each with the first target that it stands for.
    pub fn targets_of<'a>(
        &'a self,
        caller: &'a Caller,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        let targets = &self.routing.targets;
        targets.listing().iter().filter(move |(_, first)| match targets.get(first) {
            Some(group) => self.allows(caller, group),
            None => caller.may_run(first),
        })
    }

    /// The things about a caller, such as headers, that the plugins for `api` and `models` have
    /// ever read. Requests may share a reply only if they agree on these.
    pub fn caller_fields<'a>(
        &'a self,
        api: Api,
        models: impl IntoIterator<Item = &'a Arc<Model>>,
    ) -> BTreeSet<CallerField> {
        let dialect = self.dialects.of(api).ok().map(Dialect::loaded);
        let plugins = models.into_iter().map(|model| model.adapter.loaded()).chain(dialect);
        let plugins = plugins.chain(self.filters.plugins());
        plugins.flat_map(|plugin| plugin.compiled.caller_fields.so_far()).collect()
    }
}

impl Environment for Snapshot {
    fn api_of(&self, head: &Parts) -> Api {
        self.dialects.apis.of(head)
    }

    fn decode<'a>(&'a self, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Decoded>> {
        async move { self.dialects.of(request.api)?.decode_request(request).await }.boxed()
    }

    fn members(&self, target: &str) -> Vec<String> {
        let target = self.routing.targets.peek(target);
        target.iter().flat_map(|it| &it.members).map(|model| model.name().to_owned()).collect()
    }

    fn model_state(&self, name: &str, request: &Request) -> Option<ModelState> {
        let address = request.head.extensions.get().copied().map(CallerId::Address);
        let (caller, targets) = (
            request.key.as_ref().map(|key| CallerId::Key(key.account_name().clone())).or(address),
            &self.routing.targets,
        );
        let state = |model: &Arc<Model>| {
            let state = model.scheduler.state_for(caller.as_ref());
            ModelState { healthy: state.healthy && model.config.enabled, ..state }
        };
        if let Some(model) = self.models.get(name) {
            return Some(state(model));
        }
        let target = targets.peek(name);
        // A model that nobody has asked for yet is in the state of its provider's replicas.
        let replicas = || Some(&targets.provider(name)?.0.replicas);
        let members = target.as_ref().map(|target| &target.members).or_else(replicas)?;
        let is_pool = |model: &Arc<Model>| model.config.entry_name() == name;
        let is_group = targets.directory.is_entry(name) && !members.iter().any(is_pool);
        members.iter().map(state).reduce(best_of).filter(|_| !is_group)
    }
}

/// A request can go to either member of a pool, so the pool is as good as the better one.
fn best_of(one: ModelState, other: ModelState) -> ModelState {
    ModelState {
        healthy: one.healthy || other.healthy,
        in_flight: one.in_flight + other.in_flight,
        latency_ms: one.latency_ms.into_iter().chain(other.latency_ms).reduce(f64::min),
        error_rate: one.error_rate.min(other.error_rate),
    }
}
