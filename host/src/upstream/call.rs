//! Making an adapter's call, and reading the reply.

use std::sync::Arc;

use bytes::Buf;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, header};
use tokio::time::timeout;

use super::caller::CallerId;
use super::cloud::Identity;
use super::connect::is_local_shortage;
use super::endpoint::Upstream;
use super::model::Model;
use super::pooled::Connection;
use super::reply_body::ReplyBody;
use crate::config::{Endpoint, HIDDEN};
use crate::core::error::{Error, Kind, Result};
use crate::core::wit::adapting::{Call, Credential};
use crate::wire::Rope;

/// Proof that a call has been admitted and will be charged. For any request, that is its meter.
pub trait Admission {
    /// On whose behalf the call is made.
    fn caller(&self) -> Option<CallerId> {
        None
    }

    /// Takes the HTTP/1 connection of a reply, to retire it if the reply turns out to be no answer.
    fn replied_on(&self, _: Option<Connection>) {}
}

impl Model {
    fn upstream(&self) -> Result<&Upstream> {
        let none = || self.adapter.fault("it made a call, but takes no endpoint");
        self.upstream.as_ref().ok_or_else(none)
    }

    /// The path and headers of an adapter's call, with the credential in its place.
    pub fn address(&self, call: &Call) -> Result<(PathAndQuery, Vec<(HeaderName, HeaderValue)>)> {
        let (upstream, fault) = (self.upstream()?, |what: String| self.adapter.fault(what));
        let path = upstream.path(&call.path).ok_or_else(|| {
            let path = &call.path;
            fault(format!(
                "`{path:.200}` is not a path, which starts with `/` and has no `#` or space"
            ))
        })?;
        let headers = upstream.call_headers(call);
        let bad = || {
            fault(format!(
                "it set an invalid or reserved header, `{:.200}`",
                bad_header(upstream, call)
            ))
        };
        Ok((path, headers.ok_or_else(bad)?))
    }

    /// Makes an adapter's call. Its headers override `base`, and the config's override both.
    pub async fn send(
        &self,
        admission: &impl Admission,
        method: Method,
        call: &Call,
        base: &[(HeaderName, HeaderValue)],
        body: Rope,
    ) -> Result<Response<ReplyBody>> {
        let (upstream, (path, own)) = (self.upstream()?, self.address(call)?);
        let headers = upstream.all_headers(base, own);
        // A plain service may answer without reading a body, and nothing in its reply shows that.
        let owner =
            (self.is_opaque() && body.has_remaining()).then(|| admission.caller()).flatten();
        let reply = match &self.secrets.identity {
            Some(identity) => Box::pin(self.send_as(identity, method, path, headers, body)).await,
            None => self.transmit(owner, method, path, headers, body).await,
        }?;
        admission.replied_on(reply.body().connection());
        Ok(reply)
    }

    /// Makes a call with a cloud's credentials, and once more if it was refused for stale ones.
    async fn send_as(
        &self,
        identity: &Arc<Identity>,
        method: Method,
        path: PathAndQuery,
        headers: HeaderMap,
        body: Rope,
    ) -> Result<Response<ReplyBody>> {
        let Endpoint { scheme, authority, .. } = self.upstream()?.endpoint.clone();
        let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path.clone());
        let (mut head, ()) = Request::new(()).into_parts();
        (head.method, head.headers) = (method, headers);
        head.uri = uri.build().expect("it has a scheme, an authority and a path");
        let mut may_repeat = true;
        loop {
            let grant =
                timeout(self.timeout, identity.grant()).await.map_err(|_| identity.late())?;
            let grant = grant.map_err(|error| error.scrubbed(|text| self.scrub(text)))?;
            let mut head = head.clone();
            identity.authorize(&grant, &mut head, &body).await?;
            let reply =
                self.transmit(None, head.method, path.clone(), head.headers, body.clone()).await?;
            if !(std::mem::take(&mut may_repeat) && identity.should_repeat(&grant, &reply)) {
                return Ok(reply);
            }
        }
    }

    async fn transmit(
        &self,
        owner: Option<CallerId>,
        method: Method,
        path: PathAndQuery,
        headers: HeaderMap,
        body: Rope,
    ) -> Result<Response<ReplyBody>> {
        let sending = self.upstream()?.client.send_for(owner, method, path, headers, body);
        // Boxed, because the future would otherwise be part of every request's.
        let sent = timeout(self.timeout, Box::pin(sending)).await.map_err(|_| self.silent())?;
        sent.map_err(|error| match error.is_connect() {
            true if is_local_shortage(&error) => {
                Error::overloaded("no descriptor or memory is left for a connection")
            }
            true => broken("could not be reached", &error).unreachable(),
            false => broken("gave no reply", &error),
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
        let mut headers = upstream.all_headers(base, own);
        if self.secrets.identity.is_some() {
            headers.insert(header::AUTHORIZATION, HeaderValue::from_static(HIDDEN));
        }
        Ok((format!("{scheme}://{authority}{path}"), headers))
    }

    /// Waits for more of a reply's body, and appends all that has arrived. False at its end.
    pub async fn read(&self, body: &mut ReplyBody, out: &mut Vec<u8>) -> Result<bool> {
        let read = timeout(self.timeout, body.read_into(out)).await.map_err(|_| self.silent())?;
        let has_more = read.map_err(|error| broken("broke off its reply", &*error))?;
        body.read_arrived(out).await;
        Ok(has_more)
    }

    fn silent(&self) -> Error {
        Error::upstream(Kind::Timeout, &format!("was silent for {} ms", self.timeout.as_millis()))
    }
}

/// The name of the header for which a call was refused.
fn bad_header<'a>(upstream: &Upstream, call: &'a Call) -> &'a str {
    let is_refused = |header: &&(String, String)| {
        let (headers, credential) = (vec![(*header).clone()], Credential::Bearer);
        let alone = Call { path: String::new(), headers, credential, dropped: Vec::new() };
        upstream.call_headers(&alone).is_none()
    };
    match (call.headers.iter().find(is_refused), &call.credential) {
        (Some((name, _)), _) | (None, Credential::Header(name)) => name,
        (None, Credential::Bearer) => "",
    }
}

fn broken(what: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    let causes: Vec<String> = anyhow::Chain::new(error).map(ToString::to_string).collect();
    Error::upstream(Kind::Unavailable, what).with_cause(format!("{what}: {}", causes.join(": ")))
}
