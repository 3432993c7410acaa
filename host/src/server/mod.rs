//! The listener that clients call, and the workers behind it.

mod activity;
mod connection;
mod tls;
mod worker;

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::worker::Worker;
use crate::config;
use crate::gateway::Gateway;

pub use tls::acceptor as tls_acceptor;

const BACKLOG: u32 = 4096;
/// When descriptors run out, accepting again at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    workers: usize,
}

/// What every connection needs.
#[derive(Clone)]
struct Shared {
    gateway: Arc<Gateway>,
    tls: Option<TlsAcceptor>,
    connections: TaskTracker,
    draining: CancellationToken,
}

impl Server {
    pub fn bind(config: &config::Server) -> Result<Self> {
        let address = SocketAddr::new(config.ip(), config.port);
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            listener: listen().with_context(|| {
                format!("cannot listen on {address} (`server.host`, `server.port`)")
            })?,
            tls: config.tls.as_ref().map(tls::acceptor).transpose()?,
            workers: if config.workers == 0 { cores() } else { config.workers },
        })
    }

    pub fn url(&self) -> Result<String> {
        Ok(format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            self.listener.local_addr()?
        ))
    }

    /// Serves until `stop`, and then lets the requests in flight finish.
    pub async fn run(self, gateway: Arc<Gateway>, stop: impl Future<Output = ()>) -> Result<()> {
        let shared = Shared {
            gateway,
            tls: self.tls,
            connections: TaskTracker::new(),
            draining: CancellationToken::new(),
        };
        let workers =
            (0..self.workers).map(|_| Worker::start(shared.clone())).collect::<Result<Vec<_>>>()?;
        tokio::select! {
            () = accept(&self.listener, &workers) => {}
            () = stop => {}
        }
        drop(self.listener);
        shared.gateway.begin_draining();
        shared.draining.cancel();
        shared.connections.close();
        tracing::info!(connections = shared.connections.len(), "draining");
        let limit = Duration::from_millis(shared.gateway.snapshot().config.server.drain_timeout_ms);
        if tokio::time::timeout(limit, shared.connections.wait()).await.is_err() {
            tracing::warn!(
                connections = shared.connections.len(),
                "`server.drain_timeout_ms` has passed; cutting what is left"
            );
        }
        workers.into_iter().for_each(Worker::stop);
        Ok(())
    }
}

async fn accept(listener: &TcpListener, workers: &[Worker]) {
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                if let Some(worker) = workers.iter().min_by_key(|worker| worker.load()) {
                    worker.adopt(socket, peer.ip());
                }
            }
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
