//! A claim's limits, counted in Redis.

use serde::Serialize;

use super::{ADMIT, Cluster, Lease, NamedDebit, counter_name, key};
use crate::limits::Backend;
use crate::limits::bucket::Debit;
use crate::limits::claim::{BUCKETS, Claim, Holder, Limit, LimitState, Standing};
use crate::money::Nanodollars;

#[derive(Serialize)]
struct Job {
    parts: Vec<Part>,
}

/// What is asked of one key or team.
#[derive(Serialize)]
struct Part {
    debits: Vec<NamedDebit>,
    lease: Option<Lease>,
    max_concurrent: Option<u32>,
    budget: Option<Budget>,
}

#[derive(Serialize)]
struct Budget {
    counters: Vec<String>,
    most: Nanodollars,
    /// What this gateway knows to be spent, which Redis may have lost or not heard yet.
    known: Nanodollars,
}

impl Part {
    fn keys(&self) -> impl Iterator<Item = String> {
        let buckets = self.debits.iter().map(|debit| key("bucket", &debit.bucket));
        let counters = self.budget.iter().flat_map(|budget| &budget.counters);
        let counters = counters.map(|counter| key("spent", counter));
        buckets.chain(counters).chain(self.lease.iter().flat_map(Lease::keys))
    }
}

impl Cluster {
    /// Keeps the lease of an admitted claim alive. If Redis was down, it learns of it on its return.
    pub fn adopt(&self, claim: &Claim) {
        claim.parts().filter_map(|part| self.lease_of(part)).for_each(|lease| self.keep(lease));
    }

    fn describe(&self, claim: &Claim) -> Part {
        let budget = claim.budget.zip(claim.account()).map(|((period, most), account)| {
            let since = period.start(claim.today);
            let counters = account.counters.iter().map(|it| counter_name(&it.payer, period, since));
            let known = account.spent_on(period, claim.today);
            Budget { counters: counters.collect(), most, known }
        });
        let debits = BUCKETS.into_iter().zip(claim.debits);
        Part {
            debits: debits.filter_map(|(limit, debit)| Some(named(claim, limit, debit?))).collect(),
            lease: self.lease_of(claim),
            max_concurrent: claim.max_concurrent,
            budget,
        }
    }

    /// A call's money and a request's slot are in separate pools, as a pool's size is its count.
    fn lease_of(&self, claim: &Claim) -> Option<Lease> {
        match claim.cost {
            Some(cost) => claim
                .budget
                .map(|_| self.lease(format!("budget:{}", holder_name(claim)), claim.id, cost)),
            None => claim.max_concurrent.map(|_| self.lease(holder_name(claim), claim.id, 0)),
        }
    }
}

impl Backend for Cluster {
    async fn reserve(&self, claim: &Claim) -> Option<Standing> {
        let job = Job { parts: claim.parts().map(|part| self.describe(part)).collect() };
        let keys = job.parts.iter().flat_map(Part::keys).collect();
        let answers: Vec<(Vec<f64>, u32, Nanodollars, f64)> = self.eval(&ADMIT, keys, &job).await?;
        let mut standing = Standing::default();
        for ((claim, state), answer) in claim.parts().zip(&mut standing).zip(answers) {
            let (used, in_flight, reserved, spent) = answer;
            let mut used = used.into_iter();
            let used = claim.debits.map(|it| it.and_then(|_| used.next()).unwrap_or_default());
            *state = LimitState { used, in_flight, reserved, spent: spent as Nanodollars };
        }
        let is_admitted = claim.refusal(&standing).is_none();
        for ((claim, state), part) in claim.parts().zip(&standing).zip(job.parts) {
            if let Some(((period, _), account)) = claim.budget.zip(claim.account())
                && part.budget.is_some_and(|budget| state.spent > budget.known)
            {
                account.counters[0].raise_to(period, claim.today, state.spent);
            }
            if let Some(lease) = part.lease.filter(|_| is_admitted) {
                self.keep(lease);
            }
        }
        Some(standing)
    }

    fn release(&self, claim: &Claim) {
        if let Some(lease) = self.lease_of(claim) {
            self.end_lease(lease);
        }
    }

    fn correct(&self, claim: &Claim, tokens: u64) {
        if let Some(debit) = claim.token_debit() {
            let difference = Debit { amount: tokens as f64 - debit.amount, ..debit };
            self.correct_bucket(named(claim, Limit::Tokens, difference));
        }
    }
}

fn holder_name(claim: &Claim) -> String {
    match &claim.holder {
        Some(Holder::Key(account)) => format!("key:{}", account.name),
        Some(Holder::Token(hash)) => format!("token:{}", hex::encode(hash)),
        None => String::new(),
    }
}

fn named(claim: &Claim, limit: Limit, debit: Debit) -> NamedDebit {
    let bucket = match limit {
        Limit::Global => "global".to_owned(),
        Limit::Address => format!("address:{}", claim.address),
        Limit::Tokens => format!("tokens:{}", holder_name(claim)),
        _ => format!("requests:{}", holder_name(claim)),
    };
    NamedDebit { bucket, debit }
}
