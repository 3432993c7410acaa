//! `/api/keys`, `/api/teams` and `/api/audit`.

use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Admin, Failure, Identity, Outcome, Parameters, broken, failure, invalid};
use crate::access::{self, Actor, AuditQuery, Editor, Kind, Refused};
use crate::gateway::Gateway;

const MAX_BODY_BYTES: usize = 64 << 10;

type Name = Result<Path<String>, PathRejection>;

pub fn routes() -> Router<Admin> {
    let entries = |path: &str, kind: Kind| {
        Router::new()
            .route(path, get(list).post(add))
            .route(&format!("{path}/{{name}}"), get(read).patch(change).delete(remove))
            .layer(Extension(kind))
    };
    entries("/api/keys", Kind::Key)
        .merge(entries("/api/teams", Kind::Team))
        .route("/api/keys/{name}/rotate", post(rotate))
        .route("/api/audit", get(audit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn list(
    State(admin): State<Admin>,
    Extension(kind): Extension<Kind>,
    Extension(identity): Extension<Identity>,
) -> Result<Response, Failure> {
    // Thousands of keys take long enough to hold up the admin listener's one thread.
    let listing =
        move || Json(describe(&admin.gateway, kind, &actor(identity), None)).into_response();
    tokio::task::spawn_blocking(listing).await.map_err(broken)
}

async fn read(
    State(admin): State<Admin>,
    Extension(kind): Extension<Kind>,
    Extension(identity): Extension<Identity>,
    name: Name,
) -> Outcome {
    let Path(name) = name.map_err(invalid)?;
    let entry = describe(&admin.gateway, kind, &actor(identity), Some(&name)).into_iter().next();
    let missing =
        || failure(StatusCode::NOT_FOUND, &format!("No {} has that name.", kind.as_str()));
    entry.map(Json).ok_or_else(missing)
}

async fn add(
    State(admin): State<Admin>,
    Extension(kind): Extension<Kind>,
    Extension(identity): Extension<Identity>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let entry = parse(&body)?;
    Ok((StatusCode::CREATED, edit(admin, identity, move |it| it.add(kind, entry)).await?))
}

async fn change(
    State(admin): State<Admin>,
    Extension(kind): Extension<Kind>,
    Extension(identity): Extension<Identity>,
    name: Name,
    body: Bytes,
) -> Outcome {
    let (Path(name), patch) = (name.map_err(invalid)?, parse(&body)?);
    edit(admin, identity, move |it| it.change(kind, &name, &patch)).await
}

async fn remove(
    State(admin): State<Admin>,
    Extension(kind): Extension<Kind>,
    Extension(identity): Extension<Identity>,
    name: Name,
) -> Outcome {
    let Path(name) = name.map_err(invalid)?;
    edit(admin, identity, move |it| it.remove(kind, &name)).await
}

async fn rotate(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    name: Name,
) -> Outcome {
    let Path(name) = name.map_err(invalid)?;
    edit(admin, identity, move |it| it.rotate(&name)).await
}

async fn audit(State(admin): State<Admin>, query: Parameters<AuditQuery>) -> Outcome {
    let Query(query) = query.map_err(invalid)?;
    let trail = admin.gateway.services.registry.audit_trail(query).await;
    Ok(Json(trail.map_err(|error| unavailable(&admin.gateway, &error))?.into()))
}

/// Runs on a thread of its own, and so to its end even if the caller disconnects.
async fn edit(
    Admin { gateway, .. }: Admin,
    identity: Identity,
    work: impl FnOnce(&Editor) -> anyhow::Result<access::Outcome> + Send + 'static,
) -> Outcome {
    let editing = move || {
        let (actor, snapshot) = (actor(identity), gateway.snapshot());
        let (registry, config) = (&*gateway.services.registry, &snapshot.config);
        let outcome = work(&Editor { registry, config, actor: &actor });
        let is_newly_guarded = gateway.guard_admin();
        let access::Outcome { record, secret, mut warnings } =
            outcome.map_err(|error| match (error.downcast_ref(), &actor) {
                (Some(Refused(status, why)), _) => failure(*status, why),
                (None, Actor::Admin(_)) => unavailable(&gateway, &error),
                (None, _) => failure(StatusCode::SERVICE_UNAVAILABLE, "The database is away."),
            })?;
        if is_newly_guarded {
            let notice = "From now on clients need a key, and the admin port needs its token, \
                which `agentrouter console` prints.";
            warnings.push(notice.to_owned());
        }
        let entries = describe(&gateway, record.kind, &actor, Some(&record.name));
        let entry = entries.into_iter().find(|entry| entry["source"] == "database");
        let mut entry = entry.unwrap_or_else(|| json!({ "name": record.name, "state": "removed" }));
        entry["warnings"] = warnings.into();
        if let Some(secret) = secret {
            entry["key"] = secret.into();
        }
        Ok(Json(entry))
    };
    tokio::task::spawn_blocking(editing).await.map_err(broken)?
}

/// The entries that `viewer` may see, each with its spending where that is known.
fn describe(gateway: &Gateway, kind: Kind, viewer: &Actor, only: Option<&str>) -> Vec<Value> {
    let (snapshot, stored) = (gateway.snapshot(), gateway.services.registry.stored());
    let mut entries = access::list(kind, &snapshot.config, &stored, viewer, only);
    let (keys, limits) = (&snapshot.keys, &snapshot.limits);
    for entry in entries.iter_mut().filter(|it| it["state"] == "active" || it["state"] == "expired")
    {
        let name = entry["name"].as_str().unwrap_or_default();
        let spent = match kind {
            Kind::Key => keys.listed(name).map(|key| key.spent(limits)),
            Kind::Team => keys.team(name).map(|team| team.spent(limits)),
        };
        match (json!(spent), entry.as_object_mut()) {
            (Value::Object(spent), Some(entry)) if limits.knows_spending() => entry.extend(spent),
            // A refused reload has revoked a key that the config in use still lists.
            (Value::Null, Some(entry)) => _ = entry.insert("state".into(), "revoked".into()),
            _ => {}
        }
    }
    entries
}

fn actor(identity: Identity) -> Actor {
    match identity {
        Identity::Admin { name } => Actor::Admin(name),
        Identity::Person { id, name, teams } => Actor::Person { id, name, teams },
    }
}

/// The body is read as JSON whatever its type, since `curl -d` calls it a form.
fn parse(body: &[u8]) -> Result<Value, Failure> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    serde_json::from_slice(body).map_err(|error| invalid(format!("The body is not JSON: {error}.")))
}

fn unavailable(gateway: &Gateway, error: &anyhow::Error) -> Failure {
    let why = format!("The database cannot be used: {error:#}");
    let scrubber = gateway.services.telemetry.secrets.scrubber();
    failure(StatusCode::SERVICE_UNAVAILABLE, &scrubber.scrub(&why))
}
