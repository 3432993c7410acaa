//! Reporting all of a config's errors at once. Some show only when its plugins, conditions and
//! templates are loaded, so a file that already has others is loaded too, and then thrown away.

use super::Gateway;
use super::generation::Generation;
use super::services::Services;
use crate::config::{Config, MAX_SHOWN, Problem, Report, Server, Source, key_path};

/// Returns the config and its warnings, or all its errors. A `running` gateway's compiled plugins
/// are reused.
pub async fn read_config(
    source: &Source,
    running: Option<&Gateway>,
) -> Result<(Config, Vec<Problem>), Report> {
    match source.load() {
        Err(report) => Err(all_errors(source, running).await.unwrap_or(report)),
        loaded => loaded,
    }
}

async fn all_errors(source: &Source, running: Option<&Gateway>) -> Option<Report> {
    let (config, mut errors) = source.salvage()?;
    errors.retain(Problem::is_error);
    if errors.len() >= MAX_SHOWN {
        return None;
    }
    let (config, mut later) = (without_effects(config, &errors), Vec::new());
    let previous = running.map(Gateway::generation);
    let services = match running {
        Some(gateway) => &gateway.services,
        None => &Services::new(&config).ok()?,
    };
    Generation::load(config, services, previous.as_deref(), &mut later).await;
    // A bad value was replaced by a placeholder, and errors about that would only mislead.
    later.retain(|it| it.is_error() && !errors.iter().any(|error| error.touches(it.key())));
    Some(source.report(&[errors, later].concat()))
}

/// Removes the settings that would open a store or a connection. They are already checked.
fn without_effects(mut config: Config, errors: &[Problem]) -> Config {
    if errors.iter().any(|error| error.touches(&key_path!["server", "data_dir"])) {
        config.server = Server::default();
    }
    let providers = config.providers.iter_mut();
    let providers = providers.flat_map(|it| it.replicas.iter_mut().chain([&mut it.settings]));
    for model in config.model_list.iter_mut().chain(providers) {
        (model.api_key, model.headers, model.proxy) = Default::default();
        // An enabled local server would be asked about its models.
        let preset = model.preset.as_deref().and_then(|name| config.catalog.preset(name));
        model.enabled &= preset.is_none_or(|preset| preset.discovery.is_none());
    }
    (config.keys, config.cluster, config.cache, config.sessions) = Default::default();
    config.teams.clear();
    config.database = Default::default();
    config
}
