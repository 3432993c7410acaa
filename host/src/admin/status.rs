//! `GET /api/status`.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::{Admin, request_log, unix_milliseconds};
use crate::dispatch::Snapshot;
use crate::store::to_usd;
use crate::upstream::Model;

pub async fn status(State(admin): State<Admin>) -> Json<Value> {
    let (snapshot, telemetry) = (admin.gateway.snapshot(), &admin.gateway.services.telemetry);
    let models = snapshot.routing.targets.models();
    let plugins = snapshot.plugin_set.iter().map(|plugin| {
        json!({
            "name": plugin.name,
            "digest": plugin.digest,
            "built_in": plugin.file.is_none(),
            "calls": plugin.calls.calls(),
            "seconds": plugin.calls.seconds(),
            "faults": plugin.calls.faults(),
        })
    });
    let scrubber = telemetry.secrets.scrubber();
    let reloads = telemetry.reloads.lock().clone();
    let reload = reloads.last.as_ref().map(|(time, failure)| {
        let error = failure.as_deref().map(|text| scrubber.scrub(text));
        json!({ "time": unix_milliseconds(*time), "ok": error.is_none(), "error": error })
    });
    let ledger_error = admin.gateway.services.ledger.fault();
    let budgets_refused = admin.gateway.refuses_budgets();
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "uptime_s": telemetry.started.elapsed().as_secs(),
        "ready": admin.gateway.is_ready(),
        "can_reload": admin.reloader.is_some(),
        "reload": reload,
        "warnings": reloads.notices.warnings.as_deref().map(|text| scrubber.scrub(text)),
        "needs_restart": reloads.notices.needs_restart,
        "ledger": {
            "ok": ledger_error.is_none() && !budgets_refused,
            "error": ledger_error.as_deref().map(|text| scrubber.scrub(text)),
            "budgets_refused": budgets_refused,
        },
        "keys_error": admin.gateway.services.registry.fault().map(|text| scrubber.scrub(&text).into_owned()),
        "request_log": request_log::status(&admin),
        "needs_key": snapshot.keys.are_required(),
        "models": models.iter().map(|model| describe(model)).collect::<Value>(),
        "targets": snapshot.routing.targets.names(),
        "plugins": plugins.collect::<Value>(),
        "keys": keys(&snapshot),
    }))
}

fn describe(model: &Model) -> Value {
    let (config, mut described) = (&model.config, json!(model.scheduler.status()));
    described["name"] = json!(config.name);
    described["group"] = json!(config.group());
    described["provider"] = json!(config.provider);
    described["on_replica"] = json!(model.scheduler.replica().is_some());
    described["model_type"] = json!(config.model_type);
    described["weight"] = json!(config.weight);
    described["tier"] = json!(config.tier);
    described["summary"] = json!(config.summary());
    if !config.enabled {
        described["state"] = json!("disabled");
    }
    described
}

fn keys(snapshot: &Snapshot) -> Value {
    let keys = snapshot.keys.matching(|key| !key.has_expired());
    keys.iter()
        .map(|key| {
            let budget = key.budget.map(|(period, most)| {
            let spent = key.account.spent(period);
            json!({ "usd": to_usd(most), "period": period.as_str(), "spent_usd": to_usd(spent) })
        });
            json!({ "name": &*key.name, "budget": budget })
        })
        .collect()
}
