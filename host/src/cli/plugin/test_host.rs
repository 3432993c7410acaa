//! A plugin with just enough of a gateway around it to be called.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::cases::{Case, LiveState, json_text};
use crate::config::{self, Config, KeyPath, Options, Source};
use crate::core::api::Api;
use crate::core::classification::Classification;
use crate::core::error::{self, Error};
use crate::core::request::{Environment, KeyView, Request};
use crate::core::wit::host::ModelState;
use crate::core::wit::translating::Decoded;
use crate::plugin::{
    Adapter, Dialect, Dialects, Engine, Filter, Loaded, PluginSet, Router, Selector,
};
use crate::upstream::{Model, Resources, Scheduler};
use crate::wire::Document;

pub struct TestHost {
    pub loaded: Loaded,
    pub dialects: Arc<Dialects>,
}

struct CaseKey {
    name: Arc<str>,
    team: Option<String>,
    budget_left: Option<f64>,
}

struct CaseEnvironment {
    dialects: Arc<Dialects>,
    models: BTreeMap<String, LiveState>,
    groups: BTreeMap<String, Vec<String>>,
}

impl TestHost {
    /// `file` may be the name of a built-in. Compiled code goes where the gateway of the config
    /// at `config` will find it.
    pub async fn new(file: &Path, config: &Path) -> Result<Self> {
        let config = Source::read(config).and_then(|it| it.without_provider_secrets().load());
        let config = config.map_or_else(|_| Config::default(), |(config, _)| config);
        let engine = Engine::new(&config.server.data_dir)?;
        let name = file.to_string_lossy();
        let settings = (file.is_file() || !PluginSet::is_built_in(&name))
            .then(|| config::Plugin { path: Some(file.to_owned()), ..Default::default() });
        let loaded = Loaded::alone(&engine, &name, settings.as_ref()).await?;
        let mut all = Vec::new();
        if loaded.serves_as("dialect") {
            all.push(Dialect::start(&loaded).await.map_err(cannot_start(&loaded))?);
        }
        let own: Vec<_> = all.iter().flat_map(|dialect| dialect.description.apis()).collect();
        for name in PluginSet::built_ins("dialect") {
            let built_in = Dialect::start(&Loaded::alone(&engine, name, None).await?).await?;
            // A dialect with an API of a built-in's is meant to replace that built-in.
            if built_in.description.apis().all(|api| !own.contains(&api)) {
                all.push(built_in);
            }
        }
        let dialects = Dialects::new(all).map_err(|conflict| anyhow!(conflict.message))?;
        Ok(Self { loaded, dialects: Arc::new(dialects) })
    }

    /// The same host, with the case's services and state.
    pub fn for_case(&self, case: &Case) -> Self {
        let mut loaded = self.loaded.clone();
        case.fakes.give_to(&mut loaded, &case.services);
        Self { loaded, dialects: self.dialects.clone() }
    }

    pub fn world(&self) -> &str {
        &self.loaded.compiled.info.worlds[0]
    }

    fn with(&self, options: &Options) -> Loaded {
        let mut loaded = self.loaded.clone();
        loaded.options.clone_from(options);
        loaded
    }

    pub async fn router(&self, options: &Options) -> Result<Router> {
        Router::start(&self.with(options)).await.map_err(cannot_start(&self.loaded))
    }

    pub async fn filter(&self, options: &Options) -> Result<Filter> {
        Filter::start(&self.with(options)).await.map_err(cannot_start(&self.loaded))
    }

    pub async fn selector(&self, options: &Options) -> Result<Selector> {
        Selector::start(&self.with(options)).await.map_err(cannot_start(&self.loaded))
    }

    /// A `model_list` entry of this adapter, with `settings` over made-up values.
    pub async fn model(&self, options: &Options, settings: &toml::Table) -> Result<Model> {
        let started = Adapter::start(&self.with(options)).await;
        let adapter = started.map_err(cannot_start(&self.loaded))?;
        let mut entry = toml::toml! { name = "test-model" };
        entry.insert("model_type".into(), self.loaded.name.clone().into());
        entry.extend(settings.clone());
        let mut calling = toml::toml! {
            endpoint = "http://upstream.invalid"
            api_key = "test-api-key"
        };
        calling.extend(entry.clone());
        match model_of(calling, &adapter).await {
            // An adapter that answers by itself takes no endpoint.
            Err(error) => model_of(entry, &adapter).await.map_err(|_| error),
            model => model,
        }
    }

    pub fn request(&self, case: &Case) -> Result<Arc<Request>> {
        let given = &case.request;
        let mut builder = http::Request::builder().method(&*given.method).uri(&given.path);
        for (name, value) in &given.headers {
            builder = builder.header(name, value);
        }
        let (head, ()) = builder.body(()).context("`request` is not valid HTTP")?.into_parts();
        let body = bytes::Bytes::from(json_text(&given.body));
        let json = Document::parse(body.clone()).ok();
        let is_object = json.as_ref().is_some_and(|json| json.root().is_object());
        ensure!(
            is_object || self.dialects.apis.of(&head).is_http(),
            "`request.body` is not a JSON object"
        );
        let environment = Arc::new(CaseEnvironment {
            dialects: self.dialects.clone(),
            models: case.models.clone(),
            groups: case.groups.clone(),
        });
        let key = given.key.as_deref().map(|name| {
            let (team, budget_left) = (given.team.clone(), given.budget_left);
            Arc::new(CaseKey { name: name.into(), team, budget_left }) as Arc<dyn KeyView>
        });
        let request = Request::new(head, body, json, key, environment);
        let (intent, confidence) =
            (given.intent.as_deref().map(Into::into), given.intent_confidence);
        let classification = Classification { intent, confidence, ..Classification::default() };
        request.classify_with(Box::new(move |_| {
            std::future::ready(Some(classification.clone())).boxed()
        }));
        let replica = given.session_replica.clone();
        request.find_replica_with(Box::new(move |_| std::future::ready(replica.clone()).boxed()));
        Ok(Arc::new(request))
    }
}

async fn model_of(entry: toml::Table, adapter: &Adapter) -> Result<Model> {
    let text = toml::to_string(&BTreeMap::from([("model_list", [entry])]))?;
    let source = Source::new("model".into(), text);
    let (config, _) = source.load().map_err(|report| anyhow!("{report}"))?;
    let scheduler = Arc::new(Scheduler::new(&config.model_list[0].name, None));
    let (entry, resources) = (config.model_list[0].clone(), Resources::detached(&config));
    let model =
        Model::new(entry, &KeyPath::default(), adapter.clone(), scheduler, &resources).await;
    model.map_err(|problem| anyhow!("{}", problem.message()))
}

pub fn cannot_start(plugin: &Loaded) -> impl FnOnce(wasmtime::Error) -> anyhow::Error {
    move |fault| anyhow!("{}", plugin.cannot_start(&fault).message())
}

/// The cause of a plugin's fault, which a client is not told, is what its author needs.
pub fn for_author(error: Error) -> anyhow::Error {
    anyhow!("{}", error.cause.as_ref().unwrap_or(&error.message))
}

impl KeyView for CaseKey {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn team(&self) -> Option<&str> {
        self.team.as_deref()
    }

    fn budget_left(&self) -> Option<f64> {
        self.budget_left
    }
}

impl Environment for CaseEnvironment {
    fn api_of(&self, head: &http::request::Parts) -> Api {
        self.dialects.apis.of(head)
    }

    fn decode<'a>(&'a self, request: &'a Arc<Request>) -> BoxFuture<'a, error::Result<Decoded>> {
        async move { self.dialects.of(request.api)?.decode_request(request).await }.boxed()
    }

    fn members(&self, target: &str) -> Vec<String> {
        self.groups.get(target).cloned().unwrap_or_default()
    }

    fn model_state(&self, name: &str, _: &Request) -> Option<ModelState> {
        let LiveState { healthy, in_flight, latency_ms, error_rate } = *self.models.get(name)?;
        Some(ModelState { healthy, in_flight, latency_ms, error_rate })
    }
}
