//! What the log keeps of one request, and how that is encoded. Times are in microseconds.
//!
//! The encoding names no fields, so any change to these types needs a new [`FORMAT`].

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::Nanodollars;

const FORMAT: u8 = 1;
const LENGTH_BYTES: usize = size_of::<u32>();

pub type Text<'a> = Cow<'a, str>;

/// The part of a record that searches read.
#[derive(Default, Serialize, Deserialize)]
pub struct Head<'a> {
    pub id: &'a str,
    /// Both of these count from the Unix epoch.
    pub began: i64,
    pub ended: i64,
    pub status: u16,
    /// The request, or any part of it, failed or fell back.
    pub is_troubled: bool,
    pub key: Option<&'a str>,
    pub team: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub session: Option<&'a str>,
    pub rule: Option<&'a str>,
    pub target: Option<&'a str>,
    /// The entry that answered, or was tried last.
    pub model: Option<&'a str>,
    /// The other models that were called.
    #[serde(borrow)]
    pub tried: SmallVec<[&'a str; 2]>,
    #[serde(borrow)]
    pub provider_request_ids: SmallVec<[&'a str; 2]>,
}

/// The rest of a record, which is decoded only to be shown.
#[derive(Default, Serialize, Deserialize)]
pub struct Detail<'a> {
    pub method: Text<'a>,
    pub path: Text<'a>,
    pub client: Option<Text<'a>>,
    pub requested_model: Option<Text<'a>>,
    pub fallback: Option<Text<'a>>,
    pub cache: Option<Text<'a>>,
    pub dropped: Vec<Text<'a>>,
    pub is_renewal: bool,
    pub is_captured: bool,
    pub failure: Option<Failure<'a>>,
    pub trace_id: Option<u128>,
    /// In the order in which they ended.
    pub spans: Vec<Span<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct Span<'a> {
    pub id: u64,
    pub parent: Option<u64>,
    /// This counts from the start of the request.
    pub start: i64,
    pub duration: i64,
    pub name: Option<Text<'a>>,
    pub outcome: Text<'a>,
    pub failure: Option<Failure<'a>>,
    pub kind: SpanKind<'a>,
}

#[derive(Serialize, Deserialize)]
pub enum SpanKind<'a> {
    Attempt(Attempt<'a>),
    /// Holds the grounds of the decision, as JSON.
    Intent(String),
    Filter {
        is_reply: bool,
        counts: Vec<(Text<'a>, u32)>,
    },
    InternalCall,
    Step,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Attempt<'a> {
    pub first_token: Option<i64>,
    pub finish_reason: Option<Text<'a>>,
    pub provider_request_id: Option<Text<'a>>,
    pub spend: Option<Spend>,
    /// Why the call missed the provider's prompt cache, as JSON.
    pub miss: Option<String>,
}

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
pub struct Spend {
    pub input_tokens: u32,
    pub cache_read_tokens: u32,
    pub cache_write_tokens: u32,
    pub output_tokens: u32,
    pub cost: Nanodollars,
    pub saved: Nanodollars,
    pub missed: Nanodollars,
    pub is_estimate: bool,
    pub is_unpriced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Failure<'a> {
    pub kind: Text<'a>,
    pub code: Option<Text<'a>>,
    pub cause: Option<Text<'a>>,
}

/// One encoded record: its length, its format, its head and its detail.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a>(pub &'a [u8]);

/// A record that a search has found.
pub struct Record(Box<[u8]>);

impl<'a> Head<'a> {
    /// The names that are found by their start.
    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        let own = [self.key, self.rule, self.target, self.model].into_iter().flatten();
        own.chain(self.tried.iter().copied())
    }

    /// The ids, apart from the request's own, that are found only whole.
    pub(super) fn other_ids(&self) -> impl Iterator<Item = &'a str> {
        self.session.into_iter().chain(self.provider_request_ids.iter().copied())
    }
}

/// Appends a frame to `out`.
pub(super) fn encode(head: &Head, detail: &Detail, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    postcard::to_io(&(FORMAT, head, detail), &mut *out).expect("a vector takes any bytes");
    let length = (out.len() - start) as u32;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
}

/// The frames in `bytes`, up to the first that is damaged.
pub(super) fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame<'_>> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
        let frame = bytes.split_off(..length)?;
        (length > LENGTH_BYTES).then_some(Frame(frame))
    })
}

impl<'a> Frame<'a> {
    pub fn head(self) -> Option<Head<'a>> {
        postcard::from_bytes(self.content()?).ok()
    }

    pub fn to_record(self) -> Record {
        Record(self.0.into())
    }

    fn content(self) -> Option<&'a [u8]> {
        self.0[LENGTH_BYTES..].strip_prefix(&[FORMAT])
    }
}

impl Record {
    /// None if the record is damaged.
    pub fn read(&self) -> Option<(Head<'_>, Detail<'_>)> {
        postcard::from_bytes(Frame(&self.0).content()?).ok()
    }
}
