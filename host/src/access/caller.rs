//! Who is calling, and what that caller may use.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use http::StatusCode;

use super::key::Key;
use super::tokens::TokenHash;
use crate::core::error::Error;
use crate::core::request::KeyView;
use crate::store::{Digest, Holder};
use crate::upstream::{CallerId, Model};

/// The address under which limits count the operator's own requests.
pub const LOCAL: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone)]
pub struct Caller {
    pub address: IpAddr,
    pub key: Option<Arc<Key>>,
    /// The hash of the caller's token, on a gateway without keys.
    pub token: Option<TokenHash>,
    /// A digest of the forwarding headers, if the gateway has no keys and `address` is a proxy's.
    /// Several people may then be sending requests that look like this caller's.
    pub forwarded: Option<Digest>,
}

impl Caller {
    /// The operator, who acts as `key` or with no key.
    pub fn local(key: Option<Arc<Key>>) -> Self {
        Self { address: LOCAL, key, token: None, forwarded: None }
    }

    /// The name under which breakers and queues know this caller.
    pub fn id(&self) -> CallerId {
        self.account_name().map_or(CallerId::Address(self.address), CallerId::Key)
    }

    pub fn account_name(&self) -> Option<Arc<str>> {
        self.key.as_ref().map(|key| key.account.name.clone())
    }

    pub fn key_view(&self) -> Option<Arc<dyn KeyView>> {
        self.key.clone().map(|key| key as _)
    }

    /// Whether the key lists the workflow. Each of its steps needs permission too.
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
}

pub fn not_allowed(target: &str) -> Error {
    let message = format!("This key may not use the model `{target}`.");
    Error::refused(StatusCode::FORBIDDEN, "model_not_allowed", message)
}
