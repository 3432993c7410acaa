//! Keys and callers: who may use what, and whose stored data is whose.

mod caller;
mod fingerprint;
mod grants;
mod identities;
mod key;
mod keys;
mod registry;
mod run_time;
mod spending;
mod stored;
mod terms;
mod tokens;

pub use caller::{Caller, LOCAL, not_allowed};
pub use fingerprint::Fingerprint;
pub use identities::Identities;
pub use key::Key;
pub use keys::Keys;
pub use registry::{
    ALERT_MEMORY, Actor, AlertTurn, AuditQuery, Copied, Editor, Outcome, POLL_INTERVAL, Refused,
    Registry, SCHEMA, clashes, copy_entries, list,
};
pub use stored::Kind;
pub use terms::Terms;
pub use tokens::{hash_token, new_secret, presented_tokens};
