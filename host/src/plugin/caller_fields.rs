//! The fields of its callers that an adapter or a dialect has read, beyond a request's URL and
//! body. A reply depends on their values, so requests share a cached reply or a batch only if those
//! agree.

use std::collections::BTreeSet;

use http::HeaderName;
use parking_lot::RwLock;

/// A plugin may take the names of headers from a request, so no more than this are noted.
pub const MAX_CALLER_FIELDS: usize = 64;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallerField {
    /// The key's name, its team or its budget.
    Key,
    Header(String),
}

/// The fields that one component has ever read. None is ever removed.
#[derive(Default)]
pub struct FieldsRead(RwLock<BTreeSet<CallerField>>);

impl CallerField {
    pub(super) fn of_header(name: &str) -> Option<Self> {
        HeaderName::try_from(name).ok().map(|name| Self::Header(name.to_string()))
    }
}

impl FieldsRead {
    pub(super) fn note(&self, field: CallerField) {
        if !self.0.read().contains(&field) {
            let mut fields = self.0.write();
            if fields.len() < MAX_CALLER_FIELDS {
                fields.insert(field);
            }
        }
    }

    pub fn so_far(&self) -> BTreeSet<CallerField> {
        self.0.read().clone()
    }
}
