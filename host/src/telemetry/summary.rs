//! What is remembered of a finished request. It holds no prompt, header or part of a snapshot.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::Method;
use smallvec::SmallVec;

use super::name::Name;
use super::trace::Trace;
use crate::core::api::Api;
use crate::core::classification::Classification;
use crate::core::error::{Error, Kind};
use crate::store::{Nanodollars, Savings, Usage};

/// An upstream chooses the length of its errors, and a record must stay small.
const MAX_CAUSE_BYTES: usize = 2048;
const MAX_CODE_BYTES: usize = 128;
const MAX_EXCERPT_BYTES: usize = 256;

pub type Spans = SmallVec<[Span; 1]>;

#[derive(Clone)]
pub struct Summary {
    pub id: String,
    pub began: Instant,
    pub ended: Instant,
    /// The wall-clock time of `ended`.
    pub ended_at: SystemTime,
    pub method: Method,
    pub api: Api,
    pub path: Cow<'static, str>,
    pub status: u16,
    pub key: Option<Name>,
    pub rule: Option<Name>,
    pub target: Option<Name>,
    /// The entry that answered, or was tried last.
    pub model: Option<Name>,
    pub fallback: Option<&'static str>,
    pub cache: Option<&'static str>,
    /// No client sent the request: the gateway made it to keep a prompt cache warm.
    pub is_renewal: bool,
    /// A failure is kept apart from `status`, since a stream can fail after its 200.
    pub failure: Option<Box<Failure>>,
    pub trace: Option<Box<Trace>>,
    /// The timed parts of the request, in the order in which they ended.
    pub spans: Spans,
}

/// One timed part of a request.
#[derive(Clone)]
pub struct Span {
    pub id: u64,
    /// The id of the enclosing span, or `None` for one directly under the request.
    pub parent: Option<u64>,
    pub began: Instant,
    pub ended: Instant,
    pub failure: Option<Box<Failure>>,
    pub detail: SpanDetail,
}

#[derive(Clone)]
pub enum SpanDetail {
    Intent(Box<Classification>),
    Attempt(Attempt),
    Filter(Box<FilterRun>),
    /// A call that the gateway made to a model on the request's behalf.
    InternalCall,
    Step {
        name: Name,
        outcome: &'static str,
    },
}

#[derive(Clone)]
pub struct Attempt {
    pub model: ModelNames,
    pub api: Api,
    /// For a stream, how long its first output took.
    pub first_token: Option<Duration>,
    pub is_finished: bool,
    pub finish_reason: Option<String>,
    pub provider_request_id: Option<String>,
    pub spend: Option<Spend>,
    pub miss: Option<Box<Miss>>,
}

/// Input that a conversation had sent before, and that the provider did not read from its cache.
#[derive(Clone)]
pub struct Miss {
    pub reason: MissReason,
    pub tokens: u32,
}

#[derive(Clone)]
pub enum MissReason {
    Expired {
        after: Duration,
    },
    /// Another model or account served the previous turn.
    Moved {
        from: Arc<str>,
    },
    /// The client changed this tool or message. It is named by its position alone.
    Changed {
        at: String,
    },
    /// The model caches only what is marked, and this turn or the previous one was not.
    Unmarked,
}

/// What one filter did to one request, or to its reply.
#[derive(Clone)]
pub struct FilterRun {
    pub name: Name,
    pub is_reply: bool,
    pub has_changed: bool,
    pub counts: Vec<(String, u32)>,
}

#[derive(Clone, Copy)]
pub struct ModelNames {
    pub name: Name,
    pub model_type: Name,
    pub upstream_id: Name,
}

#[derive(Clone, Copy)]
pub struct Spend {
    pub usage: Usage,
    pub is_estimate: bool,
    /// The model has no known price, so `cost` leaves these tokens out.
    pub is_unpriced: bool,
    pub cost: Nanodollars,
    pub savings: Savings,
}

/// An error without its message, which may quote the request. Scrub its texts before showing them.
#[derive(Clone)]
pub struct Failure {
    pub kind: Kind,
    pub code: Option<String>,
    pub cause: Option<String>,
}

/// Shortens `text` at a `separator`. A cut elsewhere could leave half a secret, which cannot be
/// scrubbed.
pub fn shortened(text: &str, limit: usize, separator: char) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(limit)];
    format!("{}…", &start[..start.rfind(separator).unwrap_or(0)])
}

/// A name or an id of a client's or an upstream's choosing, short enough to keep.
pub fn excerpt(text: &[u8]) -> String {
    let start = &text[..text.len().min(MAX_EXCERPT_BYTES + 1)];
    shortened(&crate::wire::decode(start), MAX_EXCERPT_BYTES, ' ')
}

/// In a cause, this comes before what a faulting plugin printed. That may quote the request, so only
/// the log has it.
pub const LAST_OUTPUT: &str = "\nits last output:";

impl Failure {
    pub fn of(error: &Error) -> Box<Self> {
        let cause = error.cause.as_deref().and_then(|cause| cause.split(LAST_OUTPUT).next());
        Box::new(Self {
            kind: error.kind,
            code: error.code.as_deref().map(|code| shortened(code, MAX_CODE_BYTES, ' ')),
            cause: cause.map(|cause| shortened(cause, MAX_CAUSE_BYTES, ' ')),
        })
    }
}

impl MissReason {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Expired { .. } => "expired",
            Self::Moved { .. } => "moved",
            Self::Changed { .. } => "changed",
            Self::Unmarked => "unmarked",
        }
    }
}

impl Span {
    /// Records work that has just ended.
    pub fn new(id: u64, began: Instant, failure: Option<Box<Failure>>, detail: SpanDetail) -> Self {
        Self { id, parent: None, began, ended: Instant::now(), failure, detail }
    }

    pub fn outcome(&self) -> &'static str {
        match (&self.detail, &self.failure) {
            (SpanDetail::Step { outcome, .. }, _) => outcome,
            (_, Some(failure)) => failure.kind.as_str(),
            (SpanDetail::Attempt(attempt), None) if !attempt.is_finished => "cancelled",
            (SpanDetail::Filter(run), None) if run.has_changed => "changed",
            _ => "ok",
        }
    }
}

impl Summary {
    pub fn attempts(&self) -> impl DoubleEndedIterator<Item = (&Span, &Attempt)> {
        self.spans.iter().filter_map(|span| match &span.detail {
            SpanDetail::Attempt(attempt) => Some((span, attempt)),
            _ => None,
        })
    }

    pub fn intent(&self) -> Option<&str> {
        self.spans.iter().find_map(|span| match &span.detail {
            SpanDetail::Intent(decision) => decision.intent.as_deref(),
            _ => None,
        })
    }

    /// Whether the request, or any part of it, failed or fell back.
    pub fn is_troubled(&self) -> bool {
        self.failure.is_some()
            || self.fallback.is_some()
            || self.spans.iter().any(|span| span.failure.is_some())
    }

    pub fn time_of(&self, instant: Instant) -> SystemTime {
        self.ended_at - self.ended.saturating_duration_since(instant)
    }
}
