//! State that outlives a request: rate limits and cached replies.

mod buckets;
mod cache;
mod redis;

pub use self::redis::Redis;
pub use buckets::{Buckets, Subject};
pub use cache::{Cache, CachedReply, Listener, Origin, Part, Publisher};

/// A SHA-256, under which something is stored.
pub type Digest = [u8; 32];
