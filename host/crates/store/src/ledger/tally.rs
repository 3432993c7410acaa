//! What the ledger counts: a call's entry, and the sum of the entries that share a line.

use foldhash::HashMap;
use jiff::civil::Date;

use crate::limits::KeyId;
use crate::money::{Nanodollars, Savings, Usage};

pub type Tallies = HashMap<Line, Tally>;

/// What a tally counts. The names are as they were at the call, and are kept until the process ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    pub day: Date,
    /// The name and id of the key; none where no keys are configured.
    pub key: Option<(&'static str, KeyId)>,
    /// The key's team and the id of its owner. Each is empty if the key has none.
    pub team: &'static str,
    pub owner: &'static str,
    pub model: &'static str,
    pub is_estimate: bool,
    pub is_unpriced: bool,
}

/// What one call is charged.
#[derive(Clone, Copy)]
pub struct Entry {
    pub line: Line,
    pub usage: Usage,
    pub cost: Nanodollars,
    pub savings: Savings,
}

/// Requests, input tokens, the cached ones among those, output tokens and cost; then cache writes,
/// what the cache saved and missed, and the renewals among the requests with their cost.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
pub struct Tally(pub [i64; 10]);

/// The columns that hold a tally.
pub const COUNTS: [&str; 10] = [
    "requests",
    "input_tokens",
    "cached_input_tokens",
    "output_tokens",
    "nanodollars",
    "cache_write_tokens",
    "saved_nanodollars",
    "missed_nanodollars",
    "renewals",
    "renewal_nanodollars",
];

impl Entry {
    pub(super) fn add_to(&self, tallies: &mut Tallies) {
        tallies.entry(self.line).or_default().add(&self.tally());
    }

    pub(super) fn tally(&self) -> Tally {
        let Self { usage, cost, savings, .. } = *self;
        let renewals = i64::from(savings.is_renewal);
        Tally([
            1,
            usage.input_tokens.into(),
            usage.cache_read_tokens.into(),
            usage.output_tokens.into(),
            cost,
            usage.cache_write_tokens.into(),
            savings.saved,
            savings.missed,
            renewals,
            renewals * cost,
        ])
    }
}

impl Tally {
    pub(super) fn add(&mut self, other: &Self) {
        for (sum, more) in self.0.iter_mut().zip(other.0) {
            *sum = sum.saturating_add(more);
        }
    }
}
