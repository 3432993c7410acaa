//! What a key or a team may use, and how much of it.

use std::sync::Arc;

use foldhash::HashMap;

use super::grants::Grants;
use crate::config::{self, Directory, Period, Rate, Secret};
use crate::store::{Account, Nanodollars, money};
use crate::telemetry::Name;

pub struct Terms {
    pub name: Arc<str>,
    pub label: Name,
    pub account: Arc<Account>,
    /// A key's rate overrides `rate_limit.per_key`.
    pub rate: Option<Rate>,
    pub tokens_per_minute: Option<u32>,
    pub max_concurrent: Option<u32>,
    pub budget: Option<(Period, Nanodollars)>,
    pub alert_url: Option<Secret>,
    pub(super) capture: Option<bool>,
    /// None allows every target.
    targets: Option<Arc<Grants>>,
}

/// A team is a set of terms that all of its keys count against together.
pub type Team = Terms;

/// Keys with the same `models` share one list, so that with thousands of keys it stays in the
/// CPU's cache.
pub(super) type SharedGrants<'a> = HashMap<&'a [String], Arc<Grants>>;

impl Terms {
    pub(super) fn new<'a>(
        given: config::Terms<'a>,
        account: Arc<Account>,
        directory: &Directory,
        shared: &mut SharedGrants<'a>,
    ) -> Self {
        let rate = |requests_per_minute| Rate { requests_per_minute, burst: given.burst };
        let targets = given.models.map(|names| {
            shared.entry(names).or_insert_with(|| Arc::new(Grants::new(names, directory))).clone()
        });
        Self {
            name: given.name.into(),
            label: Name::of(given.name),
            account,
            rate: given.requests_per_minute.map(rate),
            tokens_per_minute: given.tokens_per_minute,
            max_concurrent: given.max_concurrent,
            budget: given.budget.map(|budget| (budget.period, money::from_usd(budget.usd))),
            alert_url: given.budget.and_then(|budget| budget.alert_url.clone()),
            capture: given.capture,
            targets,
        }
    }

    /// Whether `models` allows a target by any of these names.
    pub(super) fn allows(&self, names: &[&str]) -> bool {
        self.targets.as_ref().is_none_or(|targets| names.iter().any(|name| targets.allow(name)))
    }

    /// What is left of its own budget, in dollars. It is never below zero.
    pub fn own_budget_left(&self) -> Option<f64> {
        let (period, most) = self.budget?;
        Some(money::to_usd((most - self.account.spent(period)).max(0)))
    }
}
