//! Finding and compiling the components that a config uses.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures_util::future::join_all;
use sha2::{Digest, Sha256};
use wasmtime::component::InstancePre;

use super::Engine;
use super::guest::{Guest, Limits};
use crate::config::{self, Config, Options, Problem, key_path};

const BUILT_IN: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));
/// The built-ins that are not adapters.
const SUPPORTING: [&str; 4] = ["conditions", "chat", "responses", "messages"];

/// The built-ins must cope with the largest body that the server accepts.
const BUILT_IN_LIMITS: Limits = Limits { memory_bytes: 2 << 30, timeout: Duration::from_secs(30) };

/// A compiled component, with its settings.
#[derive(Clone)]
pub struct Loaded {
    pub name: String,
    /// The file's SHA-256, in hex.
    pub digest: String,
    pub options: Options,
    pub(super) limits: Limits,
    pub(super) code: InstancePre<Guest>,
    pub(super) engine: Engine,
}

#[derive(Default)]
pub struct Catalog(HashMap<String, Loaded>);

impl Catalog {
    /// Loads every `[plugins]` entry, and the built-ins that the config needs. Code that
    /// `previous` holds is not compiled again.
    pub async fn load(
        engine: &Engine,
        config: &Config,
        previous: Option<&Self>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let adapters = config.model_list.iter().map(|model| model.model_type.as_str());
        let names: BTreeSet<&str> =
            adapters.chain(SUPPORTING).chain(config.plugins.keys().map(String::as_str)).collect();
        let loading =
            names.into_iter().map(|name| load(engine, name, config.plugins.get(name), previous));
        problems.extend(
            config.plugins.iter().filter_map(|(name, plugin)| without_effect(config, name, plugin)),
        );
        let mut catalog = Self::default();
        for loaded in join_all(loading).await {
            match loaded {
                Ok(loaded) => catalog.0.extend(loaded.map(|loaded| (loaded.name.clone(), loaded))),
                Err(problem) => problems.push(*problem),
            }
        }
        catalog
    }

    pub fn get(&self, name: &str) -> Option<&Loaded> {
        self.0.get(name)
    }

    pub fn built_in_adapters<'a>() -> impl Iterator<Item = &'a str> {
        BUILT_IN.iter().map(|(name, _)| *name).filter(|name| !SUPPORTING.contains(name))
    }
}

fn without_effect(config: &Config, name: &str, plugin: &config::Plugin) -> Option<Problem> {
    if SUPPORTING.contains(&name) {
        let message = format!("`{name}` takes no options");
        return (!plugin.options.is_empty())
            .then(|| Problem::error(key_path!["plugins", name, "options"], message));
    }
    let used = config.model_list.iter().any(|model| model.model_type == name)
        || config.routing_rules.iter().any(|rule| rule.plugin.as_deref() == Some(name));
    let unused = || {
        Problem::warning(key_path!["plugins", name], format!("nothing uses the plugin `{name}`"))
    };
    (!used).then(|| unused().help("name it as a rule's `plugin`, or as a model's `model_type`"))
}

/// None if nothing has that name.
async fn load(
    engine: &Engine,
    name: &str,
    settings: Option<&config::Plugin>,
    previous: Option<&Catalog>,
) -> Result<Option<Loaded>, Box<Problem>> {
    let problem = |key: &str, message: String| {
        Box::new(Problem::error(key_path!["plugins", name, key], message))
    };
    let wasm: Cow<'static, [u8]> =
        match (settings, BUILT_IN.iter().find(|(known, _)| *known == name)) {
            (Some(config::Plugin { path, .. }), _) => {
                let read = tokio::fs::read(path).await;
                read.map_err(|error| {
                    problem("path", format!("cannot read {}: {error}", path.display()))
                })?
                .into()
            }
            (None, Some((_, wasm))) => Cow::Borrowed(*wasm),
            (None, None) => return Ok(None),
        };
    let digest = hex::encode(Sha256::digest(&wasm));
    if settings
        .and_then(|settings| settings.sha256.as_ref())
        .is_some_and(|pin| !pin.eq_ignore_ascii_case(&digest))
    {
        return Err(problem("sha256", format!("the file's SHA-256 is {digest}")));
    }
    let code = match previous
        .iter()
        .flat_map(|previous| previous.0.values())
        .find(|loaded| loaded.digest == digest)
    {
        Some(loaded) => loaded.code.clone(),
        None => {
            let engine = engine.clone();
            let compiled = tokio::task::spawn_blocking(move || engine.compile(&wasm)).await;
            let compiled = compiled.unwrap_or_else(|panic| Err(panic.into()));
            compiled
                .map_err(|error| problem("path", format!("`{name}` does not load: {error:#}")))?
        }
    };
    let limits = settings.map_or(BUILT_IN_LIMITS, |settings| Limits {
        memory_bytes: settings.memory_mb.saturating_mul(1 << 20),
        timeout: Duration::from_millis(settings.timeout_ms),
    });
    let options = settings.map(|settings| settings.options.clone()).unwrap_or_default();
    Ok(Some(Loaded {
        name: name.to_owned(),
        digest,
        options,
        limits,
        code,
        engine: engine.clone(),
    }))
}

impl Loaded {
    pub fn cannot_start(&self, fault: &wasmtime::Error) -> Problem {
        let message = format!("the plugin `{}` cannot start: {}", self.name, fault.root_cause());
        Problem::error(key_path!["plugins", &self.name], message)
    }
}
