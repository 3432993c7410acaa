//! The state that the stages of one request share. The request is settled and logged when the last
//! reference to it is dropped.

mod logged;
mod report;

use std::borrow::Cow;
use std::sync::{Arc, Weak};
use std::time::Instant;

use http::request::Parts;
use http::{HeaderValue, Method, header};
use parking_lot::Mutex;

use super::record::Record;
use super::snapshot::Snapshot;
use crate::core::api::Api;
use crate::core::ids::new_id;
use crate::core::request::Request;
use crate::telemetry::{Trace, excerpt};

/// One request and its reply. A streamed reply keeps it alive until the stream ends.
pub struct Exchange {
    pub id: String,
    pub snapshot: Arc<Snapshot>,
    pub api: Api,
    /// The request's `Origin`, if the config allows it.
    pub allowed_origin: Option<HeaderValue>,
    /// The request is only being explained, so it calls no model and leaves no record.
    pub is_dry_run: bool,
    trace: Option<Box<Trace>>,
    method: Method,
    path: Cow<'static, str>,
    began: Instant,
    /// For a call that the gateway makes itself, the client's request that it serves.
    parent: Option<Arc<Exchange>>,
    /// The client's request, if there are filters. It can refer to this exchange in turn.
    pub(super) client: Mutex<Weak<Request>>,
    record: Mutex<Record>,
}

impl Exchange {
    pub fn begin(snapshot: Arc<Snapshot>, head: &Parts) -> Arc<Self> {
        Self::new(snapshot, head, false)
    }

    pub fn dry_run(snapshot: Arc<Snapshot>, head: &Parts) -> Arc<Self> {
        Self::new(snapshot, head, true)
    }

    fn new(snapshot: Arc<Snapshot>, head: &Parts, is_dry_run: bool) -> Arc<Self> {
        let api = snapshot.dialects.apis.of(head);
        let allowed =
            |origin: &&HeaderValue| snapshot.config.server.allows_origin(origin.as_bytes());
        let client = head.headers.get(header::USER_AGENT).map(|it| excerpt(it.as_bytes()));
        Arc::new(Self {
            id: new_id(),
            is_dry_run,
            trace: Trace::begin(&head.headers, snapshot.telemetry.is_tracing()),
            api,
            allowed_origin: head.headers.get(header::ORIGIN).filter(allowed).cloned(),
            snapshot,
            method: head.method.clone(),
            path: match (api.canonical_path(), head.uri.path()) {
                (Some(usual), path) if usual == path => usual.into(),
                (_, path) => path.to_owned().into(),
            },
            began: Instant::now(),
            parent: None,
            client: Mutex::default(),
            record: Mutex::new(Record { client, ..Record::default() }),
        })
    }

    /// The exchange of a call that the gateway makes on this request's behalf. It has a record of
    /// its own, so it leaves the reply's headers alone.
    pub fn child(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self {
            id: self.id.clone(),
            is_dry_run: self.is_dry_run,
            trace: self.trace.clone(),
            snapshot: self.snapshot.clone(),
            api: self.snapshot.dialects.apis.chat,
            allowed_origin: None,
            method: self.method.clone(),
            path: self.path.clone(),
            began: Instant::now(),
            parent: Some(self.clone()),
            client: Mutex::default(),
            record: Mutex::default(),
        })
    }

    /// The client's request that this exchange serves, which may be itself.
    pub fn root(&self) -> &Self {
        self.parent.as_ref().map_or(self, |parent| parent.root())
    }

    pub fn max_reply_bytes(&self) -> usize {
        // A small limit on requests must not cut off replies, such as a batch of embeddings.
        self.snapshot.config.server.max_body_bytes.max(64 << 20)
    }

    pub fn note<T>(&self, change: impl FnOnce(&mut Record) -> T) -> T {
        change(&mut self.record.lock())
    }
}
