//! What a reply has used so far, as a relay and a translation both count it.

use super::estimate_tokens;
use crate::store::Usage;

#[derive(Default, Clone, Copy)]
pub struct Consumed {
    /// The provider's latest counts.
    pub reported: Option<Usage>,
    /// Output has come since those counts, so they are too low.
    pub is_count_stale: bool,
    /// The tokens generated so far, for a reply that ends without its usage.
    pub estimated_output: u32,
    /// The model has stopped, so `reported` is not a running total.
    pub is_finished: bool,
}

impl Consumed {
    /// Takes a report of the provider's. One without counts leaves the earlier ones.
    pub fn report(&mut self, usage: Option<Usage>) {
        self.is_count_stale &= usage.is_none();
        self.reported = usage.or(self.reported);
    }

    /// Takes text that the model wrote.
    pub fn generate(&mut self, text: &str) {
        self.is_count_stale |= !text.is_empty();
        self.estimated_output = self.estimated_output.saturating_add(estimate_tokens(text));
    }
}
