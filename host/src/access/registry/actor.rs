//! Who makes a change, and how they are told that they may not.

use std::sync::Arc;

use http::StatusCode;

/// Who makes a change.
pub enum Actor {
    Admin(Arc<str>),
    /// May act only on their own keys.
    Person {
        id: Arc<str>,
        name: Arc<str>,
        teams: Vec<Arc<str>>,
    },
}

/// A change that is not allowed, as opposed to one that the database failed to make.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Refused(pub StatusCode, pub String);

pub(super) fn invalid(why: impl Into<String>) -> Refused {
    Refused(StatusCode::BAD_REQUEST, why.into())
}

pub(super) fn conflict(why: String) -> Refused {
    Refused(StatusCode::CONFLICT, why)
}

pub(super) fn forbidden(why: impl Into<String>) -> Refused {
    Refused(StatusCode::FORBIDDEN, why.into())
}

impl Actor {
    pub fn name(&self) -> &Arc<str> {
        let (Self::Admin(name) | Self::Person { name, .. }) = self;
        name
    }

    pub fn person(&self) -> Option<&Arc<str>> {
        match self {
            Self::Admin(_) => None,
            Self::Person { id, .. } => Some(id),
        }
    }
}
