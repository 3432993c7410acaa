//! Keys and callers: who may use what, and whose stored data is whose.

mod caller;
mod fingerprint;
mod grants;
mod identities;
mod key;
mod keys;
mod terms;

pub use caller::{Caller, LOCAL, not_allowed};
pub use fingerprint::Fingerprint;
pub use identities::Identities;
pub use key::Key;
pub use keys::{Keys, hash_token, presented_tokens};
pub use terms::Terms;
