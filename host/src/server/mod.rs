//! The listener that clients call, the workers behind it, and stopping them.

mod accept;
mod activity;
mod connection;
mod listener;
mod tls;
mod watched;
mod worker;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::select;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use listener::Predecessor;
pub use tls::tls_acceptor;

use self::accept::Acceptor;
use self::listener::{HANDOVER_WAIT, Listener};
use self::worker::Worker;
use crate::config;
use crate::core::workers::{cores, in_flight};
use crate::gateway::Gateway;

/// With no successor the port is closed, and Kubernetes kills the process after 30 seconds.
const DRAIN_ALONE: Duration = Duration::from_secs(25);
/// With a successor serving, requests can have the ten minutes that the providers' SDKs allow.
const DRAIN_BESIDE_SUCCESSOR: Duration = Duration::from_secs(600);
/// A stopping gateway that has had no connection for this long stops waiting for a successor.
const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// How long clients get to read the errors that end their requests after the drain.
const LAST_WRITES: Duration = Duration::from_secs(1);

pub struct Server {
    listener: Listener,
    tls: Option<TlsAcceptor>,
    workers: usize,
    terminate: Signal,
    interrupt: Signal,
}

/// What every connection needs.
#[derive(Clone)]
struct Shared {
    gateway: Arc<Gateway>,
    tls: Option<TlsAcceptor>,
    connections: TaskTracker,
    /// Wakes its waiters at each new connection.
    accepted: Arc<Notify>,
    draining: CancellationToken,
}

impl Server {
    pub async fn bind(config: &config::Server, predecessor: Option<Predecessor>) -> Result<Self> {
        Ok(Self {
            // A bad certificate must fail the start before the port is taken from a predecessor.
            tls: config.tls.as_ref().map(tls_acceptor).transpose()?,
            listener: Listener::open(config, predecessor).await?,
            workers: if config.workers == 0 { cores() } else { config.workers },
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.listener.clients.local_addr()?.port())
    }

    pub fn url(&self) -> Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.clients.local_addr()?))
    }

    /// Serves until a signal, and then lets the requests in flight finish. `on_stop` runs before a
    /// successor gets the port, so it can free whatever else that successor needs.
    pub async fn run(self, gateway: Arc<Gateway>, on_stop: impl Future<Output = ()>) -> Result<()> {
        let Self { listener, tls, workers, mut terminate, mut interrupt } = self;
        let (connections, draining) = (in_flight().clone(), CancellationToken::new());
        let shared = Shared { gateway, tls, connections, accepted: Arc::default(), draining };
        let workers =
            (0..workers).map(|_| Worker::start(shared.clone())).collect::<Result<Vec<_>>>()?;
        let mut acceptor = Acceptor::new(&shared, &workers);
        let may_have_successor = select! {
            never = acceptor.run(&listener.clients) => match never {},
            _ = terminate.recv() => true,
            _ = interrupt.recv() => false,
        };

        let (began, snapshot) = (Instant::now(), shared.gateway.snapshot());
        let configured = snapshot.config.server.drain_timeout_ms.map(Duration::from_millis);
        let mut deadline = began + configured.unwrap_or(DRAIN_ALONE);
        shared.gateway.begin_draining();
        shared.draining.cancel();
        shared.connections.close();
        on_stop.await;
        tracing::info!(connections = shared.connections.len(), "draining");
        let has_successor = may_have_successor
            && select! {
                never = acceptor.run(&listener.clients) => match never {},
                handed_over = hand_over(&listener, &shared) => handed_over,
                () = sleep_until(deadline) => false,
                _ = interrupt.recv() => false,
            };
        if has_successor {
            tracing::info!("a successor has taken over the port");
            deadline = began + configured.unwrap_or(DRAIN_BESIDE_SUCCESSOR);
            drop(listener);
        } else {
            for (socket, peer) in listener.close() {
                acceptor.assign(socket, peer.ip());
            }
        }

        select! {
            () = shared.connections.wait() => {}
            () = sleep_until(deadline) => {}
            _ = interrupt.recv() => {}
        }
        if let connections @ 1.. = shared.connections.len() {
            tracing::warn!(connections, "the drain is over; ending what is left with an error");
            workers.iter().for_each(Worker::fail_requests);
            _ = timeout(LAST_WRITES, shared.connections.wait()).await;
        }
        workers.into_iter().for_each(Worker::stop);
        Ok(())
    }
}

/// Returns true once a successor has the port, and false if none has begun to start in time.
async fn hand_over(listener: &Listener, shared: &Shared) -> bool {
    let quiet = async {
        loop {
            shared.connections.wait().await;
            if timeout(QUIET_PERIOD, shared.accepted.notified()).await.is_err() {
                break;
            }
        }
    };
    let mut giving_up = pin!(timeout(HANDOVER_WAIT, quiet));
    loop {
        let successor = select! {
            biased;
            successor = listener.next_successor() => successor,
            _ = &mut giving_up => None,
        };
        let Some(successor) = successor else { return false };
        if listener.hand_over(successor).await.is_ok() {
            return true;
        }
    }
}
