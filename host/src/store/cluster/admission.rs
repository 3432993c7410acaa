//! A request's limits, counted in Redis.

use serde::Serialize;

use super::{ADMIT, Cluster, Lease, NamedDraw, account_name};
use crate::money::Nanodollars;
use crate::store::limits::{BUCKETS, Claim, Counters, Draw, Holder, Limit, Reading};

#[derive(Serialize)]
struct Job {
    draws: Vec<NamedDraw>,
    lease: Option<Lease>,
    max_concurrent: Option<u32>,
    budget: Option<Budget>,
}

#[derive(Serialize)]
struct Budget {
    account: String,
    most: Nanodollars,
    /// What this gateway knows to be spent, which Redis may have lost or not heard yet.
    known: Nanodollars,
}

impl Cluster {
    /// Keeps the lease of an admitted claim alive. If Redis was down, it learns of it on its return.
    pub fn adopt(&self, claim: &Claim) {
        if let Some(lease) = self.lease_of(claim) {
            self.keep(lease);
        }
    }

    fn lease_of(&self, claim: &Claim) -> Option<Lease> {
        claim.needs_lease().then(|| self.lease(holder_name(claim), claim.id, claim.cost))
    }
}

impl Counters for Cluster {
    async fn reserve(&self, claim: &Claim) -> Option<Reading> {
        let budget = claim.budget.zip(claim.account()).map(|((period, most), account)| {
            let spent = account.spent(period, claim.today);
            let account = account_name(&account.name, period, spent.since);
            Budget { account, most, known: spent.total() }
        });
        let draws = BUCKETS.into_iter().zip(claim.draws);
        let job = Job {
            draws: draws.filter_map(|(limit, draw)| Some(named(claim, limit, draw?))).collect(),
            lease: self.lease_of(claim),
            max_concurrent: claim.max_concurrent,
            budget,
        };
        let (used, in_flight, held, spent): (Vec<f64>, _, _, f64) = self.eval(&ADMIT, &job).await?;
        let mut used = used.into_iter();
        let used = claim.draws.map(|draw| draw.and_then(|_| used.next()).unwrap_or_default());
        let reading = Reading { used, in_flight, held, spent: spent as Nanodollars };

        if let Some(((period, _), account)) = claim.budget.zip(claim.account()) {
            let here = account.spent(period, claim.today).here;
            account.learn(period, claim.today, reading.spent - here);
        }
        if let (None, Some(lease)) = (claim.refusal(&reading), job.lease) {
            self.keep(lease);
        }
        Some(reading)
    }

    fn settle(&self, claim: &Claim, tokens: u64) {
        if let Some(draw) = claim.token_draw() {
            let difference = Draw { amount: tokens as f64 - draw.amount, ..draw };
            self.correct(named(claim, Limit::Tokens, difference));
        }
        if let Some(lease) = self.lease_of(claim) {
            self.release(lease);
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

fn named(claim: &Claim, limit: Limit, draw: Draw) -> NamedDraw {
    let bucket = match limit {
        Limit::Global => "global".to_owned(),
        Limit::Address => format!("address:{}", claim.address),
        Limit::Tokens => format!("tokens:{}", holder_name(claim)),
        _ => format!("requests:{}", holder_name(claim)),
    };
    NamedDraw { bucket, draw }
}
