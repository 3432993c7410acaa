//! The limits of one gateway. Each key has a lock of its own, so workers rarely meet.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{Claim, Counters, Draw, Holder, Reading};
use crate::keys::TokenHash;

const SHARDS: usize = 64;
/// With `SHARDS`, bounds the memory that made-up tokens and addresses can take.
const MAX_PER_SHARD: usize = 1536;

#[derive(Default)]
pub struct Memory {
    global: Mutex<Bucket>,
    addresses: Strangers<IpAddr>,
    tokens: Strangers<TokenHash>,
}

/// Counts what is used rather than what is left, so a new one is full whatever its size.
#[derive(Default, Clone, Copy)]
pub struct Bucket {
    used: f64,
    at: Option<Instant>,
}

/// The buckets of callers that the config does not list.
struct Strangers<K> {
    hasher: RandomState,
    shards: Box<[Mutex<HashMap<K, Bucket>>]>,
}

impl Memory {
    /// Takes the claim if it is within its limits, or if it `is_admitted` already.
    pub fn take(&self, claim: &Claim, is_admitted: bool) -> Reading {
        let (now, [global, address, requests, _]) = (Instant::now(), &claim.draws);
        // Always locked in this order, and the one that all requests share last.
        let mut balance = claim.account().map(|account| account.balance.lock());
        let mut of_token = match (&claim.holder, requests) {
            (Some(Holder::Token(token)), Some(draw)) => Some(self.tokens.bucket(token, draw, now)),
            _ => None,
        };
        let mut of_address = address.map(|draw| self.addresses.bucket(&claim.address, &draw, now));
        let mut of_everyone = global.map(|_| self.global.lock());

        let mut reading = Reading::default();
        let [of_requests, of_tokens] = match balance.as_deref_mut() {
            Some(balance) => {
                (reading.in_flight, reading.held) = (balance.in_flight, balance.held);
                if let Some((period, _)) = claim.budget {
                    reading.spent = balance.spent(period, claim.today).total();
                }
                [Some(&mut balance.requests), Some(&mut balance.tokens)]
            }
            None => [of_token.as_deref_mut(), None],
        };
        let buckets =
            [of_everyone.as_deref_mut(), of_address.as_deref_mut(), of_requests, of_tokens];
        for ((bucket, draw), used) in buckets.iter().zip(&claim.draws).zip(&mut reading.used) {
            if let (Some(bucket), Some(draw)) = (bucket, draw) {
                *used = bucket.used(draw, now);
            }
        }
        if is_admitted || claim.refusal(&reading).is_none() {
            for (bucket, draw) in buckets.into_iter().zip(&claim.draws) {
                if let (Some(bucket), Some(draw)) = (bucket, draw) {
                    bucket.add(draw.amount, draw, now);
                }
            }
            if let Some(balance) = &mut balance {
                balance.in_flight += 1;
                balance.held += claim.cost;
            }
        }
        reading
    }
}

impl Counters for Memory {
    async fn reserve(&self, claim: &Claim) -> Option<Reading> {
        Some(self.take(claim, false))
    }

    fn settle(&self, claim: &Claim, tokens: u64) {
        let Some(account) = claim.account() else { return };
        let mut balance = account.balance.lock();
        balance.in_flight -= 1;
        balance.held -= claim.cost;
        if let Some(draw) = claim.token_draw() {
            balance.tokens.add(tokens as f64 - draw.amount, &draw, Instant::now());
        }
    }
}

impl Bucket {
    fn used(&self, draw: &Draw, now: Instant) -> f64 {
        let seconds = self.at.map_or(0.0, |at| now.saturating_duration_since(at).as_secs_f64());
        (self.used.min(draw.ceiling) - seconds * draw.per_minute / 60.0).max(0.0)
    }

    fn add(&mut self, amount: f64, draw: &Draw, now: Instant) {
        self.used = (self.used(draw, now) + amount).max(0.0);
        // A worker that read the clock first may get the lock second.
        self.at = self.at.max(Some(now));
    }
}

impl<K> Default for Strangers<K> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), shards: (0..SHARDS).map(|_| Mutex::default()).collect() }
    }
}

impl<K: Hash + Eq + Copy> Strangers<K> {
    fn bucket(&self, owner: &K, draw: &Draw, now: Instant) -> MappedMutexGuard<'_, Bucket> {
        let mut shard = self.shards[self.hasher.hash_one(owner) as usize % SHARDS].lock();
        if shard.len() >= MAX_PER_SHARD {
            // Those who have used the least gain the least by being forgotten.
            let mut all: Vec<_> = shard.drain().collect();
            all.select_nth_unstable_by(MAX_PER_SHARD / 2, |(_, one), (_, other)| {
                other.used(draw, now).total_cmp(&one.used(draw, now))
            });
            shard.extend(all.into_iter().take(MAX_PER_SHARD / 2));
        }
        MutexGuard::map(shard, |shard| shard.entry(*owner).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Rate;

    #[test]
    fn a_flood_of_strangers_takes_bounded_memory_and_frees_no_heavy_user() {
        let (strangers, now) = (Strangers::<u32>::default(), Instant::now());
        let draw = Draw::request(Rate { requests_per_minute: 5, burst: None });
        strangers.bucket(&0, &draw, now).add(5.0, &draw, now);
        for stranger in 1..150_000 {
            strangers.bucket(&stranger, &draw, now).add(1.0, &draw, now);
        }
        assert!(strangers.shards.iter().all(|shard| shard.lock().len() <= MAX_PER_SHARD));
        assert_eq!(strangers.bucket(&0, &draw, now).used(&draw, now), 5.0);
    }
}
