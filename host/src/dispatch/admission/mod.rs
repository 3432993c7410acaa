//! Admission: a request takes its share of the limits once, and each of its calls reserves money.

pub mod budget;

use std::cell::LazyCell;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use http::StatusCode;

use super::allowance::Allowance;
use super::exchange::Exchange;
use crate::access::{Caller, Terms};
use crate::config::{Rate, RateLimit};
use crate::core::error::{Error, Result};
use crate::core::request::{Request, expected_usage};
use crate::store::{Claim, Debit, Holder, Limit, Refusal, Usage, earliest_today};

/// Takes the request's share of every limit, or of none. Money is reserved later, for each call.
/// `earlier` is the size in tokens of the turns that the request continues.
pub async fn reserve_limits(
    exchange: &Exchange,
    request: &Request,
    caller: &Caller,
    earlier: u32,
) -> Result<()> {
    let rates = &exchange.snapshot.config.rate_limit;
    if rates.global.or(rates.per_ip).or(rates.per_key).is_none() && caller.key.is_none() {
        return Ok(());
    }
    let claim = claim(rates, request, caller, earlier);
    let debits = [claim.debits, claim.team.as_ref().map_or([None; 4], |team| team.debits)];
    let (standing, outcome) = exchange.snapshot.limits.admit(claim).await;
    let tightest = |buckets: Range<usize>| {
        let both = debits.iter().zip(&standing);
        let all =
            both.flat_map(|(debits, state)| buckets.clone().map(|at| (debits[at], state.used[at])));
        let taken = |debit: Debit| if outcome.is_ok() { debit.amount } else { 0.0 };
        let all = all.filter_map(|(debit, used)| debit.map(|debit| (debit, used + taken(debit))));
        all.min_by_key(|(debit, used)| (debit.capacity - used) as u64)
    };
    let allowance = Allowance([tightest(0..3), tightest(3..4)]);
    let tokens = debits[0][3].or(debits[1][3]);
    exchange.note(|record| {
        record.earlier_tokens = earlier;
        record.allowance = allowance;
        record.reservation = Some(outcome.map_err(|refusal| refuse(refusal, tokens))?);
        Ok(())
    })
}

fn claim(rates: &RateLimit, request: &Request, caller: &Caller, earlier_tokens: u32) -> Claim {
    let (key, holder) = (caller.key.as_deref(), caller.holder());
    let needed = LazyCell::new(|| {
        let Usage { input_tokens, output_tokens, .. } = expected_usage(request);
        input_tokens.saturating_add(earlier_tokens).saturating_add(output_tokens)
    });
    let part = |holder, terms: Option<&Terms>, rates: [Option<Rate>; 3]| {
        let [global, address, requests] = rates.map(|rate| rate.map(Debit::request));
        let tokens = terms.and_then(|it| it.tokens_per_minute).map(|it| Debit::tokens(it, *needed));
        Claim {
            id: fastrand::u64(..),
            address: network(caller.address),
            holder,
            debits: [global, address, requests, tokens],
            max_concurrent: terms.and_then(|terms| terms.max_concurrent),
            // A spent key that could reach no model is refused here, before it uses up anything else.
            budget: key.filter(|key| !key.has_free_model).and(terms).and_then(|it| it.budget),
            cost: None,
            today: earliest_today(),
            team: None,
        }
    };
    let team = key.and_then(|key| key.team.as_deref()).map(|team| {
        part(Some(Holder::Key(team.account.clone())), Some(team), [None, None, team.rate])
    });
    let own_rate = key.and_then(|key| key.rate).or(rates.per_key).filter(|_| holder.is_some());
    let own = part(holder, key.map(|key| &**key), [rates.global, rates.per_ip, own_rate]);
    Claim { team: team.filter(Claim::is_limited).map(Box::new), ..own }
}

/// The address under which limits count a client. For IPv6 that is its /64, because one subscriber
/// can use any address in it.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

fn refuse(refusal: Refusal, tokens: Option<Debit>) -> Error {
    let is_quota = matches!(refusal.limit, Limit::Budget(_));
    let code = if is_quota { "insufficient_quota" } else { "rate_limit_exceeded" };
    Error::refused(StatusCode::TOO_MANY_REQUESTS, code, explain(refusal, tokens))
        .with_retry_after(refusal.wait)
}

/// What the client is told of a refusal.
fn explain(Refusal { limit, is_teams, wait }: Refusal, tokens: Option<Debit>) -> String {
    let who = if is_teams { "team" } else { "key" };
    let own = format!("This {who}'s");
    let spent = |whose: &str, unit: &str| {
        let seconds = wait.as_secs_f64().max(0.1);
        format!("{whose} limit of {unit} per minute is spent. Try again in {seconds:.1}s.")
    };
    match limit {
        Limit::Global => spent("The gateway's", "requests"),
        Limit::Address => spent("This address's", "requests"),
        Limit::Requests => spent(&own, "requests"),
        Limit::Tokens => {
            let needed = tokens.map_or(0.0, |debit| debit.amount);
            format!("{} This request needs about {needed}.", spent(&own, "tokens"))
        }
        Limit::Concurrency => {
            format!("This {who} is at its limit of concurrent requests. Try again when one ends.")
        }
        Limit::Reserved => format!(
            "The rest of this {who}'s budget is reserved by its requests in flight. \
             Try again when one ends."
        ),
        Limit::Budget(period) => format!(
            "{own} budget for the {} (UTC) is spent. Ask the gateway's operator for more.",
            period.as_str()
        ),
    }
}
