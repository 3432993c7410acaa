//! `--validate`: whether a config loads, and whether its upstreams answer.

use anyhow::Result;

use super::probes::probe_all;
use crate::config::{Problem, Source, key_path};
use crate::gateway::{Generation, Services, read_config};
use crate::server::tls_acceptor;

pub async fn validate(source: &Source, offline: bool) -> Result<()> {
    let (config, mut problems) = read_config(source, None).await?;
    if let Some(Err(error)) = config.server.tls.as_ref().map(tls_acceptor) {
        problems.push(Problem::error(key_path!["server", "tls"], format!("{error:#}")));
    }
    let services = Services { is_offline: offline, ..Services::new(&config)? };
    let generation = Generation::load(config, &services, None, &mut problems).await;
    let generation = generation.ok_or_else(|| source.report(&problems))?;
    if !offline {
        if let Some(training_set) = generation.features.training_set.clone()
            && let Err(error) = services.intents.learn_fully(training_set).await
        {
            problems.push(Problem::error(key_path!["intent", "encoder"], format!("{error:#}")));
        }
        problems.extend(probe_all(&generation.routing.targets).await);
        if let Err(error) = services.ledger.check_database() {
            problems.push(Problem::error(key_path!["database", "url"], format!("{error:#}")));
        }
        let cache = generation.features.cache.as_ref().and_then(|cache| cache.redis());
        for (table, redis) in [("cache", cache), ("cluster", services.cluster.as_deref())] {
            if let Some(redis) = redis
                && let Err(error) = redis.ping().await
            {
                let message = format!("Redis does not answer: {error}");
                problems.push(Problem::error(key_path![table, "redis"], message));
            } else if let Some(redis) = redis.filter(|_| table == "cluster")
                && let Err(error) = redis.try_script().await
            {
                let message = format!("Redis does not run scripts for this user: {error}");
                let problem = Problem::error(key_path![table, "redis"], message);
                problems.push(problem.help("allow the user `+@scripting`"));
            }
        }
    }
    if problems.iter().any(Problem::is_error) {
        return Err(source.report(&problems).into());
    }
    if !problems.is_empty() {
        eprintln!("{}", source.report(&problems));
    }
    println!("{} is valid", source.path().display());
    Ok(())
}
