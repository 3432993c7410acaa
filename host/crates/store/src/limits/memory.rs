//! The limits of one gateway. Each key has a lock of its own, so workers rarely meet.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::IpAddr;
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::Backend;
use super::bucket::{Bucket, Debit};
use super::claim::{Claim, Holder, LimitState, Standing};
use crate::Digest;

const SHARDS: usize = 64;
/// With `SHARDS`, bounds the memory that made-up tokens and addresses can take.
const MAX_PER_SHARD: usize = 1536;

#[derive(Default)]
pub struct Memory {
    global: Mutex<Bucket>,
    addresses: BoundedBuckets<IpAddr>,
    tokens: BoundedBuckets<Digest>,
}

/// A bounded number of buckets, for addresses and tokens that the config does not list.
struct BoundedBuckets<K> {
    hasher: RandomState,
    shards: Box<[Mutex<HashMap<K, Bucket>>]>,
}

impl Memory {
    /// Takes the claim if it is within its limits, or if it `is_admitted` already.
    pub fn take(&self, claim: &Claim, is_admitted: bool) -> Standing {
        let mut standing = Standing::default();
        let mut decide = |both: Standing| {
            standing = both;
            is_admitted || claim.refusal(&both).is_none()
        };
        // The key's locks are held while the team's is taken, and never the other way round.
        self.take_if(claim, |own| match &claim.team {
            Some(team) => self.take_if(team, |of_team| decide([own, of_team])),
            None => decide([own, LimitState::default()]),
        });
        standing
    }

    /// Takes one part of a claim if `admits` accepts how its limits stand. Returns whether it did.
    fn take_if(&self, claim: &Claim, admits: impl FnOnce(LimitState) -> bool) -> bool {
        let (now, [global, address, requests, _]) = (Instant::now(), &claim.debits);
        // Locks are always taken in this order. The global one is last, so it is held the shortest.
        let mut balance = claim.account().map(|account| account.balance.lock());
        let mut of_token = match (&claim.holder, requests) {
            (Some(Holder::Token(token)), Some(debit)) => {
                Some(self.tokens.bucket(token, debit, now))
            }
            _ => None,
        };
        let mut of_address =
            address.map(|debit| self.addresses.bucket(&claim.address, &debit, now));
        let mut of_everyone = global.map(|_| self.global.lock());

        let mut state = LimitState::default();
        let [of_requests, of_tokens] = match balance.as_deref_mut() {
            Some(balance) => {
                state.in_flight = balance.in_flight;
                state.reserved = claim.cost.map_or(0, |_| balance.reserved);
                if let Some(((period, _), account)) = claim.budget.zip(claim.account()) {
                    state.spent = account.spent_on(period, claim.today);
                }
                [Some(&mut balance.requests), Some(&mut balance.tokens)]
            }
            None => [of_token.as_deref_mut(), None],
        };
        let buckets =
            [of_everyone.as_deref_mut(), of_address.as_deref_mut(), of_requests, of_tokens];
        for ((bucket, debit), used) in buckets.iter().zip(&claim.debits).zip(&mut state.used) {
            if let (Some(bucket), Some(debit)) = (bucket, debit) {
                *used = bucket.used(debit, now);
            }
        }
        let is_admitted = admits(state);
        if is_admitted {
            for (bucket, debit) in buckets.into_iter().zip(&claim.debits) {
                if let (Some(bucket), Some(debit)) = (bucket, debit) {
                    bucket.add(debit.amount, debit, now);
                }
            }
            match (&mut balance, claim.cost) {
                (Some(balance), Some(cost)) => balance.reserved += cost,
                (Some(balance), None) => balance.in_flight += 1,
                (None, _) => {}
            }
        }
        is_admitted
    }
}

impl Backend for Memory {
    async fn reserve(&self, claim: &Claim) -> Option<Standing> {
        Some(self.take(claim, false))
    }

    fn release(&self, claim: &Claim) {
        match (claim.account(), claim.cost) {
            (Some(account), Some(cost)) => account.balance.lock().reserved -= cost,
            (Some(account), None) => account.balance.lock().in_flight -= 1,
            (None, _) => {}
        }
    }

    fn correct(&self, claim: &Claim, tokens: u64) {
        if let Some((account, debit)) = claim.account().zip(claim.token_debit()) {
            account.balance.lock().tokens.add(tokens as f64 - debit.amount, &debit, Instant::now());
        }
    }
}

impl<K> Default for BoundedBuckets<K> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), shards: (0..SHARDS).map(|_| Mutex::default()).collect() }
    }
}

impl<K: Hash + Eq + Copy> BoundedBuckets<K> {
    fn bucket(&self, owner: &K, debit: &Debit, now: Instant) -> MappedMutexGuard<'_, Bucket> {
        let mut shard = self.shards[self.hasher.hash_one(owner) as usize % SHARDS].lock();
        if shard.len() >= MAX_PER_SHARD {
            // A forgotten caller gets a full bucket, so the callers who have used least are dropped.
            let mut all: Vec<_> = shard.drain().collect();
            all.select_nth_unstable_by(MAX_PER_SHARD / 2, |(_, one), (_, other)| {
                other.used(debit, now).total_cmp(&one.used(debit, now))
            });
            shard.extend(all.into_iter().take(MAX_PER_SHARD / 2));
        }
        MutexGuard::map(shard, |shard| shard.entry(*owner).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use agentrouter_config::Rate;

    #[test]
    fn a_flood_of_callers_takes_bounded_memory_and_frees_no_heavy_user() {
        let (buckets, now) = (BoundedBuckets::<u32>::default(), Instant::now());
        let debit = Debit::request(Rate { requests_per_minute: 5, burst: None });
        buckets.bucket(&0, &debit, now).add(5.0, &debit, now);
        for caller in 1..150_000 {
            buckets.bucket(&caller, &debit, now).add(1.0, &debit, now);
        }
        assert!(buckets.shards.iter().all(|shard| shard.lock().len() <= MAX_PER_SHARD));
        assert_eq!(buckets.bucket(&0, &debit, now).used(&debit, now), 5.0);
    }
}
