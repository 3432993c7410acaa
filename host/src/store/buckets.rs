//! Token buckets, charged all together or not at all.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::Rate;
use crate::keys::TokenHash;

/// Bounds the memory that made-up tokens and addresses can take.
const MAX_BUCKETS: usize = 100_000;

/// Whose bucket it is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Everyone,
    Address(IpAddr),
    Key(Arc<str>),
    /// Whatever token a caller presents where no keys are configured.
    Token(TokenHash),
}

/// For each bucket, the time at which it will be full again. A full one needs no entry.
#[derive(Default)]
pub struct Buckets(Mutex<HashMap<Subject, Instant>>);

impl Buckets {
    /// Takes a request from every bucket. Otherwise takes none, and returns the limit with the
    /// longest wait.
    pub fn take<'a>(
        &self,
        limits: &'a [(Subject, Rate)],
        now: Instant,
    ) -> Result<(), (&'a Subject, Duration)> {
        let mut buckets = self.0.lock();
        let refills: smallvec::SmallVec<[_; 3]> = limits
            .iter()
            .map(|(subject, rate)| {
                let interval = Duration::from_secs(60) / rate.requests_per_minute;
                let whole = interval * rate.burst.unwrap_or(rate.requests_per_minute);
                // A reload may have made the bucket smaller or faster than its debt.
                let debt = buckets
                    .get(subject)
                    .map_or(Duration::ZERO, |full| full.saturating_duration_since(now).min(whole));
                (subject, debt + interval, whole)
            })
            .collect();
        let waits = refills
            .iter()
            .filter(|(_, debt, whole)| debt > whole)
            .map(|(subject, debt, whole)| (*subject, *debt - *whole));
        if let Some(longest) = waits.max_by_key(|(_, wait)| *wait) {
            return Err(longest);
        }
        if buckets.len() >= MAX_BUCKETS {
            forget_half(&mut buckets);
        }
        buckets.extend(refills.into_iter().map(|(subject, debt, _)| (subject.clone(), now + debt)));
        Ok(())
    }
}

/// Forgets the callers that are nearest to a full bucket, who gain the least by it.
fn forget_half(buckets: &mut HashMap<Subject, Instant>) {
    let mut times: Vec<Instant> = buckets.values().copied().collect();
    let median = *times.select_nth_unstable(MAX_BUCKETS / 2).1;
    buckets.retain(|subject, full| {
        *full > median || matches!(subject, Subject::Everyone | Subject::Key(_))
    });
}
