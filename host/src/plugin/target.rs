//! A model as its adapter sees it, and the rule for whose reasoning signatures it may be sent.
//!
//! A provider accepts only the signatures that it issued. In a translated reply the issuer is
//! written in front of the signature. A relayed reply must stay as it is, so its signatures are
//! remembered instead.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem;
use moka::sync::Cache;
use sha2::{Digest, Sha256};

use crate::api::Api;
use crate::request::Request;
use crate::wire::{string_literals, unescape};

const SEAL: &str = "agentrouter1:";
/// A few megabytes. A forgotten signature is offered to whichever model speaks its API.
const REMEMBERED_SIGNATURES: u64 = 50_000;

pub struct Target {
    /// No two have the same.
    pub id: u64,
    pub model: String,
    pub path: String,
    /// A JSON object.
    pub options: String,
    pub apis: Vec<String>,
    pub max_output_tokens: Option<u32>,
    pub context_window: Option<u32>,
    pub issuer: Issuer,
    pub signatures: Arc<Signatures>,
}

/// One model on one account at one endpoint; the same on every gateway that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Issuer(u32);

/// Who issued the signatures in recent relayed replies.
pub struct Signatures {
    issuers: Cache<u64, Issuer>,
    hasher: RandomState,
}

impl Target {
    pub fn new_id() -> u64 {
        static LAST: AtomicU64 = AtomicU64::new(0);
        LAST.fetch_add(1, Ordering::Relaxed)
    }

    pub fn speaks(&self, api: &str) -> bool {
        self.apis.iter().any(|spoken| spoken == api)
    }

    /// A signature from a translated reply, as the client is to hold it.
    pub fn seal(&self, signature: &str) -> String {
        format!("{SEAL}{:08x}:{signature}", self.issuer.0)
    }

    /// Notes a signature in a relayed reply.
    pub fn remember(&self, signature: &str) {
        self.signatures.issuers.insert(self.signatures.hasher.hash_one(signature), self.issuer);
    }

    pub(super) fn own_signature<'a>(&self, client_api: Api, held: &'a str) -> Option<&'a str> {
        let (issuer, signature) = self.signatures.open(held);
        let own = issuer
            .map_or_else(|| self.speaks(client_api.relayed_as()), |issuer| issuer == self.issuer);
        (own && !signature.is_empty()).then_some(signature)
    }
}

impl Issuer {
    pub fn new(identity: [&str; 3]) -> Self {
        let digest = Sha256::digest(identity.join("\n"));
        Self(u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
    }
}

impl Default for Signatures {
    fn default() -> Self {
        Self { issuers: Cache::new(REMEMBERED_SIGNATURES), hasher: RandomState::new() }
    }
}

impl Signatures {
    /// The issuer of the request's last known signature, which is the best model to continue it.
    pub fn last_issuer(&self, request: &Request) -> Option<Issuer> {
        let json = request.json.as_ref()?.root().raw();
        // Inside a string its quotes would be escaped, so this finds keys. Some are a tool's own.
        let under = |key: &str| {
            let keys: Vec<usize> = memmem::find_iter(json.as_bytes(), key).collect();
            keys.into_iter().rev().find_map(|at| {
                let after_key = &json[at + key.len()..];
                self.open(&unescape(&after_key[string_literals(after_key).next()?])?).0
            })
        };
        match request.api {
            Api::Responses => under("\"encrypted_content\""),
            Api::Messages => under("\"signature\"").or_else(|| {
                memmem::find(json.as_bytes(), b"\"redacted_thinking\"")?;
                under("\"data\"")
            }),
            _ => under("\"signature\""),
        }
    }

    fn open<'a>(&self, held: &'a str) -> (Option<Issuer>, &'a str) {
        match held.strip_prefix(SEAL).and_then(|sealed| sealed.split_once(':')) {
            Some((issuer, signature)) => {
                (u32::from_str_radix(issuer, 16).ok().map(Issuer), signature)
            }
            None => (self.issuers.get(&self.hasher.hash_one(held)), held),
        }
    }
}
