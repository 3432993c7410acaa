//! Finds the credentials in a loaded config.

use std::collections::BTreeMap;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::secret::{SHORTEST_LIKELY_SECRET, is_placeholder, reads_as_words, sounds_secret};
use super::{Config, Endpoint, Model, Secret, ServiceSettings};

impl Config {
    /// Every value to keep out of logs and error messages.
    pub fn secrets(&self) -> Vec<String> {
        let redises = || self.cache.redis.iter().chain(&self.cluster.redis);
        let plain = (self.keys.iter().map(|key| key.key.as_ref()))
            .chain(self.terms().map(|terms| terms.budget?.alert_url.as_ref()))
            .chain(redises().map(|redis| redis.password.as_ref()))
            .chain(
                self.oidc
                    .iter()
                    .flat_map(|it| [&it.client_secret, &it.encryption_key])
                    .map(Option::as_ref),
            )
            .chain([self.admin.token.as_ref()]);
        let mut secrets: Vec<String> =
            plain.flatten().map(|secret| secret.expose().to_owned()).collect();

        let proxies = self.upstreams().map(|model| model.proxy.as_ref());
        let urls = proxies.chain(redises().map(|redis| redis.url.as_ref())).flatten();
        secrets.extend(urls.filter_map(|url| password(url.expose())).flat_map(spellings));
        if let Some(url) = self.database.url.as_ref().map(|url| url.expose().trim()) {
            let in_query = query(Some(url)).filter(|(name, _)| *name == "password").map(|it| it.1);
            secrets.extend(in_query.chain(password(url)).chain([url]).flat_map(spellings));
        }
        secrets.extend(redises().flat_map(|redis| redis.address()).flat_map(|it| it.passwords()));
        secrets.extend(self.upstreams().flat_map(Model::secrets));
        let services = self.plugins.values().flat_map(|plugin| plugin.services.values());
        secrets.extend(services.flat_map(|service| service.settings().secrets()));
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_unstable();
        secrets.dedup();
        secrets
    }
}

impl Model {
    /// The values that the upstream is sent and that may be secret.
    pub fn secrets(&self) -> Vec<String> {
        maybe_secret(self.real_key(), &self.headers, self.endpoint.as_deref())
    }

    /// The values that the upstream is sent and that are surely secret. None of them can turn up
    /// in a model's answer by chance.
    pub fn credentials(&self) -> Vec<String> {
        // The last word is the token in `Bearer …`.
        let headers = (self.headers.iter())
            .filter_map(|(name, value)| Some((name.as_str(), value.expose().rsplit(' ').next()?)));
        let named = headers.chain(self.query()).filter(|(name, _)| sounds_secret(name));
        let values = named.map(|(_, value)| value);
        let values = values.chain(self.real_key().map(|key| key.expose().trim()));
        let sure = |value: &&str| value.len() >= SHORTEST_LIKELY_SECRET && !reads_as_words(value);
        values.filter(sure).flat_map(spellings).collect()
    }

    /// The `api_key`, unless it is a placeholder.
    pub fn real_key(&self) -> Option<&Secret> {
        self.api_key.as_ref().filter(|key| !is_placeholder(key.expose()))
    }

    /// Whether a provider bills for the model's tokens. Without a preset, that is judged by a
    /// credential that is sent to a public address.
    pub fn is_hosted(&self) -> bool {
        let endpoint = || Endpoint::parse(self.endpoint.as_deref()?).ok();
        let is_public = || endpoint().is_some_and(|it| is_public(it.authority.host()));
        let has_provider = self.preset.is_some() || (self.has_credentials() && is_public());
        has_provider
            && self.origins.price != crate::Origin::Preset
            && !self.billing.counts_no_tokens
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.api_key.is_some()
            || self.identity().is_some()
            || !self.headers.is_empty()
            || self.query().any(|(name, _)| sounds_secret(name))
    }

    pub(crate) fn query(&self) -> impl Iterator<Item = (&str, &str)> {
        query(self.endpoint.as_deref())
    }
}

fn is_public(host: &str) -> bool {
    const PRIVATE_ENDINGS: [&str; 8] =
        [".localhost", ".local", ".internal", ".lan", ".svc", ".home.arpa", ".corp", ".ts.net"];
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => {
            // Mesh networks such as Tailscale use 100.64.0.0/10.
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            !(address.is_private()
                || address.is_loopback()
                || address.is_unspecified()
                || is_shared)
        }
        Ok(IpAddr::V6(address)) => !(address.is_loopback() || address.is_unique_local()),
        Err(_) => {
            let host = host.to_ascii_lowercase();
            host.contains('.') && !PRIVATE_ENDINGS.iter().any(|ending| host.ends_with(ending))
        }
    }
}

impl ServiceSettings {
    pub fn secrets(&self) -> Vec<String> {
        maybe_secret(self.api_key.as_ref(), &self.headers, Some(&self.url))
    }
}

fn maybe_secret(
    key: Option<&Secret>,
    headers: &BTreeMap<String, Secret>,
    url: Option<&str>,
) -> Vec<String> {
    // An upstream may quote a token without its `Bearer`.
    let headers = (headers.values().map(Secret::expose))
        .flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
    let values = headers.chain(query(url).map(|(_, value)| value));
    let long = values.filter(|value| value.len() >= SHORTEST_LIKELY_SECRET);
    long.chain(key.map(Secret::expose)).flat_map(spellings).collect()
}

fn query(url: Option<&str>) -> impl Iterator<Item = (&str, &str)> {
    let query = url.and_then(|url| url.split_once('?')).map_or("", |(_, query)| query);
    query.split('&').map(|pair| pair.split_once('=').unwrap_or(("", pair)))
}

/// A value as it is written, and as it reads once percent-decoded.
fn spellings(value: &str) -> [String; 2] {
    [value.into(), percent_decode_str(value).decode_utf8_lossy().into()]
}

fn password(url: &str) -> Option<&str> {
    let (user_info, _) = url.split_once("://")?.1.rsplit_once('@')?;
    Some(user_info.split_once(':')?.1)
}
