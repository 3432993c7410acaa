//! A request to an upstream, before it is put in one version of HTTP or the other.

use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Method};
use smallvec::SmallVec;

use crate::wire::Rope;

/// In the order in which they are sent. None is about the body's framing.
pub type Headers<'a> = SmallVec<[(&'a HeaderName, &'a HeaderValue); 8]>;

pub struct Outbound<'a> {
    pub method: Method,
    pub path: PathAndQuery,
    pub headers: Headers<'a>,
    pub body: Rope,
}

/// Adds a header in place of any with its name.
pub fn set<'a>(headers: &mut Headers<'a>, (name, value): (&'a HeaderName, &'a HeaderValue)) {
    headers.retain(|(other, _)| *other != name);
    headers.push((name, value));
}

pub fn to_map(headers: &Headers) -> http::HeaderMap {
    headers.iter().map(|&(name, value)| (name.clone(), value.clone())).collect()
}
