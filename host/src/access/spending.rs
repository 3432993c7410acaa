//! What a key or a team has spent, as its holder and the admins are told.

use serde::Serialize;

use super::terms::Terms;
use crate::config::Period;
use crate::store::{Limits, to_usd};

#[derive(Serialize)]
pub struct Spent {
    /// The budget's period, or the month.
    period: Period,
    /// None if calls were made and none of them had a price.
    cost_usd: Option<f64>,
    /// The cost leaves out calls whose price is unknown.
    unpriced: bool,
    budget_usd: Option<f64>,
    budget_left: Option<f64>,
}

impl Terms {
    pub fn spent(&self, limits: &Limits) -> Spent {
        let period = self.budget.map_or(Period::Month, |(period, _)| period);
        let cost = self.account.spent(period);
        let unpriced = limits.has_unpriced(&self.account, period);
        Spent {
            period,
            cost_usd: (cost > 0 || !unpriced).then(|| to_usd(cost)),
            unpriced,
            budget_usd: self.budget.map(|(_, most)| to_usd(most)),
            budget_left: self.own_budget_left(),
        }
    }
}
