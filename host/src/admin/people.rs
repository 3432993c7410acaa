//! `/api/me`, `/api/connect` and `/api/people`: who is signed in, their clients' settings, and
//! everyone who has ever signed in.

use axum::extract::{Path, Query, State};
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::cookies::Visit;
use super::sign_in::issuer;
use super::{Admin, Identity, Outcome, Parameters, broken, failure, invalid};
use crate::access::{Caller, Keys};
use crate::connect::{self, Client, Settings};
use crate::sign_in::{Issuer, Record};
use crate::store::to_usd;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    client: Client,
    team: Option<String>,
    model: Option<String>,
}

pub fn routes() -> Router<Admin> {
    Router::new()
        .route("/api/me", get(me))
        .route("/api/connect", get(settings))
        .route("/api/people", get(list))
        .route("/api/people/{id}", delete(remove))
}

fn describe(issuer: &Issuer, keys: &Keys, record: &Record) -> Value {
    let person = &record.person;
    json!({
        "id": &*person.id,
        "name": &*person.name,
        "admin": issuer.is_admin(person),
        "groups": person.groups,
        "teams": Vec::from_iter(person.teams(keys).iter().map(|team| &**team)),
        "removed": record.is_removed(),
        "confirmed_at": record.confirmed_at,
        "sign_in_by": (!issuer.can_check(record)).then(|| issuer.lapses_at(record)),
    })
}

async fn me(State(admin): State<Admin>, record: Option<Extension<Record>>) -> Json<Value> {
    let (issuer, keys) = (issuer(&admin).ok(), &admin.gateway.snapshot().keys);
    let Some((issuer, Extension(record))) = issuer.as_deref().zip(record) else {
        return Json(json!({ "admin": true, "oidc": issuer.is_some(), "person": null }));
    };
    let teams = record.person.groups.iter().filter_map(|group| keys.team(group));
    let budgets = teams.filter_map(|team| {
        let (period, most) = team.budget.filter(|_| admin.gateway.services.limits.knows_spending())?;
        let (usd, spent) = (to_usd(most), to_usd(team.account.spent(period)));
        Some(json!({ "team": &*team.name, "period": period.as_str(), "usd": usd, "spent_usd": spent }))
    });
    Json(json!({
        "admin": issuer.is_admin(&record.person),
        "oidc": true,
        "person": describe(issuer, keys, &record),
        "budgets": budgets.collect::<Value>(),
    }))
}

async fn settings(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    headers: HeaderMap,
    query: Parameters<Choice>,
) -> Outcome {
    let (issuer, Query(choice)) = (issuer(&admin)?, query.map_err(invalid)?);
    let snapshot = admin.gateway.snapshot();
    let key = match &identity {
        Identity::Admin { .. } => None,
        Identity::Person { id, name, teams } => {
            let team =
                teams.iter().find(|team| choice.team.as_ref().is_none_or(|it| **it == ***team));
            let key = team.and_then(|team| snapshot.keys.of_person(id, name, team));
            Some(key.ok_or_else(|| failure(StatusCode::FORBIDDEN, "You are in no such team."))?)
        }
    };
    let (config, caller) = (&snapshot.config, Caller::local(key));
    let targets: Vec<&str> = snapshot.targets_of(&caller).map(|(name, _)| name.as_str()).collect();
    let usual = connect::default_model(config).filter(|model| targets.contains(model));
    let model = choice.model.as_deref().or(usual).or(targets.first().copied());
    let model = model.filter(|model| targets.contains(model));
    let model = model.ok_or_else(|| invalid("The team may use no such model."))?;
    // Without `gateway_url`, the best guess is that both ports are on the host of the console.
    let origin = issuer.config.gateway_url.clone().unwrap_or_else(|| {
        let console = Visit::new(&issuer.config, &headers).authority();
        let host = console.as_ref().map_or("127.0.0.1", |console| console.host());
        connect::origin(config, format!("{host}:{}", admin.clients_port))
    });
    let settings = Settings::new(config, snapshot.routing.targets.servers(), &origin, true, model);
    let settings = settings.map_err(invalid)?;
    let text = settings.text(choice.client, &settings);
    Ok(Json(json!({ "targets": targets, "model": model, "text": text })))
}

async fn list(State(admin): State<Admin>) -> Outcome {
    let issuer = issuer(&admin)?;
    let mut records = admin.gateway.services.sign_in.people().await.map_err(broken)?;
    records.sort_by(|one, other| one.person.name.cmp(&other.person.name));
    let keys = &admin.gateway.snapshot().keys;
    Ok(Json(records.iter().map(|record| describe(&issuer, keys, record)).collect()))
}

async fn remove(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    Path(id): Path<String>,
) -> Outcome {
    issuer(&admin)?;
    let removed = admin.gateway.services.sign_in.remove(identity.name(), &id).await;
    let unknown = || failure(StatusCode::NOT_FOUND, "Nobody with this id has signed in.");
    Ok(Json(json!({ "revoked_keys": removed.map_err(broken)?.ok_or_else(unknown)? })))
}
