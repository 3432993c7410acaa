//! The admin listener, which serves the console, its API and the metrics.

mod cookies;
mod guard;
mod identity;
mod keys;
mod listener;
mod metrics;
mod page;
mod people;
mod playground;
mod request_log;
mod roles;
mod samples;
mod sign_in;
mod status;
mod traffic;
mod usage;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub use guard::console_link;
pub use identity::Identity;
pub use listener::bind;

use crate::gateway::{Gateway, Reloader};

type Failure = (StatusCode, Json<Value>);
type Outcome = Result<Json<Value>, Failure>;
type Parameters<T> = Result<Query<T>, QueryRejection>;

#[derive(Clone)]
pub struct Admin {
    gateway: Arc<Gateway>,
    /// A gateway without a config file, such as the demo, has no reloader.
    reloader: Option<Arc<Reloader>>,
    traffic: Arc<traffic::Traffic>,
    clients_port: u16,
}

impl Admin {
    pub fn new(gateway: Arc<Gateway>, reloader: Option<Arc<Reloader>>, clients_port: u16) -> Self {
        Self { gateway, reloader, traffic: Arc::default(), clients_port }
    }

    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let address = listener.local_addr()?;
        let guarded = (self.gateway.clone(), address.ip().is_loopback());
        tokio::spawn(guard::announce_token(self.gateway.admin_token.subscribe(), address));
        tokio::spawn(traffic::keep_sampling(self.clone()));
        let routes = Router::new()
            .route("/", get(page::index))
            .route("/console/{*path}", get(page::file))
            .route("/metrics", get(metrics::scrape))
            .route("/api/status", get(status::status))
            .route("/api/usage", get(usage::report))
            .route("/api/traffic", get(traffic::read))
            .route("/api/requests", get(request_log::list))
            .route("/api/requests/{id}", get(request_log::one))
            .route("/api/explain", post(playground::explain))
            .route("/api/send", post(playground::send))
            .route("/api/reload", post(reload))
            .merge(keys::routes())
            .merge(samples::routes())
            .merge(people::routes())
            .merge(sign_in::routes())
            .fallback(not_found)
            .layer(middleware::from_fn_with_state(guarded, guard::guard))
            .layer(middleware::map_response(page::add_security_headers))
            .with_state(self.clone());
        listener::serve(listener, routes, &self.gateway).await;
        Ok(())
    }
}

fn failure(status: StatusCode, message: &str) -> Failure {
    (status, Json(json!({ "error": { "message": message } })))
}

fn invalid(why: impl Display) -> Failure {
    failure(StatusCode::BAD_REQUEST, &why.to_string())
}

fn broken(error: impl Display) -> Failure {
    failure(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}"))
}

async fn not_found() -> Failure {
    failure(
        StatusCode::NOT_FOUND,
        "Nothing is here. This is the admin listener: clients use `server.port`.",
    )
}

/// A duration in milliseconds, to the microsecond.
fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e3
}

fn unix_milliseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

async fn reload(State(admin): State<Admin>) -> (StatusCode, Json<Value>) {
    let Some(reloader) = admin.reloader else {
        return failure(StatusCode::CONFLICT, "This gateway has no config file.");
    };
    // The reload runs in its own task, so that it finishes even if the caller disconnects.
    match tokio::spawn(async move { reloader.reload().await }).await {
        Ok(Ok(())) => (StatusCode::OK, Json(json!({ "reloaded": true }))),
        Ok(Err(refusal)) => invalid(refusal),
        Err(panic) => broken(panic),
    }
}
