//! Counts and histograms since the process started, by the name that they are about.

use std::time::Duration;

use super::{Name, Summary};

/// From a cache hit to a long generation.
pub const BOUNDS_MS: [u32; 16] =
    [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 120_000, 300_000];

/// Each holds its second label, if it has one.
#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    Requests(u16),
    Errors(&'static str),
    Attempts(&'static str),
    Fallbacks(&'static str),
    Cache(&'static str),
    Tokens(&'static str),
    Nanodollars,
    RuleMatches,
    Intents,
    KeyRequests(u16),
    KeyTokens(&'static str),
    KeyNanodollars,
}

/// Indexed by name.
#[derive(Default)]
pub struct Tallies(Vec<Option<Box<Tally>>>);

pub struct Tally {
    pub name: Name,
    /// A name meets only a handful of counters, so a scan beats hashing.
    pub counts: Vec<(Counter, u64)>,
    pub duration: Histogram,
    pub first_token: Histogram,
}

#[derive(Default, Clone, Copy)]
pub struct Histogram {
    /// Not cumulative. The last is for what exceeds every bound.
    pub buckets: [u64; BOUNDS_MS.len() + 1],
    pub sum: Duration,
}

impl Tallies {
    pub fn iter(&self) -> impl Iterator<Item = &Tally> {
        self.0.iter().flatten().map(Box::as_ref)
    }

    pub fn get(&self, name: Name) -> Option<&Tally> {
        self.0.get(name.index())?.as_deref()
    }

    pub(super) fn count(&mut self, request: &Summary) {
        let model = self.of(request.model.unwrap_or(Name::NONE));
        model.add(Counter::Requests(request.status), 1);
        model.duration.observe(request.ended - request.began);
        let notable = [
            request.failure.as_ref().map(|failure| Counter::Errors(failure.kind.as_str())),
            request.fallback.filter(|_| request.failure.is_none()).map(Counter::Fallbacks),
            request.cache.map(Counter::Cache),
        ];
        notable.into_iter().flatten().for_each(|counter| model.add(counter, 1));
        let named = [
            (request.rule, Counter::RuleMatches),
            (request.key, Counter::KeyRequests(request.status)),
            // Beside classifying, this lookup costs nothing.
            (request.intent().map(Name::of), Counter::Intents),
        ];
        for (name, counter) in named {
            name.inspect(|name| self.of(*name).add(counter, 1));
        }
        for (leg, attempt) in request.attempts() {
            let model = self.of(attempt.model.name);
            model.add(Counter::Attempts(leg.outcome()), 1);
            attempt.first_token.inspect(|took| model.first_token.observe(*took));
            let Some(spend) = attempt.spend else { continue };
            let tokens = [
                ("input", spend.usage.input_tokens.into()),
                ("cached_input", spend.usage.cache_read_tokens.into()),
                ("output", spend.usage.output_tokens.into()),
            ];
            tokens.iter().for_each(|(kind, count)| model.add(Counter::Tokens(kind), *count));
            model.add(Counter::Nanodollars, spend.cost.unsigned_abs());
            let Some(key) = request.key.map(|key| self.of(key)) else { continue };
            tokens.iter().for_each(|(kind, count)| key.add(Counter::KeyTokens(kind), *count));
            key.add(Counter::KeyNanodollars, spend.cost.unsigned_abs());
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        for theirs in other.iter() {
            let ours = self.of(theirs.name);
            theirs.counts.iter().for_each(|(counter, count)| ours.add(*counter, *count));
            ours.duration.absorb(&theirs.duration);
            ours.first_token.absorb(&theirs.first_token);
        }
    }

    fn of(&mut self, name: Name) -> &mut Tally {
        if self.0.len() <= name.index() {
            self.0.resize_with(name.index() + 1, || None);
        }
        self.0[name.index()].get_or_insert_with(|| Box::new(Tally::new(name)))
    }
}

impl Tally {
    pub fn new(name: Name) -> Self {
        let empty = Histogram::default();
        Self { name, counts: Vec::new(), duration: empty, first_token: empty }
    }

    pub fn sum(&self, is_wanted: impl Fn(Counter) -> bool) -> u64 {
        self.counts.iter().filter(|(counter, _)| is_wanted(*counter)).map(|(_, count)| count).sum()
    }

    fn add(&mut self, counter: Counter, amount: u64) {
        match self.counts.iter_mut().find(|(known, _)| *known == counter) {
            Some((_, count)) => *count = count.saturating_add(amount),
            None => self.counts.push((counter, amount)),
        }
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    fn observe(&mut self, took: Duration) {
        let micros = took.as_micros();
        self.buckets[BOUNDS_MS.partition_point(|bound| u128::from(*bound) * 1000 < micros)] += 1;
        self.sum += took;
    }

    fn absorb(&mut self, other: &Self) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, theirs)| *ours += theirs);
        self.sum += other.sum;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut histogram = Histogram::default();
        for micros in [0, 1000, 1001, 300_000_000, 300_000_001] {
            histogram.observe(Duration::from_micros(micros));
        }
        assert_eq!(histogram.buckets, [2, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
    }
}
