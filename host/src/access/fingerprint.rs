//! Keys for what is stored. They are the same on every gateway, and reveal nothing of their parts.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::json;
use sha2::{Digest as _, Sha256};

use super::caller::Caller;
use crate::core::request::Request;
use crate::plugin::CallerField;
use crate::store::Digest;

#[derive(Clone)]
pub struct Fingerprint(Sha256);

impl Fingerprint {
    /// `purpose` keeps keys of different kinds apart.
    pub fn new(purpose: &str) -> Self {
        Self(Sha256::new()).and(purpose)
    }

    /// Starts a key that no other caller can produce.
    ///
    /// Without keys, a token alone does not tell callers apart, because many people send the same
    /// placeholder. So it counts together with where the request came from.
    pub fn of(caller: &Caller, purpose: &str) -> Self {
        let (start, address) = (Self::new(purpose), caller.address);
        let is_local = address == Ipv4Addr::LOCALHOST || address == Ipv6Addr::LOCALHOST;
        let key = match (&caller.key, caller.token) {
            (Some(key), _) => start.and("key").and(&*key.identity),
            (None, Some(hash)) if is_local => start.and("token").and(hash),
            (None, Some(hash)) => start.and("remote").and(hash).and(address.to_string()),
            (None, None) => start.and("address").and(address.to_string()),
        };
        match caller.forwarded {
            Some(digest) => Self::new("proxied").and(key.finish()).and(digest),
            None => key,
        }
    }

    pub fn and(mut self, field: impl AsRef<[u8]>) -> Self {
        // The length keeps one field from running into the next.
        self.0.update((field.as_ref().len() as u64).to_le_bytes());
        self.0.update(field);
        self
    }

    /// Adds the request's values for the things that plugins have read of their callers.
    pub fn and_answers(self, caller_fields: &BTreeSet<CallerField>, request: &Request) -> Self {
        let answers = caller_fields.iter().map(|field| match field {
            CallerField::Key => match request.team() {
                Some(team) => json!({ "key": request.key_name(), "team": team }),
                None => json!([request.key_name()]),
            },
            CallerField::Header(name) => json!([name, request.header(name)]),
        });
        answers.fold(self, |key, answer| key.and(answer.to_string()))
    }

    pub fn finish(self) -> Digest {
        self.0.finalize().into()
    }
}
