//! One suite for both places where limits are counted.

use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::civil::date;

use super::*;

use crate::period::today;
use crate::redis::Redis;
use agentrouter_config::Rate;

macro_rules! in_both_stores {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn in_memory() {
                $test(&Memory::default(), async || {}).await;
            }

            #[tokio::test]
            async fn in_redis() {
                let server = agentrouter_harness::Redis::start().await;
                let addr = Some(server.addr().to_string());
                let redis = Redis::new(&agentrouter_config::Redis { addr, ..Default::default() });
                let cluster = Cluster::new(redis.unwrap(), "run");
                $test(&*cluster, async || cluster.flush().await).await;
            }
        }
    )*};
}

in_both_stores!(
    a_bucket_gives_its_burst_and_then_refills,
    a_refusal_charges_nothing,
    tokens_are_corrected_to_what_was_used,
    a_debit_larger_than_the_bucket_waits_for_a_full_one,
    a_budget_counts_what_is_spent_and_what_is_reserved,
    callers_have_separate_buckets
);

fn key() -> Claim {
    Claim {
        id: 0,
        address: Ipv4Addr::LOCALHOST.into(),
        holder: Some(Holder::Key(Limits::new("run", None).account("a:b {c}", &[0; 32]))),
        debits: [None; 4],
        max_concurrent: None,
        budget: None,
        cost: None,
        today: today(),
        team: None,
    }
}

fn requests(requests_per_minute: u32, burst: u32) -> Option<Debit> {
    Some(Debit::request(Rate { requests_per_minute, burst: Some(burst) }))
}

fn with_tokens(claim: &Claim, amount: u32) -> Claim {
    Claim { debits: [None, None, None, Some(Debit::tokens(600, amount))], ..claim.clone() }
}

async fn ask(store: &impl Backend, claim: &Claim) -> Result<Claim, Refusal> {
    let claim = Claim { id: fastrand::u64(..), ..claim.clone() };
    let state = store.reserve(&claim).await.expect("the store answers");
    claim.refusal(&state).map_or(Ok(claim), Err)
}

fn settle(store: &impl Backend, claim: &Claim, tokens: u64) {
    store.correct(claim, tokens);
    store.release(claim);
}

async fn refusal(store: &impl Backend, claim: &Claim) -> Refusal {
    ask(store, claim).await.err().expect("a refusal")
}

async fn a_bucket_gives_its_burst_and_then_refills(store: &impl Backend, _: impl AsyncFn()) {
    let slow = Claim { debits: [requests(2, 3), None, None, None], ..key() };
    for _ in 0..3 {
        ask(store, &slow).await.unwrap();
    }
    let Refusal { limit, wait, .. } = refusal(store, &slow).await;
    assert!(limit == Limit::Global && (25..=30).contains(&wait.as_secs()), "{limit:?} {wait:?}");

    // As after a reload: the new rate applies at once, and the old burst is not owed.
    let fast = Claim { debits: [requests(600, 1), None, None, None], ..key() };
    tokio::time::sleep(Duration::from_millis(110)).await;
    ask(store, &fast).await.unwrap();
}

async fn a_refusal_charges_nothing(store: &impl Backend, settled: impl AsyncFn()) {
    let debits = [requests(1, 2), requests(1, 2), requests(1, 2), Some(Debit::tokens(600, 290))];
    let claim = Claim { debits, max_concurrent: Some(1), ..key() };
    let first = ask(store, &claim).await.unwrap();
    for _ in 0..5 {
        assert_eq!(refusal(store, &claim).await.limit, Limit::Concurrency);
    }
    settle(store, &first, 290);
    settled().await;
    let second = ask(store, &claim).await.unwrap();
    settle(store, &second, 0);
    settled().await;
    refusal(store, &claim).await;
    ask(store, &Claim { debits: [None; 4], ..claim }).await.unwrap();
}

async fn tokens_are_corrected_to_what_was_used(store: &impl Backend, settled: impl AsyncFn()) {
    let claim = with_tokens(&key(), 500);
    let first = ask(store, &claim).await.unwrap();
    assert_eq!(refusal(store, &claim).await.limit, Limit::Tokens);
    settle(store, &first, 50);
    settled().await;
    settle(store, &ask(store, &claim).await.unwrap(), 1150);
    settled().await;
    let wait = refusal(store, &with_tokens(&claim, 100)).await.wait;
    assert!((65..=70).contains(&wait.as_secs()), "{wait:?}");
}

async fn a_debit_larger_than_the_bucket_waits_for_a_full_one(
    store: &impl Backend,
    _: impl AsyncFn(),
) {
    let (small, large) = (with_tokens(&key(), 5), 6000);
    ask(store, &small).await.unwrap();
    let large = with_tokens(&small, large);
    let wait = refusal(store, &large).await.wait;
    assert!(wait <= Duration::from_millis(500), "{wait:?}");
    tokio::time::sleep(wait + Duration::from_millis(5)).await;
    ask(store, &large).await.unwrap();
    assert!(refusal(store, &small).await.wait > Duration::from_secs(530));
}

async fn a_budget_counts_what_is_spent_and_what_is_reserved(
    store: &impl Backend,
    settled: impl AsyncFn(),
) {
    let today = date(2031, 12, 31);
    let claim = Claim { budget: Some((Period::Month, 100)), cost: Some(60), today, ..key() };
    let account = claim.account().unwrap();
    let both = [ask(store, &claim).await.unwrap(), ask(store, &claim).await.unwrap()];
    assert_eq!(refusal(store, &claim).await.limit, Limit::Reserved);
    account.spend(99, today.first_of_month());
    both.iter().for_each(|taken| settle(store, taken, 0));
    settled().await;
    settle(store, &ask(store, &claim).await.unwrap(), 0);
    account.spend(1, today);
    settled().await;
    assert_eq!(refusal(store, &claim).await.limit, Limit::Budget(Period::Month));
    ask(store, &Claim { budget: Some((Period::Day, 100)), ..claim.clone() }).await.unwrap();
    ask(store, &Claim { today: date(2032, 1, 1), ..claim.clone() }).await.unwrap();
}

async fn callers_have_separate_buckets(store: &impl Backend, _: impl AsyncFn()) {
    let caller = |address: u8, token: u8| Claim {
        address: Ipv4Addr::new(192, 0, 2, address).into(),
        holder: Some(Holder::Token([token; 32])),
        debits: [None, requests(1, 1), requests(1, 1), None],
        ..key()
    };
    ask(store, &caller(1, 1)).await.unwrap();
    assert_eq!(refusal(store, &caller(1, 2)).await.limit, Limit::Address);
    assert_eq!(refusal(store, &caller(2, 1)).await.limit, Limit::Requests);
    ask(store, &caller(2, 2)).await.unwrap();
}
