//! Finding the caller's key and address in a request's head.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, HeaderName, StatusCode};

use crate::access::{Caller, hash_token, presented_tokens};
use crate::core::error::{Error, Result};
use crate::dispatch::Snapshot;
use crate::gateway::Gateway;
use crate::store::Digest;

/// Any of these headers, or any `x-forwarded-*`, shows that a request came through a proxy.
const FORWARDING_HEADERS: [&str; 7] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "x-envoy-external-address",
];

/// Only a request that no key admits is searched for a JWT.
pub async fn authenticate(
    gateway: &Gateway,
    snapshot: &Arc<Snapshot>,
    peer: IpAddr,
    head: &Parts,
) -> Result<Caller> {
    let refusal = match by_key(snapshot, peer, head) {
        Err(refusal) if snapshot.config.oidc.is_some() => refusal,
        outcome => return outcome,
    };
    let key = Box::pin(gateway.services.sign_in.key(snapshot, &head.headers)).await;
    let (key, address) = (key.ok_or(refusal)??, client_address(snapshot, peer, &head.headers));
    Ok(Caller { address, key: Some(key), token: None, forwarded: None })
}

fn by_key(snapshot: &Snapshot, peer: IpAddr, head: &Parts) -> Result<Caller> {
    // Only a `LocalRequest` carries its caller, since a client cannot set an extension.
    if let Some(caller) = head.extensions.get::<Caller>() {
        return Ok(caller.clone());
    }
    let headers = &head.headers;
    let address = client_address(snapshot, peer, headers);
    let mut tokens = presented_tokens(headers).map(hash_token).peekable();
    if !snapshot.keys.are_required() {
        let forwarded = forwarding(snapshot, peer, headers);
        return Ok(Caller { address, key: None, token: tokens.next(), forwarded });
    }
    let message = match tokens.peek() {
        Some(_) => "The API key is not valid for this gateway.",
        None => "An API key is required. Send it as `Authorization: Bearer KEY` or as `x-api-key`.",
    };
    // Claude Code can send two tokens, of which only one is meant for us.
    let key = tokens.find_map(|hash| snapshot.keys.find(&hash));
    if key.is_none() && !snapshot.keys.are_known() {
        let message = "The gateway cannot read its stored keys. Tell the gateway's operator.";
        return Err(Error::refused(StatusCode::SERVICE_UNAVAILABLE, "keys_unknown", message));
    }
    let key =
        key.ok_or_else(|| Error::refused(StatusCode::UNAUTHORIZED, "invalid_api_key", message))?;
    if let Some(end) = key.expires.filter(|end| end.has_passed()) {
        let message = format!("The API key expired at {}.", end.0);
        return Err(Error::refused(StatusCode::UNAUTHORIZED, "invalid_api_key", message));
    }
    Ok(Caller { address, key: Some(key), token: None, forwarded: None })
}

/// A digest of the forwarding headers. None if the request came straight from its client, or a
/// trusted proxy has named the client.
fn forwarding(snapshot: &Snapshot, peer: IpAddr, headers: &HeaderMap) -> Option<Digest> {
    let is_forwarding = |name: &HeaderName| {
        name.as_str().starts_with("x-forwarded-") || FORWARDING_HEADERS.contains(&name.as_str())
    };
    let is_placed = match is_trusted(snapshot, peer.to_canonical()) {
        true => headers.contains_key("x-forwarded-for"),
        false => !headers.keys().any(is_forwarding),
    };
    let values = headers.iter().filter(|(name, _)| is_forwarding(name)).map(|it| it.1.as_bytes());
    (!is_placed).then(|| hash_token(&values.collect::<Vec<_>>().join(&b'\n')))
}

/// The nearest hop that is not a trusted proxy. Anything further out could be made up.
fn client_address(snapshot: &Snapshot, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let mut address = peer.to_canonical();
    if !is_trusted(snapshot, address) {
        return address;
    }
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    // The line is split as bytes. As text it could be invalid, which would let a client hide the
    // proxy's entry.
    let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    for hop in hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty()) {
        let Some(hop) = parse_hop(hop) else { break };
        address = hop.to_canonical();
        if !is_trusted(snapshot, address) {
            break;
        }
    }
    address
}

fn is_trusted(snapshot: &Snapshot, proxy: IpAddr) -> bool {
    snapshot.trusted_proxies.iter().any(|network| network.contains(&proxy))
}

/// Some proxies add the port, or put IPv6 in brackets.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let with_port = || hop.parse().ok().map(|socket: SocketAddr| socket.ip());
    hop.trim_matches(['[', ']']).parse().ok().or_else(with_port)
}
