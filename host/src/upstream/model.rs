//! One `model_list` entry, ready to be called.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, Uri, header};
use regex::Regex;

use super::connect::is_local_shortage;
use super::outbound::{self, Headers, Outbound};
use super::{Client, Clients, Live, ReplyBody};
use crate::config::{
    self, Config, Endpoint, HIDDEN, Problem, SHORTEST_LIKELY_SECRET, Scrubber, Secret,
    did_you_mean, key_path,
};
use crate::deadline::Patience;
use crate::error::{Error, Kind, Result};
use crate::plugin::{Adapter, Issuer, Signatures, Target};
use crate::telemetry::{ModelNames, Name};
use crate::wire::Rope;
use crate::wit::adapting::{Call, Credential, Description};

static USER_AGENT: (HeaderName, HeaderValue) = (
    header::USER_AGENT,
    HeaderValue::from_static(concat!("agentrouter/", env!("CARGO_PKG_VERSION"))),
);

pub struct Model {
    pub config: config::Model,
    pub names: ModelNames,
    pub adapter: Adapter,
    pub target: Arc<Target>,
    pub description: Description,
    pub live: Arc<Live>,
    /// The longest silence.
    pub timeout: Duration,
    /// What to take out of replies before the adapter reads them. None for a built-in, so that
    /// a placeholder key such as `not-needed` is not cut out of the model's own words.
    pub(super) concealed: Option<Scrubber>,
    /// None for an adapter that answers by itself.
    upstream: Option<Upstream>,
}

struct Upstream {
    endpoint: Endpoint,
    client: Arc<Client>,
    headers: HeaderMap,
    key: Option<HeaderValue>,
    bearer: Option<HeaderValue>,
    secrets: Scrubber,
}

impl Model {
    /// The entry at `index` in the config, once its adapter has accepted it.
    pub async fn new(
        whole: &Config,
        index: usize,
        adapter: Adapter,
        live: Arc<Live>,
        clients: &Clients,
        signatures: &Arc<Signatures>,
    ) -> std::result::Result<Self, Problem> {
        let config = &whole.model_list[index];
        let problem = |key: &str, message: String| {
            Problem::error(key_path!["model_list", index, key], message)
        };
        let endpoint = config
            .endpoint
            .as_deref()
            .map(Endpoint::parse)
            .transpose()
            .map_err(|why| problem("endpoint", why))?;
        let key = config.api_key.as_ref().map(Secret::expose);
        let mut options = adapter.loaded().options.clone();
        options.extend(config.options.clone());
        let target = |apis: Vec<String>| {
            Arc::new(Target {
                id: Target::new_id(),
                model: config.upstream_id().to_owned(),
                path: endpoint.as_ref().map(|endpoint| endpoint.path.clone()).unwrap_or_default(),
                options: serde_json::Value::from(options.clone()).to_string(),
                apis,
                max_output_tokens: config.max_output_tokens,
                context_window: config.context_window,
                issuer: Issuer::new([
                    config.endpoint.as_deref().unwrap_or_default(),
                    key.unwrap_or_default(),
                    config.upstream_id(),
                ]),
                signatures: signatures.clone(),
            })
        };

        let adapter_name = &config.model_type;
        let description =
            match adapter.describe(&target(config.apis.clone().unwrap_or_default())).await {
                Ok(Ok(description)) => description,
                Ok(Err(why)) => {
                    return Err(problem(
                        "options",
                        format!("the `{adapter_name}` adapter refuses this: {why}"),
                    ));
                }
                Err(fault) => {
                    return Err(problem("model_type", fault.cause.clone().unwrap_or_default()));
                }
            };
        let known = || {
            description.default_apis.iter().chain(&description.optional_apis).map(String::as_str)
        };
        if let Some(unknown) =
            config.apis.iter().flatten().find(|api| !known().any(|known| known == *api))
        {
            let all = || format!("it can relay: [{}]", known().collect::<Vec<_>>().join(", "));
            let message = format!("the `{adapter_name}` adapter cannot relay `{unknown}`");
            return Err(
                problem("apis", message).help(did_you_mean(unknown, known()).unwrap_or_else(all))
            );
        }
        let target =
            target(config.apis.clone().unwrap_or_else(|| description.default_apis.clone()));

        let upstream = match (endpoint, &description.probe_path) {
            (Some(endpoint), Some(_)) => {
                Some(Upstream::new(config, endpoint, clients).map_err(|_| {
                    problem("api_key", "this cannot be sent in a header".to_owned())
                })?)
            }
            (None, Some(_)) => {
                return Err(problem(
                    "model_type",
                    format!("a model of type `{adapter_name}` needs an `endpoint`"),
                ));
            }
            (None, None) if config.health_check.is_none() => None,
            (endpoint, None) => {
                let key = if endpoint.is_some() { "endpoint" } else { "health_check" };
                return Err(problem(
                    key,
                    format!("the `{adapter_name}` adapter calls no upstream"),
                )
                .help(format!("remove `{key}`")));
            }
        };
        let timeout =
            Duration::from_millis(config.timeout_ms.unwrap_or(whole.server.read_timeout_ms));
        let concealed =
            adapter.loaded().file.as_ref().map(|_| Scrubber::new(&config.credentials()));
        Ok(Self {
            config: config.clone(),
            concealed,
            names: ModelNames {
                name: Name::of(&config.name),
                model_type: Name::of(&config.model_type),
                upstream_id: Name::of(config.upstream_id()),
            },
            adapter,
            target,
            description,
            live,
            timeout,
            upstream,
        })
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    fn upstream(&self) -> Result<&Upstream> {
        let none = || self.adapter.garbage("it made a call, but takes no endpoint");
        self.upstream.as_ref().ok_or_else(none)
    }

    /// The path and headers of an adapter's call, with the credential in its place.
    pub fn address(&self, call: &Call) -> Result<(PathAndQuery, Vec<(HeaderName, HeaderValue)>)> {
        let (upstream, garbage) = (self.upstream()?, |what| self.adapter.garbage(what));
        let path = upstream.path(&call.path).ok_or_else(|| garbage("its path is not a path"))?;
        let headers = upstream.call_headers(call);
        Ok((path, headers.ok_or_else(|| garbage("it set an invalid or reserved header"))?))
    }

    /// Makes an adapter's call. Its headers go over `base`, and the config's over both.
    pub async fn send(
        &self,
        method: Method,
        call: &Call,
        base: &[(HeaderName, HeaderValue)],
        body: Rope,
    ) -> Result<Response<ReplyBody>> {
        let (upstream, (path, own)) = (self.upstream()?, self.address(call)?);
        let request = Outbound { method, path, headers: upstream.all_headers(base, &own), body };
        let connect_timeout = Duration::from_millis(self.config.connect_timeout_ms);
        let sending = pin!(upstream.client.send(&request, connect_timeout));
        let sent =
            Patience::default().within(self.timeout, sending).await.ok_or_else(|| self.silent())?;
        sent.map_err(|error| match is_local_shortage(&*error) {
            true => Error::overloaded("no descriptor or memory is left for a connection"),
            false => broken("could not be reached", &*error),
        })
    }

    /// The URL and headers that [`Self::send`] would use. Credentials are marked as sensitive.
    pub fn preview(
        &self,
        call: &Call,
        base: &[(HeaderName, HeaderValue)],
    ) -> Result<(String, HeaderMap)> {
        let (upstream, (path, own)) = (self.upstream()?, self.address(call)?);
        let Endpoint { scheme, authority, .. } = &upstream.endpoint;
        Ok((
            format!("{scheme}://{authority}{path}"),
            outbound::to_map(&upstream.all_headers(base, &own)),
        ))
    }

    /// Appends the next piece of a reply's body. False at its end.
    pub async fn read(&self, body: &mut ReplyBody, out: &mut Vec<u8>) -> Result<bool> {
        let read = body.read_within(self.timeout, out).await;
        read.ok_or_else(|| self.silent())?.map_err(|error| broken("broke off its reply", &*error))
    }

    fn silent(&self) -> Error {
        Error::upstream(Kind::Timeout, &format!("was silent for {} ms", self.timeout.as_millis()))
    }

    /// Upstreams quote the key, the URL and their own back ends in errors.
    pub fn scrub(&self, text: &str) -> String {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"([0-9]{1,3}\.){3}[0-9]{1,3}(:[0-9]+)?").expect("a valid regex")
        });
        let text =
            self.upstream.as_ref().map_or(text.into(), |upstream| upstream.secrets.scrub(text));
        ADDRESS.replace_all(&self.conceal(&text), HIDDEN).into_owned()
    }
}

impl Upstream {
    fn new(config: &config::Model, endpoint: Endpoint, clients: &Clients) -> http::Result<Self> {
        let sensitive = |text: &str| {
            HeaderValue::from_str(text).map(|mut value| {
                value.set_sensitive(true);
                value
            })
        };
        let key = config.api_key.as_ref().map(|key| key.expose().trim());
        let mut headers = HeaderMap::new();
        for (name, value) in &config.headers {
            headers.insert(HeaderName::try_from(name)?, sensitive(value.expose())?);
        }
        let address = [endpoint.authority.as_str(), endpoint.authority.host()].into_iter();
        let mut secrets = config.secrets();
        secrets.extend(address.filter(|it| it.len() >= SHORTEST_LIKELY_SECRET).map(str::to_owned));
        let secrets = Scrubber::new(&secrets);
        let origin = Uri::builder()
            .scheme(endpoint.scheme.clone())
            .authority(endpoint.authority.clone())
            .path_and_query("/");
        Ok(Self {
            client: clients.get(origin.build()?, config.proxy.as_ref().map(Secret::expose)),
            headers,
            key: key.map(sensitive).transpose()?,
            bearer: key.map(|key| sensitive(&format!("Bearer {key}"))).transpose()?,
            secrets,
            endpoint,
        })
    }

    fn all_headers<'a>(
        &'a self,
        base: &'a [(HeaderName, HeaderValue)],
        own: &'a [(HeaderName, HeaderValue)],
    ) -> Headers<'a> {
        let borrowed = |(name, value): &'a (HeaderName, HeaderValue)| (name, value);
        let mut headers: Headers = base.iter().map(borrowed).collect();
        if base.iter().all(|(name, _)| name != header::USER_AGENT) {
            headers.push(borrowed(&USER_AGENT));
        }
        for header in own.iter().map(borrowed).chain(&self.headers) {
            outbound::set(&mut headers, header);
        }
        headers
    }

    /// Only ever a path, so an adapter cannot change the origin.
    fn path(&self, path: &str) -> Option<PathAndQuery> {
        if !path.starts_with('/') || path.contains('#') {
            return None;
        }
        match &self.endpoint.query {
            Some(query) => {
                [path, if path.contains('?') { "&" } else { "?" }, query].concat().try_into().ok()
            }
            None => path.try_into().ok(),
        }
    }

    fn call_headers(&self, call: &Call) -> Option<Vec<(HeaderName, HeaderValue)>> {
        let name =
            |name: &str| HeaderName::try_from(name).ok().filter(|name| !is_of_the_connection(name));
        let credential = match &call.credential {
            Credential::Bearer => (header::AUTHORIZATION, &self.bearer),
            Credential::Header(header) => (name(header)?, &self.key),
        };
        let given = call
            .headers
            .iter()
            .map(|(header, value)| Some((name(header)?, value.try_into().ok()?)));
        given.chain(credential.1.clone().map(|value| Some((credential.0, value)))).collect()
    }
}

/// Headers about one hop, which are never passed on and which no plugin may set.
pub fn is_of_the_connection(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "host"
            | "connection"
            | "keep-alive"
            | "content-length"
            | "transfer-encoding"
            | "te"
            | "trailer"
            | "upgrade"
            | "expect"
    ) || name.as_str().starts_with("proxy-")
}

fn broken(what: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let causes: Vec<String> = anyhow::Chain::new(error).map(ToString::to_string).collect();
    Error::upstream(Kind::Unavailable, what).with_cause(format!("{what}: {}", causes.join(": ")))
}
