//! Reading who someone is from the issuer's claims.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;

use crate::access::{Fingerprint, Key};
use crate::dispatch::Snapshot;

const MAX_NAME_CHARS: usize = 100;
/// What a remembered JWT takes besides its groups.
const JWT_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Person {
    /// A digest of the issuer and the subject. Unlike an address, it is never given to another.
    pub id: Arc<str>,
    pub name: Arc<str>,
    /// What `teams_claim` lists, sorted. Not every group is a team of the gateway's.
    pub groups: Vec<String>,
}

/// A JWT that has been verified. Times are in Unix milliseconds.
pub struct Jwt {
    pub person: Person,
    pub issued_at: i64,
    pub expires_at: i64,
    /// The key that it last stood for, and the config that this was made under.
    pub key: Mutex<Option<(Weak<Snapshot>, Arc<Key>)>>,
}

impl Jwt {
    pub fn size(&self) -> u32 {
        let groups = self.person.groups.iter().map(|group| size_of::<String>() + group.len());
        (JWT_BYTES + groups.sum::<usize>()) as u32
    }
}

impl Person {
    /// `claims` must have a subject.
    pub fn of(issuer: &str, claims: &Value, teams_claim: &str) -> Self {
        let subject = claims["sub"].as_str().unwrap_or_default();
        let id = Fingerprint::new("person").and(issuer.trim_end_matches('/')).and(subject).finish();
        let name = name(claims).unwrap_or(subject).chars().filter(|it| !it.is_control());
        Self {
            id: hex::encode(&id[..16]).into(),
            name: name.take(MAX_NAME_CHARS).collect::<String>().into(),
            groups: groups(claims, teams_claim).unwrap_or_default(),
        }
    }
}

pub fn name(claims: &Value) -> Option<&str> {
    let text = |name: &str| claims[name].as_str().map(str::trim).filter(|text| !text.is_empty());
    let email = text("email").filter(|_| claims["email_verified"] != false);
    email.or_else(|| text("preferred_username")).or_else(|| text("name"))
}

/// None if there is no such claim. A claim's own name may hold dots, as a URL does.
pub fn groups(claims: &Value, name: &str) -> Option<Vec<String>> {
    let nested = || name.split('.').try_fold(claims, |inner, step| inner.get(step));
    let mut groups: Vec<String> = match claims.get(name).or_else(nested)? {
        Value::Array(all) => all.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        Value::Object(all) => all.keys().cloned().collect(),
        Value::String(one) => vec![one.clone()],
        _ => return None,
    };
    groups.sort_unstable();
    groups.dedup();
    Some(groups)
}

/// A claim that is a time, in Unix milliseconds.
pub fn time(claims: &Value, name: &str) -> Option<i64> {
    claims[name].as_f64().map(|seconds| (seconds * 1e3) as i64)
}
