//! Whom a request to the admin listener comes from.

use std::sync::Arc;

/// The guard puts one in the extensions of each request to `/api`.
#[derive(Clone)]
pub enum Identity {
    /// Sees and changes everything.
    Admin { name: Arc<str> },
    /// Sees and changes only what has `id` as its owner.
    Person {
        /// It never changes, and is never given to anyone else.
        id: Arc<str>,
        name: Arc<str>,
        /// The gateway's teams that the issuer lists the person in. There may be none.
        teams: Vec<Arc<str>>,
    },
}

impl Identity {
    /// Whoever holds the admin token, or calls from this machine while none is needed.
    pub fn operator() -> Self {
        Self::Admin { name: "admin".into() }
    }

    /// The name for pages and for the audit trail.
    pub fn name(&self) -> &Arc<str> {
        let (Self::Admin { name } | Self::Person { name, .. }) = self;
        name
    }

    /// The owner to which a route must narrow what it shows and changes. An admin has none.
    pub fn owner(&self) -> Option<&Arc<str>> {
        match self {
            Self::Admin { .. } => None,
            Self::Person { id, .. } => Some(id),
        }
    }
}
