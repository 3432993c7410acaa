//! A cluster whose Redis is frozen, gone, or back with nothing.

use std::time::{Duration, Instant};

use super::*;

async fn recovered(gateways: &[Gateway]) {
    for gateway in gateways {
        gateway.logged("Redis is answering again").await;
    }
}

#[tokio::test]
async fn a_frozen_redis_leaves_local_limits_and_delays_no_more_requests() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let bob = key_block("bob") + "requests_per_minute = 1\n";
    let model = mock.model("m", "openai") + "capacity = 9\n";
    let config = model + &bob + &key_block("ann") + "requests_per_minute = 1\nburst = 25\n";
    let gateways: [_; 2] = replicas(&redis, &config).await;
    assert_eq!(served(&gateways[..1], 4).await, 4);
    redis.freeze();
    ask(&gateways[0]).send().await.answer();
    let began = Instant::now();
    for _ in 0..20 {
        ask(&gateways[0]).send().await.answer();
    }
    assert!(began.elapsed() < Duration::from_secs(5), "{:?}", began.elapsed());
    ask(&gateways[0]).send().await.error(429);

    gateways[1].logged("Redis is not answering").await;
    redis.thaw();
    recovered(&gateways).await;
    ask(&gateways[0]).bearer("secret-of-bob").send().await.answer();
    ask(&gateways[1]).bearer("secret-of-bob").send().await.error(429);
}

#[tokio::test]
async fn what_begins_while_redis_is_away_is_shared_when_it_comes() {
    let (mock, mut redis) = (Mock::start().await, Redis::start().await);
    redis.stop().await;
    let gateways: [_; 2] = replicas(&redis, &config(&mock, "max_concurrent = 1")).await;
    let stream = occupy(&mock, &gateways[0]).await;
    ask(&gateways[0]).send().await.error(429);
    ask(&gateways[1]).send().await.answer();

    redis.revive().await;
    eventually("a refusal", async || ask(&gateways[1]).send().await.status == 429).await;
    drop(stream);
    until_served(ask(&gateways[1])).await;
}

#[tokio::test]
async fn a_budget_is_rebuilt_from_the_ledgers_when_redis_loses_it() {
    let (mock, mut redis) = (Mock::start().await, Redis::start().await);
    mock.always(thirty_cents());
    let config = config(&mock, "budget.usd = 1.2");
    let [restarted, running] = replicas(&redis, &config).await;
    ask(&restarted).send().await.answer();
    let restarted = restarted.stop().await.start().await;
    ask(&restarted).send().await.answer();
    // The other gateway's reservation covers the rest, until its release has reached Redis.
    until_served(ask(&running)).await;

    redis.restart().await;
    eventually("all spending, counted once", async || {
        let total = "EVAL \"local key = redis.call('KEYS', '*spent*month*')[1] \
            return key and redis.call('HGET', key, 'total')\" 0";
        redis.query(total).await.contains("\n900000000\r")
    })
    .await;
    let [newcomer] = replicas(&redis, &config).await;
    until_served(ask(&newcomer)).await;
    assert_eq!(ask(&newcomer).send().await.error(429).code, "insufficient_quota");
    let probe = running.chat("unknown", "Hi").bearer(ANN);
    eventually("a refusal", async || probe.clone().send().await.status == 429).await;
}

#[tokio::test]
async fn a_connection_that_redis_closes_is_no_outage() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let gateways: [_; 2] =
        replicas(&redis, &config(&mock, "requests_per_minute = 1\nburst = 8")).await;
    assert_eq!(served(&gateways[..1], 8).await, 8);
    assert_eq!(served(&gateways[1..], 8).await, 0);
    redis.query("CLIENT KILL TYPE normal").await;
    assert_eq!(served(&gateways[1..], 8).await, 0);
}
