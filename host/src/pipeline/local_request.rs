//! A request that comes from the operator, and not from a client's connection.

use anyhow::{Context, Result};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, Uri, header};

use crate::access::Caller;
use crate::config::did_you_mean;
use crate::dispatch::Snapshot;

pub struct LocalRequest {
    pub(super) head: Parts,
    pub(super) body: Bytes,
}

impl LocalRequest {
    /// Unless the arguments say otherwise, the request is a POST of JSON to the chat API.
    pub fn new<'a>(
        method: Option<&str>,
        path: Option<&str>,
        headers: impl Iterator<Item = (&'a str, &'a str)>,
        body: Bytes,
    ) -> Result<Self> {
        let (mut head, ()) = http::Request::new(()).into_parts();
        let method = method.map_or(Ok(Method::POST), |name| name.to_ascii_uppercase().parse());
        head.method = method.context("the method is not valid")?;
        let uri = path.unwrap_or("/v1/chat/completions").parse::<Uri>().ok();
        head.uri = uri
            .filter(|uri| uri.path().starts_with('/'))
            .context("the path is not one such as `/v1/messages`")?;
        for (name, value) in headers {
            let name = HeaderName::try_from(name.trim()).context("a header's name is not valid")?;
            let value = HeaderValue::from_bytes(value.trim().as_bytes())
                .with_context(|| format!("the value of `{name}` is not valid"))?;
            head.headers.append(name, value);
        }
        let json = HeaderValue::from_static("application/json");
        head.headers.entry(header::CONTENT_TYPE).or_insert(json);
        Ok(Self { head, body })
    }

    /// Gives it the rights, limits and account of the key with this name.
    pub fn sent_by(mut self, snapshot: &Snapshot, key: Option<&str>) -> Result<Self> {
        let Some(name) = key else { return Ok(self) };
        let key = snapshot.keys.named(name).with_context(|| {
            let keys = snapshot.keys.matching(|key| !key.has_expired());
            let names = keys.iter().map(|key| &*key.name);
            // What was given is not quoted, in case it is the key itself.
            let advice =
                did_you_mean(name, names).unwrap_or("give a `name` from `[[keys]]`".into());
            format!("no key has that name; {advice}")
        })?;
        self.head.extensions.insert(Caller::local(Some(key)));
        Ok(self)
    }
}
