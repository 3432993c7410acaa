//! The calls of the two worlds that decide where a request goes: `router` and `conditions`.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::Instance;

use super::guest::{Guest, Scope, StepValues, handle};
use super::plugin_set::Loaded;
use super::pool::{Pool, World, call, refused_options};
use super::rules;
use crate::core::error::{Error, Result};
use crate::core::request::Request;
use crate::core::wit::evaluating::{self, Problem};
use crate::core::wit::routing::{self, Decision};
use crate::core::wit::{conditions, router};

#[derive(Clone)]
pub struct Router(Arc<Pool<routing::Guest>>);

impl World for routing::Guest {
    const NAME: &'static str = "router";
    /// The plugin's options.
    type Setup = String;

    fn bind(store: &mut Store<Guest>, instance: &Instance) -> wasmtime::Result<Self> {
        Ok(router::Router::new(store, instance)?.agentrouter_plugin_routing().clone())
    }

    async fn set_up(&self, store: &mut Store<Guest>, options: &String) -> wasmtime::Result<()> {
        self.call_configure(store, options).await?.map_err(refused_options)
    }
}

impl Router {
    pub async fn start(loaded: &Loaded) -> wasmtime::Result<Self> {
        Pool::start(loaded, loaded.options_json()).await.map(Self)
    }

    pub fn name(&self) -> &str {
        &self.0.loaded.name
    }

    pub fn fault(&self, what: &str) -> Error {
        self.0.loaded.fault(what)
    }

    pub async fn route(&self, request: &Arc<Request>) -> Result<Decision> {
        let mut lease = self.0.lease().await?;
        let mut decision = call!(lease, Scope::of(request), call_route(handle()))?;
        rules::check_decision(&mut decision).map_err(|what| self.fault(what))?;
        Ok(decision)
    }
}

pub struct Conditions(Arc<Pool<evaluating::Guest>>);

#[derive(Debug, thiserror::Error)]
#[error("{} conditions do not compile", .0.len())]
struct Problems(Vec<Problem>);

impl World for evaluating::Guest {
    const NAME: &'static str = "conditions";
    /// The conditions, and the names of the models, the intents and the APIs.
    type Setup = [Vec<String>; 4];

    fn bind(store: &mut Store<Guest>, instance: &Instance) -> wasmtime::Result<Self> {
        Ok(conditions::Conditions::new(store, instance)?.agentrouter_plugin_evaluating().clone())
    }

    async fn set_up(
        &self,
        store: &mut Store<Guest>,
        [conditions, models, intents, apis]: &Self::Setup,
    ) -> wasmtime::Result<()> {
        store.data_mut().scope.api_names.clone_from(apis);
        let problems = self.call_compile(store, conditions, models, intents).await?;
        if problems.is_empty() { Ok(()) } else { Err(Problems(problems).into()) }
    }
}

impl Conditions {
    /// The outer error is a fault of the plugin. The inner one lists the conditions that do not
    /// compile.
    pub async fn compile(
        loaded: &Loaded,
        conditions: Vec<String>,
        models: Vec<String>,
        intents: Vec<String>,
        apis: Vec<String>,
    ) -> wasmtime::Result<std::result::Result<Self, Vec<Problem>>> {
        match Pool::start(loaded, [conditions, models, intents, apis]).await {
            Ok(pool) => Ok(Ok(Self(pool))),
            Err(error) => error.downcast().map(|Problems(problems)| Err(problems)),
        }
    }

    /// Evaluates the conditions at the positions in `candidates`, and returns the first that holds.
    pub async fn first_match(
        &self,
        request: &Arc<Request>,
        candidates: &[u32],
        steps: Option<StepValues>,
    ) -> Result<Option<u32>> {
        let mut lease = self.0.lease().await?;
        match call!(
            lease,
            Scope { steps, ..Scope::of(request) },
            call_first_match(handle(), candidates)
        )? {
            Some(chosen) if !candidates.contains(&chosen) => {
                Err(self.0.loaded.fault("it chose a condition that was not offered"))
            }
            chosen => Ok(chosen),
        }
    }
}
