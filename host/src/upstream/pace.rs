//! Keeping calls under a provider's own limits on requests and tokens.

use std::net::Ipv4Addr;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::config::{self, Rate};
use crate::core::error::{Error, Kind, Result};
use crate::store::{Account, Claim, Debit, Holder, Limits, Reservation, earliest_today};

/// The code of the error for a call that was held back, and so never reached the provider.
pub const PACED: &str = "provider_rate_limit";

/// A model's or a replica's `requests_per_minute` and `tokens_per_minute`.
#[derive(Clone)]
pub struct Pace {
    account: Arc<Account>,
    requests: Option<u32>,
    tokens: Option<u32>,
}

impl Pace {
    pub fn of(model: &config::Model, limits: &Limits) -> Option<Self> {
        let (requests, tokens) = (model.requests_per_minute, model.tokens_per_minute);
        requests.or(tokens)?;
        // No key's name begins with a space, so this account is never a key's.
        let name = format!(" model:{}", model.name);
        let account = limits.account(&name, &Sha256::digest(&name).into());
        Some(Self { account, requests, tokens })
    }

    /// Takes one call and its expected tokens, which the reservation corrects when it is dropped.
    pub async fn reserve(&self, limits: &Arc<Limits>, tokens: u32) -> Result<Reservation> {
        let rate = |requests_per_minute| Rate { requests_per_minute, burst: None };
        let requests = self.requests.map(rate).map(Debit::request);
        let claim = Claim {
            id: fastrand::u64(..),
            address: Ipv4Addr::UNSPECIFIED.into(),
            holder: Some(Holder::Key(self.account.clone())),
            debits: [None, None, requests, self.tokens.map(|limit| Debit::tokens(limit, tokens))],
            max_concurrent: None,
            budget: None,
            cost: None,
            today: earliest_today(),
            team: None,
        };
        limits.admit(claim).await.1.map_err(|refusal| {
            let message = "The model's limit of requests or tokens per minute is spent.";
            let error = Error::new(Kind::Throttled, format!("{message} Try again shortly."));
            error.with_code(PACED).with_retry_after(refusal.wait)
        })
    }
}
