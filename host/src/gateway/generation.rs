//! Loading and checking everything that a config names.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::hash_key;
use super::key_identities::KeyIdentities;
use super::services::Services;
use crate::access::{Keys, clashes};
use crate::config::{Config, Problem};
use crate::dispatch::{FilterSet, Snapshot};
use crate::features::Features;
use crate::plugin::{Dialects, PluginSet};
use crate::routing::Routing;
use crate::upstream::{LocalServers, Resources, Targets};

/// One load of the config. A request keeps the generation that it began with.
pub struct Generation {
    pub snapshot: Arc<Snapshot>,
    pub features: Arc<Features>,
    pub key_identities: KeyIdentities,
}

/// What a generation takes from files and from the network.
struct Parts {
    config: Config,
    plugin_set: PluginSet,
    servers: LocalServers,
    keys: Keys,
    key_identities: KeyIdentities,
}

impl Deref for Generation {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Generation {
    /// Adds what is wrong to `problems`, and returns None if any of that is an error.
    pub async fn load(
        config: Config,
        services: &Services,
        previous: Option<&Self>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let earlier = previous.map(|previous| &previous.plugin_set);
        let mut plugin_set = PluginSet::load(&services.engine, &config, earlier, problems).await;
        super::capabilities::grant(&mut plugin_set, &config, services, earlier);
        let earlier = previous.map(|previous| previous.routing.targets.servers());
        let servers = LocalServers::new(&config, &services.clients, earlier);
        if !services.is_offline {
            servers.refresh(Duration::ZERO).await;
        }
        let earlier = previous.map(|previous| &previous.key_identities);
        let mut key_identities = KeyIdentities::load(&config, services, earlier).await;
        let mut keys = Keys::new(&config, &services.limits, &mut key_identities.identities);
        previous.inspect(|previous| keys.follow(&previous.keys));
        services.registry.attach(&keys);
        problems.extend(clashes(&config, &services.registry.stored()));
        let parts = Parts { config, plugin_set, servers, keys, key_identities };
        let generation = Self::assemble(parts, services, previous, problems).await;
        generation.filter(|_| !problems.iter().any(Problem::is_error))
    }

    /// The same config, plugins and keys, with the models that the local servers have now.
    pub async fn rebuild(&self, services: &Services) -> Option<Self> {
        let parts = Parts {
            config: self.config.clone(),
            plugin_set: self.plugin_set.clone(),
            servers: self.routing.targets.servers().clone(),
            keys: self.keys.clone(),
            key_identities: self.key_identities.clone(),
        };
        Self::assemble(parts, services, Some(self), &mut Vec::new()).await
    }

    async fn assemble(
        Parts { config, plugin_set, servers, keys, key_identities }: Parts,
        services: &Services,
        previous: Option<&Self>,
        problems: &mut Vec<Problem>,
    ) -> Option<Self> {
        let resources = Resources {
            clients: services.clients.clone(),
            signatures: services.signatures.clone(),
            limits: services.limits.clone(),
            catalog: config.catalog.clone(),
            servers,
            read_timeout_ms: config.server.read_timeout_ms,
        };
        let earlier = previous.map(|previous| &previous.routing.targets);
        let targets = Targets::load(&config, &plugin_set, resources, earlier, problems).await;
        let models =
            targets.entries.iter().map(|(_, it)| (it.name().to_owned(), it.clone())).collect();
        let dialects = Dialects::start(&plugin_set, problems).await;
        let apis = dialects.iter().flat_map(|it| it.apis.names()).map(String::from).collect();
        let routing = Routing::new(&config, targets, apis, &plugin_set, problems).await;
        let earlier = previous.map(|previous| &*previous.features);
        let (intents, cluster) = (&services.intents, services.cluster.as_ref());
        let features =
            Features::load(&config, &routing, &plugin_set, intents, cluster, earlier, problems);
        let features = Arc::new(features.await?);
        let hash_key = hash_key::load(&config, services.cluster.as_ref()).await;
        let filters = FilterSet::load(&config, &routing, &plugin_set, hash_key, problems).await;
        let snapshot = Snapshot {
            trusted_proxies: config.server.trusted_networks(),
            config,
            models,
            routing,
            filters,
            keys,
            dialects: dialects?,
            plugin_set,
            hooks: features.clone(),
            limits: services.limits.clone(),
            ledger: services.ledger.clone(),
            request_log: services.request_log.clone(),
            signatures: services.signatures.clone(),
            telemetry: services.telemetry.clone(),
        };
        Some(Self { snapshot: Arc::new(snapshot), features, key_identities })
    }
}
