//! The admin port's connections. Anyone who can reach the port can open one, so their number, their
//! buffers and their idle time are bounded before any token is checked. A body is read only by a
//! handler, and so only after the guard.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tower_service::Service;

use crate::config;
use crate::gateway::Gateway;

/// A browser opens six connections and a scraper one, so this is enough for all admins.
const MAX_CONNECTIONS: usize = 128;
/// With `[oidc]`, everyone in a company may have the console open.
const MAX_CONNECTIONS_OF_PEOPLE: usize = 1024;
/// Hyper's default would let each connection keep 400 KB.
const BUFFER_BYTES: usize = 16 << 10;

/// An extension of each request, on which the guard notes that its connection is an operator's.
#[derive(Clone, Default)]
pub struct Authorized(Arc<AtomicBool>);

impl Authorized {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Returns `None` if the default port is taken, which must not keep a second gateway from serving.
pub async fn bind(config: &config::Admin) -> Result<Option<TcpListener>> {
    let address = SocketAddr::new(config.ip(), config.port.unwrap_or(config::Admin::DEFAULT_PORT));
    match TcpListener::bind(address).await {
        Err(error) if config.port.is_none() => {
            tracing::warn!(%error, "no admin listener: cannot listen on {address}; set `admin.port`");
            Ok(None)
        }
        bound => bound
            .map(Some)
            .with_context(|| format!("cannot listen on {address} (`admin.host`, `admin.port`)")),
    }
}

/// At the limit, a new connection replaces the oldest that no operator has used, or else the oldest
/// of all. Connections that are merely held open thus cannot lock an operator out.
pub async fn serve(mut listener: TcpListener, routes: Router, gateway: &Gateway) {
    let mut open: Vec<(Authorized, JoinHandle<()>)> = Vec::new();
    loop {
        // Unlike tokio's method, axum's waits out an error such as a lack of descriptors.
        let (socket, _) = axum::serve::Listener::accept(&mut listener).await;
        open.retain(|(_, task)| !task.is_finished());
        let has_people = gateway.snapshot().config.oidc.is_some();
        while open.len() >= if has_people { MAX_CONNECTIONS_OF_PEOPLE } else { MAX_CONNECTIONS } {
            let stranger = open.iter().position(|(authorized, _)| !authorized.is_set());
            let (_, task) = open.remove(stranger.unwrap_or(0));
            task.abort();
            _ = task.await;
        }
        let (routes, authorized) = (routes.clone(), Authorized::default());
        let extension = authorized.clone();
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(extension.clone());
            routes.clone().call(request)
        });
        let server = &gateway.snapshot().config.server;
        let connection = http1::Builder::new()
            .max_header_size(server.max_header_bytes)
            .max_buf_size(server.max_header_bytes.max(BUFFER_BYTES))
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_millis(server.idle_timeout_ms))
            .serve_connection(TokioIo::new(socket), service);
        open.push((authorized, tokio::spawn(async { _ = connection.await })));
    }
}
