//! Gateways that share one Redis act as one.

use std::time::{Duration, Instant};

use super::*;

fn with_capacity(mock: &Mock, capacity: u32) -> String {
    mock.model("m", "openai") + &format!("capacity = {capacity}\n") + &key_block("ann")
}

#[tokio::test]
async fn three_gateways_admit_exactly_what_one_limit_allows_also_after_one_dies() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let limit = "[rate_limit]\nglobal = { requests_per_minute = 1, burst = 50 }";
    let gateways: [_; 3] = replicas(&redis, &config(&mock, limit)).await;
    assert_eq!(served(&gateways, 10).await, 30);
    gateways[2].signal(Signal::KILL);
    assert_eq!(served(&gateways[..2], 30).await, 20);
    assert_eq!(mock.count(), 50);
}

#[tokio::test]
async fn admission_is_one_script() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let limits = "requests_per_minute = 1\nburst = 20\n[rate_limit]\n\
        global.requests_per_minute = 99\nper_ip.requests_per_minute = 99";
    // With no price there is no spending, whose report could come in late and be counted.
    let config = mock.model("m", "openai") + &key_block("ann") + limits;
    let gateways: [_; 3] = replicas(&redis, &config).await;
    assert_eq!(served(&gateways, 20).await, 20);
    let began = Instant::now();
    redis.query("CONFIG RESETSTAT").await;
    assert_eq!(served(&gateways, 20).await, 0);
    let statistics = redis.query("INFO commandstats").await;
    let calls = statistics.split("cmdstat_evalsha:calls=").nth(1).unwrap();
    let calls: u64 = calls.split(',').next().unwrap().parse().unwrap();
    let heartbeats = 3 * (began.elapsed().as_secs() + 1);
    assert!((60..=60 + heartbeats).contains(&calls), "{calls}");
}

#[tokio::test]
async fn capacity_holds_across_gateways_and_a_dead_ones_slots_come_back() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let gateways: [_; 3] = replicas(&redis, &with_capacity(&mock, 3)).await;
    mock.always(Turn::text("Slow.").at(Point::Head, Fault::DelayMs(30)));
    assert_eq!(served(&gateways, 15).await, 45);
    assert_eq!(mock.peak_concurrency(), 3);

    let _of_the_living = occupy(&mock, &gateways[0]).await;
    let _of_the_dead = [occupy(&mock, &gateways[2]).await, occupy(&mock, &gateways[2]).await];
    gateways[2].signal(Signal::KILL);
    let killed = Instant::now();
    assert_eq!(served(&gateways[..2], 15).await, 30);
    assert!(killed.elapsed() < Duration::from_secs(12), "{:?}", killed.elapsed());
    // By now the living stream is older than a lease, and must still be counted.
    pause(1500).await;
    assert_eq!(served(&gateways[1..2], 15).await, 15);
    assert_eq!(mock.peak_concurrency(), 3);
}

#[tokio::test]
async fn a_busy_gateway_does_not_starve_another_of_a_model() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let gateways: [_; 2] = replicas(&redis, &with_capacity(&mock, 1)).await;
    mock.always(Turn::text("Slow.").at(Point::Head, Fault::DelayMs(100)));
    let crowd: Vec<_> = (0..40).map(|_| ask(&gateways[0]).spawn()).collect();
    mock.wait_for_requests(2).await;
    ask(&gateways[1]).send().await.answer();
    assert!(mock.count() < 20, "{}", mock.count());
    crowd.iter().for_each(|call| call.abort());
}

#[tokio::test]
async fn a_model_that_is_full_elsewhere_falls_back_until_it_has_room() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let rule = rule_block("all", "m") + "fallback_model = 'spare'\n";
    let [one, other] =
        replicas(&redis, &(with_capacity(&mock, 1) + &echo_block("spare") + &rule)).await;
    let stream = occupy(&mock, &one).await;
    assert_eq!(ask(&other).send().await.header("x-agentrouter-fallback"), Some("full"));
    drop(stream);
    eventually("the model", async || ask(&other).send().await.served_by() == "m").await;
}

#[tokio::test]
async fn a_keys_slots_and_held_money_are_shared_and_outlive_no_gateway() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let limits = "max_concurrent = 1\nbudget.usd = 1";
    let [one, other] = replicas(&redis, &config(&mock, limits)).await;
    let _stream = occupy(&mock, &one).await;
    ask(&other).send().await.error(429);
    one.signal(Signal::KILL);
    until_served(ask(&other)).await;
}

#[tokio::test]
async fn redis_is_reached_by_url_with_tls_and_a_password() {
    let files = Setup::new("").file("cert", &CERTIFICATE.pem).file("key", &CERTIFICATE.key_pem);
    let (mock, port) = (Mock::start().await, ClosedPort::reserve());
    let arguments = format!(
        "--requirepass p@ss/word --tls-port {} --tls-auth-clients no --tls-cert-file {} --tls-key-file {}",
        port.addr.port(),
        files.path("cert").display(),
        files.path("key").display()
    );
    let redis = Redis::start_with(&arguments.split(' ').collect::<Vec<_>>()).await;
    let setup = |password: &str| {
        let url = format!("rediss://:{password}@{}/3", port.addr);
        Setup::new(&config(
            &mock,
            &format!("requests_per_minute = 1\n[cluster]\nredis.url = '{url}'"),
        ))
    };

    for bad in [setup("p%40ss%2Fword"), setup("wrong-password").trusting_mocks()] {
        let output = bad.run(&["--validate"]).await;
        assert_mentions(&output.text(), &["cluster.redis", "does not answer"]);
        assert!(!output.text().contains("word@"), "{output:?}");
    }
    let gateway = setup("p%40ss%2Fword").trusting_mocks().start().await;
    ask(&gateway).send().await.answer();
    assert_mentions(&redis.query("AUTH p@ss/word\r\nSELECT 3\r\nKEYS *").await, &["key:ann"]);
}
