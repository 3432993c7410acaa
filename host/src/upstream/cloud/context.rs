//! What the sources of credentials can reach: variables, files, programs and the network.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::uri::Scheme;
use http::{Request, Response, Uri};
use parking_lot::Mutex;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv,
};
use serde_json::Value;

use super::crypto::Crypto;
use crate::config::{SHORTEST_LIKELY_SECRET, Scrubber};
use crate::upstream::connect::BoxError;
use crate::upstream::fetch::fetch;

/// A metadata service is on the same machine, and elsewhere its address often never answers.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Makes the calls of one renewal.
#[derive(Clone)]
pub struct Network {
    proxy: Option<String>,
    /// What went wrong with the latest call. The libraries leave it out of their errors.
    trouble: Arc<Mutex<Option<String>>>,
}

#[derive(Debug)]
struct Machine;

impl Network {
    pub fn new(proxy: Option<String>) -> Self {
        Self { proxy, trouble: Arc::default() }
    }

    pub fn context(&self, aws_region: Option<&str>) -> Context {
        // Container tools often pass on an unset variable as an empty one.
        let envs = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(_, value)| !value.is_empty());
        // A role is assumed in the model's region, unless the environment names another.
        let region = aws_region.map(|region| ("AWS_DEFAULT_REGION".to_owned(), region.to_owned()));
        let envs = region.into_iter().chain(envs);
        Context::new()
            .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: envs.collect() })
            .with_file_read(Machine)
            .with_command_execute(Machine)
            .with_http_send(self.clone())
            .with_crypto(Crypto)
    }

    pub fn explain(&self, error: &Error) -> String {
        let (error, trouble) = (error.to_string(), self.trouble.lock().take());
        match trouble.filter(|trouble| *trouble != error) {
            Some(trouble) => format!("{error:.500} ({trouble:.500})"),
            None => format!("{error:.500}"),
        }
    }

    async fn send(
        &self,
        request: Request<Bytes>,
    ) -> std::result::Result<Response<Bytes>, BoxError> {
        // Only metadata services speak plain HTTP, and no proxy can reach those. The empty URL
        // stands for no proxy.
        let (proxy, connect_timeout) = match request.uri().scheme() == Some(&Scheme::HTTPS) {
            true => (self.proxy.as_deref(), CALL_TIMEOUT),
            false => (Some(""), LOCAL_CONNECT_TIMEOUT),
        };
        fetch(request, proxy, connect_timeout).await
    }
}

impl HttpSend for Network {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let request = at_configured_sts(request)?;
        let host = request.uri().host().unwrap_or("the issuer").to_owned();
        let secrets = secrets_of(&request);
        let sent = tokio::time::timeout(CALL_TIMEOUT, self.send(request)).await;
        match sent.unwrap_or_else(|_| Err("it did not answer in time".into())) {
            Ok(reply) if reply.status().is_success() => {
                *self.trouble.lock() = None;
                Ok(reply)
            }
            Ok(reply) => {
                let body = secrets.scrub(&String::from_utf8_lossy(reply.body())).into_owned();
                let (status, reason) = (reply.status().as_u16(), reason_in(&body));
                *self.trouble.lock() = Some(format!("{host} answered {status}: {reason}"));
                Ok(reply.map(|_| body.into()))
            }
            Err(error) => {
                let cause = anyhow::Chain::new(&*error).last().map(ToString::to_string);
                let trouble = format!("{host} could not be reached: {}", cause.unwrap_or_default());
                *self.trouble.lock() = Some(trouble.clone());
                Err(Error::unexpected(trouble).set_retryable(true))
            }
        }
    }
}

/// The library heeds the endpoint variables for a web identity, but not for a profile's role.
fn at_configured_sts(mut request: Request<Bytes>) -> Result<Request<Bytes>> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let host = request.uri().host().unwrap_or_default();
    if host.starts_with("sts.")
        && host.ends_with(".amazonaws.com")
        && variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
            .is_none_or(|it| !it.eq_ignore_ascii_case("true"))
        && let Some(endpoint) =
            variable("AWS_ENDPOINT_URL_STS").or_else(|| variable("AWS_ENDPOINT_URL"))
    {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() =
            format!("{}/{query}", endpoint.trim_end_matches('/')).parse::<Uri>()?;
    }
    Ok(request)
}

/// An issuer's error may quote the request.
fn secrets_of(request: &Request<Bytes>) -> Scrubber {
    let is_secret = |name: &str| {
        let name = name.to_ascii_lowercase();
        let endings = ["secret", "token", "assertion", "authorization", "identity-header"];
        endings.iter().any(|ending| name.ends_with(ending))
    };
    let headers = request.headers().iter().filter(|(name, _)| is_secret(name.as_str()));
    let headers = headers.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
    let form = form_urlencoded::parse(request.body()).filter(|(name, _)| is_secret(name));
    let form = form.flat_map(|(_, value)| {
        [form_urlencoded::byte_serialize(value.as_bytes()).collect(), value.into_owned()]
    });
    let secrets = headers.map(str::to_owned).chain(form);
    Scrubber::new(&secrets.filter(|it| it.len() >= SHORTEST_LIKELY_SECRET).collect::<Vec<_>>())
}

fn reason_in(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error_description", "/error/message", "/message", "/error"];
    let reason = places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body);
    reason.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl fmt::Debug for Network {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Network")
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        let bytes = tokio::fs::read(path).await?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        arguments: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output().await;
        let output = output.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                Error::command_unavailable(format!("`{program}` is missing"))
            }
            _ => error.into(),
        })?;
        let status = output.status.code().unwrap_or(-1);
        Ok(CommandOutput { status, stdout: output.stdout, stderr: output.stderr })
    }
}
