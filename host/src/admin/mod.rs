//! The operator's listener.

mod guard;
mod samples;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router, middleware};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::config;
use crate::gateway::{Gateway, Reloader};

const DEFAULT_PORT: u16 = 9700;

#[derive(Clone)]
pub struct Admin {
    pub gateway: Arc<Gateway>,
    /// None when there is no config file.
    pub reloader: Option<Arc<Reloader>>,
}

/// None if the default port is taken, which must not keep a second gateway from serving.
pub async fn bind(config: &config::Admin) -> Result<Option<TcpListener>> {
    let address = SocketAddr::new(config.ip(), config.port.unwrap_or(DEFAULT_PORT));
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

impl Admin {
    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let is_loopback = listener.local_addr()?.ip().is_loopback();
        let routes = Router::new()
            .route("/api/reload", post(reload))
            .merge(samples::routes())
            .layer(middleware::from_fn_with_state(
                (self.gateway.clone(), is_loopback),
                guard::guard,
            ))
            .with_state(self);
        axum::serve(listener, routes).await
    }
}

fn failure(status: StatusCode, message: &str) -> (StatusCode, Json<Value>) {
    (status, Json(json!({ "error": { "message": message } })))
}

async fn reload(State(admin): State<Admin>) -> (StatusCode, Json<Value>) {
    let Some(reloader) = admin.reloader else {
        return failure(StatusCode::CONFLICT, "This gateway has no config file.");
    };
    // A task of its own, so that the caller leaving does not stop it half way.
    match tokio::spawn(async move { reloader.reload().await }).await {
        Ok(Ok(())) => (StatusCode::OK, Json(json!({ "reloaded": true }))),
        Ok(Err(report)) => failure(StatusCode::BAD_REQUEST, &report.to_string()),
        Err(panic) => failure(StatusCode::INTERNAL_SERVER_ERROR, &panic.to_string()),
    }
}
