//! The rate limits.

use std::net::{IpAddr, Ipv6Addr};
use std::time::Instant;

use http::StatusCode;
use smallvec::SmallVec;

use super::authenticate::Caller;
use super::exchange::Exchange;
use crate::api::Api;
use crate::error::{Error, Result};
use crate::request::Request;
use crate::store::Subject;

pub fn admit(exchange: &Exchange, request: &Request, caller: &Caller) -> Result<()> {
    let rates = &exchange.snapshot.config.rate_limit;
    let own_rate = caller.key.as_ref().and_then(|key| key.rate).or(rates.per_key);
    let limits = [
        rates.global.map(|rate| (Subject::Everyone, rate)),
        rates.per_ip.map(|rate| (Subject::Address(network(caller.address)), rate)),
        own_rate.and_then(|rate| Some((caller.identity()?, rate))),
    ];
    let limits: SmallVec<[_; 3]> = limits.into_iter().flatten().collect();
    if limits.is_empty() || request.api == Api::CountTokens {
        return Ok(());
    }
    exchange.gateway.lasting.buckets.take(&limits, Instant::now()).map_err(|(subject, wait)| {
        let whose = match subject {
            Subject::Everyone => "The gateway's",
            Subject::Address(_) => "This address's",
            Subject::Key(_) | Subject::Token(_) => "This key's",
        };
        let message = format!(
            "{whose} limit of requests per minute is spent. Try again in {:.1}s.",
            wait.as_secs_f64()
        );
        Error::refused(StatusCode::TOO_MANY_REQUESTS, "rate_limit_exceeded", message)
            .with_retry_after(wait)
    })
}

/// One IPv6 subscriber has a whole /64 to choose from.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
