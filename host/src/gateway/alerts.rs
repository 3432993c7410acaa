//! Calling `budget.alert_url` when spending reaches a share of the budget.
//!
//! Every gateway watches every budget. The one that claims an alert in the shared store sends it,
//! and records that there, so that neither another gateway nor a restart sends it again.

use std::collections::HashMap;
use std::iter::from_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http::{Request, header};
use jiff::civil::Date;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Gateway;
use crate::access::{ALERT_MEMORY, AlertTurn, Fingerprint, Kind, Terms};
use crate::config::{Period, Secret};
use crate::store::{Nanodollars, earliest_today, to_usd};
use crate::upstream::fetch;

const PERCENTAGES: [i64; 2] = [80, 100];
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// If a gateway dies while it sends an alert, another takes over after this long.
const LEASE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const MAX_AT_ONCE: usize = 16;

struct Alert {
    id: String,
    url: Secret,
    kind: Kind,
    name: Arc<str>,
    percent: i64,
    spent: Nanodollars,
    budget: Nanodollars,
    period: Period,
    since: Date,
}

#[derive(Clone, Copy)]
enum Progress {
    Waiting { until: Instant, pause: Duration },
    Sending { pause: Duration },
    Sent,
}

pub async fn watch(gateway: Arc<Gateway>) {
    let mut known: HashMap<String, Progress> = HashMap::new();
    let mut calls = JoinSet::new();
    loop {
        let first = tokio::select! {
            () = sleep(CHECK_INTERVAL) => None,
            Some(ended) = calls.join_next() => Some(ended),
        };
        for (id, is_sent) in first.into_iter().chain(from_fn(|| calls.try_join_next())).flatten() {
            let Some(&Progress::Sending { pause }) = known.get(&id) else { continue };
            let (until, pause) = (Instant::now() + pause, (pause * 2).min(LONGEST_PAUSE));
            known.insert(
                id,
                if is_sent { Progress::Sent } else { Progress::Waiting { until, pause } },
            );
        }
        // Alerts that are no longer due, such as those of an earlier period, are forgotten.
        let mut earlier = std::mem::take(&mut known);
        for alerts in due(&gateway) {
            // A budget's alerts go out in order.
            let mut is_next = true;
            for alert in alerts {
                let fresh = Progress::Waiting { until: Instant::now(), pause: FIRST_PAUSE };
                let (id, mut progress) =
                    (alert.id.clone(), earlier.remove(&alert.id).unwrap_or(fresh));
                if let Progress::Waiting { until, pause } = progress
                    && (is_next && until <= Instant::now() && calls.len() < MAX_AT_ONCE)
                {
                    progress = Progress::Sending { pause };
                    calls.spawn(deliver(gateway.clone(), alert));
                }
                is_next &= matches!(progress, Progress::Sent);
                known.insert(id, progress);
            }
        }
    }
}

/// The alerts that spending calls for, for each budget.
fn due(gateway: &Gateway) -> Vec<Vec<Alert>> {
    let keys = &gateway.snapshot().keys;
    let (with_alerts, teams) = (keys.matching(|key| key.alert_url.is_some()), keys.teams());
    let of_keys = with_alerts.iter().map(|key| alerts_of(Kind::Key, &key.identity, key));
    let of_teams = teams.iter().map(|team| alerts_of(Kind::Team, &team.name, team));
    of_keys.chain(of_teams).flatten().collect()
}

fn alerts_of(kind: Kind, identity: &str, terms: &Terms) -> Option<Vec<Alert>> {
    let (url, (period, budget)) = (terms.alert_url.as_ref()?, terms.budget?);
    // In this order, the turn of a period cannot put the old spending under the new date.
    let (since, spent) = (period.start(earliest_today()), terms.account.spent(period));
    let is_reached = |percent: &i64| {
        spent > 0 && i128::from(spent) * 100 >= i128::from(budget) * i128::from(*percent)
    };
    let alert = |percent: i64| {
        // The amount is part of the id, so that a raised budget has alerts of its own.
        let occasion = format!("{} {since} {budget} {percent}", period.as_str());
        let id = Fingerprint::new("alert").and(kind.as_str()).and(identity).and(occasion);
        let (id, url, name) = (hex::encode(id.finish()), url.clone(), terms.name.clone());
        Alert { id, url, kind, name, percent, spent, budget, period, since }
    };
    Some(PERCENTAGES.into_iter().filter(is_reached).map(alert).collect())
}

impl Alert {
    fn body(&self) -> Value {
        let (kind, period, percent) = (self.kind.as_str(), self.period.as_str(), self.percent);
        let (cost_usd, budget_usd) = (to_usd(self.spent), to_usd(self.budget));
        // Chat services show `text`, and read `<` in it as the start of a mention or a link.
        let name = self.name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let text = format!(
            "The {kind} {name} has reached {percent}% of its budget for the {period}: \
             ${cost_usd:.2} of ${budget_usd:.2}."
        );
        json!({
            "id": self.id,
            "text": text,
            kind: &*self.name,
            "percent": percent,
            "cost_usd": cost_usd,
            "budget_usd": budget_usd,
            "period": period,
            "since": self.since.to_string(),
        })
    }
}

/// Returns the alert's id, and whether it has now been sent, by this gateway or by another.
async fn deliver(gateway: Arc<Gateway>, alert: Alert) -> (String, bool) {
    let sending = async {
        match claim(&gateway, &alert.id).await? {
            AlertTurn::Ours => {}
            turn => return Ok(turn == AlertTurn::Sent),
        }
        let called = call(&alert).await;
        // Until the store has heard of the call, another gateway or a restart would repeat it.
        while settle(&gateway, &alert.id, called.is_ok()).await.is_err() && called.is_ok() {
            sleep(FIRST_PAUSE).await;
        }
        called.map(|()| true)
    };
    let is_sent = sending.await.unwrap_or_else(|error: anyhow::Error| {
        let cause = format!("{error:#}").replace(alert.url.expose(), "the URL");
        let (kind, name) = (alert.kind.as_str(), &*alert.name);
        tracing::warn!(cause, kind, name, "cannot send a budget's alert, and will try again");
        false
    });
    (alert.id, is_sent)
}

async fn call(alert: &Alert) -> Result<()> {
    let request = Request::post(alert.url.expose())
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::USER_AGENT, "agentrouter")
        .body(Bytes::from(alert.body().to_string()))?;
    let reply = timeout(CALL_TIMEOUT, fetch(request, None, CALL_TIMEOUT)).await;
    let status = reply.context("it gave no answer")?.map_err(|error| anyhow!(error))?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}

/// Gateways with no PostgreSQL share only their Redis, so that decides among them. Each one's own
/// file still remembers what Redis may lose.
async fn claim(gateway: &Gateway, id: &str) -> Result<AlertTurn> {
    let registry = &gateway.services.registry;
    let turn = registry.claim_alert(id, LEASE).await?;
    let redis = gateway.services.cluster.as_ref().filter(|_| !registry.is_shared());
    let (Some(redis), AlertTurn::Ours) = (redis, &turn) else { return Ok(turn) };
    let mut take = redis::cmd("SET");
    take.arg(redis_key(id)).arg("taken").arg("NX").arg("EX").arg(LEASE.as_secs());
    if redis.run::<Option<String>>(&take).await.flatten().is_some() {
        return Ok(AlertTurn::Ours);
    }
    let state = redis.run::<Option<String>>(redis::cmd("GET").arg(redis_key(id))).await;
    let is_sent = state.as_ref().is_some_and(|state| state.as_deref() == Some("sent"));
    registry.settle_alert(id, is_sent).await?;
    state.context("Redis does not answer")?;
    Ok(if is_sent { AlertTurn::Sent } else { AlertTurn::Taken })
}

async fn settle(gateway: &Gateway, id: &str, is_sent: bool) -> Result<()> {
    let registry = &gateway.services.registry;
    let in_database = registry.settle_alert(id, is_sent).await;
    if let Some(redis) = gateway.services.cluster.as_ref().filter(|_| !registry.is_shared()) {
        let mut command = redis::cmd(if is_sent { "SET" } else { "DEL" });
        command.arg(redis_key(id));
        if is_sent {
            command.arg("sent").arg("EX").arg(ALERT_MEMORY.as_secs());
        }
        redis.run::<()>(&command).await.context("Redis does not answer")?;
    }
    in_database
}

fn redis_key(id: &str) -> String {
    format!("agentrouter:alert:1:{id}")
}
