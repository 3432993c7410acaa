//! Finds the credentials in a loaded config.

use percent_encoding::percent_decode_str;

use super::secret::{SHORTEST_LIKELY_SECRET, is_placeholder, sounds_secret};
use super::{Config, Model, Secret};

impl Config {
    /// Every value to keep out of logs and error messages.
    pub fn secrets(&self) -> Vec<String> {
        let redises = || self.cache.redis.iter().chain(&self.cluster.redis);
        let plain = (self.model_list.iter().map(Model::real_key))
            .chain(self.keys.iter().map(|key| key.key.as_ref()))
            .chain(redises().map(|redis| redis.password.as_ref()))
            .chain([self.admin.token.as_ref()]);
        let mut secrets: Vec<String> =
            plain.flatten().map(|secret| secret.expose().to_owned()).collect();

        let proxies = self.model_list.iter().map(|model| model.proxy.as_ref());
        let urls = proxies.chain(redises().map(|redis| redis.url.as_ref())).flatten();
        let mut in_urls: Vec<&str> = urls.filter_map(|url| password(url.expose())).collect();

        let is_long = |value: &&str| value.len() >= SHORTEST_LIKELY_SECRET;
        for model in &self.model_list {
            for value in model.headers.values().map(Secret::expose) {
                // An upstream may quote a token without its `Bearer`.
                let token = value.rsplit(' ').next().unwrap_or(value);
                secrets.extend([value, token].into_iter().filter(is_long).map(str::to_owned));
            }
            in_urls.extend(model.query().map(|(_, value)| value).filter(is_long));
        }
        for encoded in in_urls {
            secrets.extend([
                encoded.to_owned(),
                percent_decode_str(encoded).decode_utf8_lossy().into_owned(),
            ]);
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_unstable();
        secrets.dedup();
        secrets
    }
}

impl Model {
    /// The values that the upstream is sent and that are surely secret.
    pub fn credentials(&self) -> Vec<String> {
        // The last word is the token in `Bearer …`.
        let headers = (self.headers.iter())
            .filter_map(|(name, value)| Some((name.as_str(), value.expose().rsplit(' ').next()?)));
        let named = headers.chain(self.query()).filter(|(name, _)| sounds_secret(name));
        let long =
            named.map(|(_, value)| value).filter(|value| value.len() >= SHORTEST_LIKELY_SECRET);
        long.chain(self.real_key().map(|key| key.expose().trim()))
            .flat_map(|value| [value.into(), percent_decode_str(value).decode_utf8_lossy().into()])
            .collect()
    }

    /// The `api_key`, unless it is a placeholder.
    pub fn real_key(&self) -> Option<&Secret> {
        self.api_key.as_ref().filter(|key| !is_placeholder(key.expose()))
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.api_key.is_some()
            || !self.headers.is_empty()
            || self.query().any(|(name, _)| sounds_secret(name))
    }

    fn query(&self) -> impl Iterator<Item = (&str, &str)> {
        let query = self
            .endpoint
            .as_deref()
            .and_then(|url| url.split_once('?'))
            .map_or("", |(_, query)| query);
        query.split('&').map(|pair| pair.split_once('=').unwrap_or(("", pair)))
    }
}

fn password(url: &str) -> Option<&str> {
    let (user_info, _) = url.split_once("://")?.1.rsplit_once('@')?;
    Some(user_info.split_once(':')?.1)
}
