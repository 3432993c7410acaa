//! What the gateway does beyond passing a request on. Each feature is whole in its own folder, and
//! calls models only through [`crate::dispatch`].

mod batch;
pub mod cache;
pub mod conversation;
pub mod intent;
mod prompt_cache;
pub mod session;
pub mod workflow;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::cache::Cache;
use self::conversation::Conversations;
use self::intent::{Intents, TrainingSet};
use self::prompt_cache::PromptCaches;
use self::session::Sessions;
use self::workflow::Workflow;
use crate::access::Caller;
use crate::config::{Config, Problem, key_path};
use crate::core::error::Result;
use crate::core::request::Request;
use crate::dispatch::{Answer, Caching, Hooks, Job, Shortened};
use crate::plugin::PluginSet;
use crate::routing::Routing;
use crate::store::Redis;
use crate::upstream::{Group, Model};

/// The features' state for one load of the config.
pub struct Features {
    pub cache: Option<Arc<Cache>>,
    pub sessions: Arc<Sessions>,
    pub conversations: Arc<Conversations>,
    pub prompt_caches: Arc<PromptCaches>,
    pub workflows: Vec<Workflow>,
    /// The classifiers, which outlive a reload.
    pub intents: Arc<Intents>,
    /// What this config wants the classifiers to learn.
    pub training_set: Option<TrainingSet>,
}

impl Features {
    /// Adds what is wrong to `problems`. What `previous` has stored carries over.
    pub async fn load(
        config: &Config,
        routing: &Routing,
        plugin_set: &PluginSet,
        intents: &Arc<Intents>,
        cluster: Option<&Arc<Redis>>,
        previous: Option<&Self>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let training_set = TrainingSet::read(config, problems);
        let workflows = workflow::load(config, routing, plugin_set, problems).await;
        let cache = load_cache(config, previous).unwrap_or_else(|error| {
            problems.push(Problem::error(key_path!["cache", "redis"], error.to_string()));
            None
        });
        let sessions = Sessions::open(config, cluster, previous.map(|it| &*it.sessions)).await;
        let unusable =
            |error| Problem::error(key_path!["sessions", "history"], format!("{error:#}"));
        let sessions = sessions.map_err(|error| problems.push(unusable(error))).ok()?.into();
        let conversations =
            previous.map_or_else(|| Conversations::new(cluster), |it| it.conversations.clone());
        Some(Self {
            cache,
            sessions,
            conversations,
            prompt_caches: previous
                .map_or_else(|| PromptCaches::new(&config.server), |it| it.prompt_caches.clone()),
            workflows,
            intents: intents.clone(),
            training_set,
        })
    }
}

impl Hooks for Features {
    fn may_run_workflow(&self, caller: &Caller, target: &Group) -> bool {
        workflow::may_run(&self.workflows, caller, target)
    }

    fn run_workflow<'a>(&'a self, job: &'a Job, rank: usize) -> BoxFuture<'a, Result<Answer>> {
        workflow::run(&self.workflows, self.cache.as_ref(), &self.sessions, job, rank).boxed()
    }

    fn is_batched(&self, model: &Model, request: &Request) -> bool {
        batch::is_batched(model, request)
    }

    fn join_batch<'a>(
        &'a self,
        job: &'a Arc<Job>,
        model: &'a Arc<Model>,
        rank: usize,
    ) -> BoxFuture<'a, Result<Answer>> {
        batch::join(job, model, rank).boxed()
    }

    fn note_sent(&self, job: &Job, model: &Model) {
        self.conversations.note_sent(job, model);
    }

    fn plan_caching(&self, job: &Job, model: &Model) -> Caching {
        self.prompt_caches.plan(job, model)
    }

    fn shorten<'a>(
        &'a self,
        job: &'a Job,
        model: &'a Model,
        tokens: u32,
    ) -> BoxFuture<'a, Option<Shortened>> {
        session::shorten(&self.sessions, job, model, tokens).boxed()
    }
}

fn load_cache(
    config: &Config,
    previous: Option<&Features>,
) -> redis::RedisResult<Option<Arc<Cache>>> {
    match previous.and_then(|previous| previous.cache.as_ref()) {
        _ if !config.cache.enabled => Ok(None),
        Some(cache) if cache.config == config.cache => Ok(Some(cache.clone())),
        _ => Cache::new(&config.cache).map(|cache| Some(Arc::new(cache))),
    }
}
