//! Tokens from Microsoft Entra, found as Azure's SDKs find them.

use std::time::SystemTime;

use bytes::Bytes;
use http::Request;
use reqsign_core::{Context, Error, Result};

use super::grant::Grant;
use super::oauth;

const AUTHORITY: &str = "login.microsoftonline.com";
const METADATA_SERVICE: &str = "http://169.254.169.254";

pub async fn fetch(context: &Context, scope: &str) -> Result<Grant> {
    // This variable names one source, or the group that the source is in.
    let chosen = context.env_var("AZURE_TOKEN_CREDENTIALS");
    let may_use = |names: [&str; 2]| {
        let is_chosen =
            |chosen: &str| names.iter().any(|it| it.eq_ignore_ascii_case(chosen.trim()));
        chosen.as_deref().is_none_or(is_chosen)
    };
    if may_use(["prod", "EnvironmentCredential"])
        && let Some(secret) = context.env_var("AZURE_CLIENT_SECRET")
    {
        return as_application(context, scope, &[("client_secret", &secret)]).await;
    }
    if may_use(["prod", "WorkloadIdentityCredential"])
        && let Some(path) = context.env_var("AZURE_FEDERATED_TOKEN_FILE")
    {
        let token = context.file_read_as_string(&path).await.map_err(|error| {
            Error::config_invalid(format!("AZURE_FEDERATED_TOKEN_FILE cannot be read: {error}"))
        })?;
        let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
        let proof = [("client_assertion_type", kind), ("client_assertion", token.trim())];
        return as_application(context, scope, &proof).await;
    }
    if may_use(["prod", "ManagedIdentityCredential"]) {
        let asked = oauth::ask(context, managed_identity(context, scope)?).await;
        // A person's login must not stand in for an identity that is set up and fails.
        if asked.is_ok() || hosted_service(context).is_some() {
            return asked;
        }
    }
    let arguments = ["account", "get-access-token", "--output", "json", "--scope", scope];
    if may_use(["dev", "AzureCliCredential"])
        && let Ok(output) = context.command_execute("az", &arguments).await
        && output.success()
    {
        return oauth::read(&output.stdout, SystemTime::now());
    }
    Err(Error::config_invalid(
        "there is no client secret, workload identity, managed identity or `az login`; \
         set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or `api_key`",
    ))
}

async fn as_application(context: &Context, scope: &str, proof: &[(&str, &str)]) -> Result<Grant> {
    let required = |name: &str| {
        context.env_var(name).ok_or_else(|| Error::config_invalid(format!("{name} is not set")))
    };
    let (tenant, client) = (required("AZURE_TENANT_ID")?, required("AZURE_CLIENT_ID")?);
    let authority = context.env_var("AZURE_AUTHORITY_HOST");
    let authority = authority.as_deref().unwrap_or(AUTHORITY).trim_end_matches('/');
    let scheme = if authority.contains("://") { "" } else { "https://" };
    let form = [("grant_type", "client_credentials"), ("client_id", &*client), ("scope", scope)];
    let url = format!("{scheme}{authority}/{tenant}/oauth2/v2.0/token");
    oauth::exchange(context, &url, &[&form[..], proof].concat()).await
}

/// App Service and Container Apps have a service of their own: its URL and its secret.
fn hosted_service(context: &Context) -> Option<(String, String)> {
    context.env_var("IDENTITY_ENDPOINT").zip(context.env_var("IDENTITY_HEADER"))
}

fn managed_identity(context: &Context, scope: &str) -> Result<Request<Bytes>> {
    let (url, version, header) = match hosted_service(context) {
        Some((url, secret)) => (url, "2019-08-01", ("x-identity-header", secret)),
        None => {
            let host = context.env_var("AZURE_POD_IDENTITY_AUTHORITY_HOST");
            let host = host.as_deref().unwrap_or(METADATA_SERVICE).trim_end_matches('/');
            let url = format!("{host}/metadata/identity/oauth2/token");
            (url, "2018-02-01", ("metadata", "true".to_owned()))
        }
    };
    let client = context.env_var("AZURE_CLIENT_ID");
    let mut query =
        vec![("api-version", version), ("resource", scope.trim_end_matches("/.default"))];
    query.extend(client.as_deref().map(|client| ("client_id", client)));
    let request = Request::get(format!("{url}?{}", oauth::encode(&query)));
    Ok(request.header(header.0, header.1).body(Bytes::new())?)
}
