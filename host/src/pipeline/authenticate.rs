//! Who is calling.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, StatusCode};

use super::draft::LOCAL;
use crate::error::{Error, Result};
use crate::gateway::Snapshot;
use crate::intent::Asker;
use crate::keys::{Key, TokenHash, hash_token, presented_tokens};
use crate::store::{Holder, Subject};
use crate::upstream::Model;

#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    pub key: Option<Arc<Key>>,
    /// What was presented, where no keys are configured.
    token: Option<TokenHash>,
}

impl Caller {
    /// The operator, acting as a key or as nobody.
    pub fn local(key: Option<Arc<Key>>) -> Self {
        Self { address: LOCAL, key, token: None }
    }

    pub fn key_name(&self) -> Option<Arc<str>> {
        self.key.as_ref().map(|key| key.name.clone())
    }

    /// Each of its steps needs permission too.
    pub fn may_run(&self, workflow: &str) -> bool {
        self.key.as_ref().is_none_or(|key| key.may_run(workflow))
    }

    pub fn may_use(&self, model: &Model) -> bool {
        self.key.as_ref().is_none_or(|key| key.may_use(model))
    }

    pub fn holder(&self) -> Option<Holder> {
        let key = self.key.as_ref().map(|key| Holder::Key(key.account.clone()));
        key.or(self.token.map(Holder::Token))
    }

    /// The caller's key or token, if there is either.
    pub fn identity(&self) -> Option<Subject> {
        self.key_name().map(Subject::Key).or(self.token.map(Subject::Token))
    }

    pub fn identity_or_address(&self) -> Asker {
        self.identity().map_or(Asker::At(self.address), Asker::Known)
    }
}

pub fn not_allowed(target: &str) -> Error {
    let message = format!("This key may not use the model `{target}`.");
    Error::refused(StatusCode::FORBIDDEN, "model_not_allowed", message)
}

pub fn authenticate(snapshot: &Snapshot, peer: IpAddr, head: &Parts) -> Result<Caller> {
    // Only a draft has one: nothing that a client sends becomes an extension.
    if let Some(caller) = head.extensions.get::<Caller>() {
        return Ok(caller.clone());
    }
    let headers = &head.headers;
    let address = client_address(snapshot, peer, headers);
    let mut tokens = presented_tokens(headers).map(hash_token).peekable();
    if !snapshot.keys.are_required() {
        return Ok(Caller { address, key: None, token: tokens.next() });
    }
    let message = match tokens.peek() {
        Some(_) => "The API key is not valid for this gateway.",
        None => "An API key is required. Send it as `Authorization: Bearer KEY` or as `x-api-key`.",
    };
    // Claude Code can send two tokens, of which only one is meant for us.
    let key = tokens.find_map(|hash| snapshot.keys.find(&hash));
    let key =
        key.ok_or_else(|| Error::refused(StatusCode::UNAUTHORIZED, "invalid_api_key", message))?;
    Ok(Caller { address, key: Some(key.clone()), token: None })
}

/// The nearest hop that is not a trusted proxy. Anything further out could be made up.
fn client_address(snapshot: &Snapshot, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let trusted =
        |address: &IpAddr| snapshot.trusted_proxies.iter().any(|network| network.contains(address));
    let mut address = peer.to_canonical();
    if !trusted(&address) {
        return address;
    }
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    // Split as bytes, or a client could hide the proxy's entry by putting non-ASCII before it.
    let hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    for hop in hops.map(<[u8]>::trim_ascii).filter(|hop| !hop.is_empty()) {
        let Some(hop) = parse_hop(hop) else { break };
        address = hop.to_canonical();
        if !trusted(&address) {
            break;
        }
    }
    address
}

/// Some proxies add the port, or put IPv6 in brackets.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?;
    let with_port = || hop.parse().ok().map(|socket: SocketAddr| socket.ip());
    hop.trim_matches(['[', ']']).parse().ok().or_else(with_port)
}
