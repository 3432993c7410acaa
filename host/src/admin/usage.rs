//! `GET /api/usage`.

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use clap::ValueEnum;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use serde::Deserialize;

use super::{Admin, Failure, Identity, Parameters, broken, failure, invalid};
use crate::store::{UsageBy, UsageQuery};

/// Marks a report that leaves out other gateways of the cluster, and says why.
const INCOMPLETE: &str = "x-agentrouter-incomplete";
const NO_DATABASE: &str =
    "This covers only the gateways that use this data_dir. Set [database] to cover the cluster.";

/// An empty value counts as none, as a form sends it.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Asked {
    from: String,
    to: String,
    by: String,
    key: String,
    team: String,
    format: Format,
}

#[derive(Deserialize, Default, Clone, Copy)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

impl Asked {
    fn query(&self, identity: &Identity) -> Result<UsageQuery, String> {
        let given = |value: &str| (!value.is_empty()).then(|| value.to_owned());
        let date = |name: &str, value: &str| {
            let date = given(value).map(|value| UsageQuery::parse_date(&value));
            date.transpose().map_err(|why| format!("`{name}`: {why}"))
        };
        let by = if self.by.is_empty() { "key" } else { &self.by };
        let by = by.split(',').map(|name| UsageBy::from_str(name.trim(), true));
        let query = UsageQuery {
            from: date("from", &self.from)?,
            to: date("to", &self.to)?,
            by: (by.collect::<Result<_, _>>())
                .map_err(|_| "`by`: expected some of key,team,model,day,month")?,
            key: given(&self.key),
            team: given(&self.team),
            owner: identity.owner().map(ToString::to_string),
        };
        query.check().map_err(|why| why.to_string())?;
        Ok(query)
    }
}

pub async fn report(
    State(admin): State<Admin>,
    Extension(identity): Extension<Identity>,
    asked: Parameters<Asked>,
) -> Result<Response, Failure> {
    let Query(asked) = asked.map_err(invalid)?;
    let query = asked.query(&identity).map_err(invalid)?;
    let services = &admin.gateway.services;
    let ledger = services.ledger.clone();
    let reporting = move || -> anyhow::Result<Response> {
        let rows = ledger.report(&query)?;
        let download = [
            (CONTENT_TYPE, "text/csv; charset=utf-8"),
            (CONTENT_DISPOSITION, "attachment; filename=\"usage.csv\""),
        ];
        Ok(match asked.format {
            Format::Json => Json(rows).into_response(),
            Format::Csv => (download, query.csv(&rows)? + "\n").into_response(),
        })
    };
    let is_shared = services.ledger.is_shared();
    let mut response = match tokio::task::spawn_blocking(reporting).await.map_err(broken)? {
        Ok(response) => response,
        Err(error) if is_shared => {
            let why = format!("{error:#}");
            let why = services.telemetry.secrets.scrubber().scrub(&why).into_owned();
            return Err(failure(StatusCode::SERVICE_UNAVAILABLE, &why));
        }
        Err(error) => return Err(broken(error)),
    };
    if services.cluster.is_some() && !is_shared {
        response.headers_mut().insert(INCOMPLETE, HeaderValue::from_static(NO_DATABASE));
    }
    Ok(response)
}
