//! Running the daemon.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;

use crate::admin::{self, Admin};
use crate::config::Source;
use crate::gateway::{Gateway, Generation, Reloader, Services, read_config};
use crate::server::{Predecessor, Server};
use crate::telemetry::log;

/// Where the config came from.
pub enum Origin {
    File,
    /// The config is part of the program, so there is nothing to reload.
    BuiltIn(OnStart),
}

/// Called with the running gateway and its URL. It returns more text for the start-up message.
type OnStart = Box<dyn FnOnce(&Arc<Gateway>, &str) -> String>;

pub async fn serve(source: &Source, origin: Origin) -> Result<()> {
    let (config, mut problems) = read_config(source, None).await?;
    let logger = Arc::new(log::start(&config.log)?);
    logger.set_secrets(config.secrets());
    allow_all_descriptors();
    // This comes before the slow part of the start, so that a stopping gateway waits for us.
    let predecessor = Predecessor::find(&config.server).await;
    let hangups = signal(SignalKind::hangup())?;

    let services = Services::new(&config)?;
    services.telemetry.start_tracing(&config.telemetry)?;
    services.load_stored_keys(true)?;
    let generation = Generation::load(config, &services, None, &mut problems).await;
    let generation = generation.ok_or_else(|| source.report(&problems))?;
    if !problems.is_empty() {
        let warnings = source.report(&problems).to_string();
        eprintln!("{warnings}");
        services.telemetry.reloads.lock().notices.warnings = Some(warnings);
    }
    if generation.config.log.file.is_some() {
        problems.chunks(1).for_each(|warning| tracing::warn!("{}", source.report(warning)));
    }
    if generation.serves_nobody() {
        tracing::warn!(
            "callers need a key, and there is none yet; `agentrouter key add` makes one"
        );
    }
    services.intents.adopt(generation.features.training_set.clone()).await?;
    let server = Server::bind(&generation.config.server, predecessor).await?;
    let admin_listener = admin::bind(&generation.config.admin).await?;
    services.open_shared_ledger().await?;
    services.sync_with_cluster().await;
    generation.key_identities.save().await;
    let gateway = Gateway::start(services, generation);

    let reloader = matches!(origin, Origin::File)
        .then(|| Arc::new(Reloader::new(gateway.clone(), &logger, source)));
    if let Some(reloader) = &reloader {
        tokio::spawn(reloader.clone().watch());
        tokio::spawn(reload_on(hangups, reloader.clone()));
    }
    let mut greeting = format!("agentrouter listening on {}\n", server.url()?);
    let mut admin = JoinSet::new();
    if let Some(listener) = admin_listener {
        greeting += &format!("admin listening on http://{}\n", listener.local_addr()?);
        admin.spawn(Admin::new(gateway.clone(), reloader, server.port()?).serve(listener));
    }
    if let Origin::BuiltIn(more) = origin {
        greeting += &more(&gateway, &server.url()?);
    }
    crate::core::memory::release_unused();
    // A supervisor may have closed our standard output.
    _ = std::io::stdout().write_all(greeting.as_bytes());

    let on_stop = async {
        admin.shutdown().await;
        let sessions = gateway.generation().features.sessions.clone();
        sessions.shelves.save_results(&sessions.logs).await;
    };
    server.run(gateway.clone(), on_stop).await?;
    let services = &gateway.services;
    let (closed, (), ()) =
        tokio::join!(services.close_books(), services.request_log.close(), services.sign_in.stop());
    gateway.services.telemetry.flush();
    closed
}

async fn reload_on(mut hangups: Signal, reloader: Arc<Reloader>) {
    while hangups.recv().await.is_some() {
        _ = reloader.reload().await;
    }
}

/// Each stream takes two descriptors, and the usual soft limit is 1,024.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
