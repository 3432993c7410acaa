//! A key's limits on tokens and concurrency.

use super::*;

fn number(reply: &Reply, header: &str) -> u64 {
    reply.header(&format!("x-ratelimit-{header}")).expect(header).parse().unwrap()
}

#[tokio::test]
async fn headers_show_the_tightest_request_limit_and_the_tokens() {
    let limits = "requests_per_minute = 50\ntokens_per_minute = 6000\n\
        [rate_limit]\nglobal = { requests_per_minute = 1, burst = 2 }";
    let (_mock, gateway) = with_limits(limits).await;
    let first = ask(&gateway).send().await;
    assert_eq!(["limit-requests", "remaining-requests"].map(|name| number(&first, name)), [1, 1]);
    assert_eq!(first.header("x-ratelimit-reset-requests"), Some("60s"));
    assert_eq!(number(&first, "limit-tokens"), 6000);
    assert!((5400..5500).contains(&number(&first, "remaining-tokens")), "{first:?}");
    ask(&gateway).send().await.answer();
    let refused = ask(&gateway).send().await;
    assert_eq!((refused.status, number(&refused, "remaining-requests")), (429, 0));
}

#[tokio::test]
async fn tokens_are_settled_from_the_providers_count() {
    let (mock, gateway) = with_limits("tokens_per_minute = 1000").await;
    for _ in 0..5 {
        ask(&gateway).send().await.answer();
    }
    mock.once(Turn::text("Long.").usage(Usage::new(1000, 500)));
    ask(&gateway).send().await.answer();
    let refused = ask(&gateway).send().await;
    assert_mentions(&refused.error(429).message, &["tokens per minute"]);
    assert!((50..=70).contains(&refused.retry_after()), "{refused:?}");
}

#[tokio::test]
async fn output_that_a_client_hung_up_on_counts_against_its_tokens() {
    let (mock, gateway) = with_limits("tokens_per_minute = 1000").await;
    mock.once(Turn::text(&("x".repeat(8000) + " unsent")).at(Point::AfterOutput, Fault::Hang));
    gateway.chat_stream("m", "Hi").bearer(ANN).open().await.until("xxx").await;
    gateway.logged("estimated=true").await;
    assert_mentions(&ask(&gateway).send().await.error(429).message, &["tokens per minute"]);
}

#[tokio::test]
async fn neither_an_image_nor_a_large_output_limit_is_reserved_in_full() {
    let (_mock, gateway) = with_limits("tokens_per_minute = 10000").await;
    let url = format!("data:image/png;base64,{}", "QUJD".repeat(100_000));
    let content = json!([{ "type": "image_url", "image_url": { "url": url } }]);
    let messages = json!([{ "role": "user", "content": content }]);
    let body = json!({ "model": "m", "max_tokens": 128_000, "messages": messages });
    let reply = gateway.post("/v1/chat/completions", &body).bearer(ANN).send().await;
    assert!((8400..8500).contains(&number(&reply, "remaining-tokens")), "{reply:?}");
}

#[tokio::test]
async fn a_refusal_for_concurrency_spends_no_requests_and_hanging_up_frees_the_slot() {
    let (mock, gateway) = with_limits("max_concurrent = 1\nrequests_per_minute = 2").await;
    let stream = occupy(&mock, &gateway).await;
    for _ in 0..5 {
        assert_mentions(&ask(&gateway).send().await.error(429).message, &["concurrent"]);
    }
    drop(stream);
    gateway.logged("estimated=true").await;
    ask(&gateway).send().await.answer();
}

#[tokio::test]
async fn every_kind_of_failure_gives_back_the_slot_and_the_tokens() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let silent = Mock::start().await;
    silent.always(Turn::text("Late.").at(Point::Head, Fault::Hang));
    let models = mock.model("m", "openai") + "retry.attempts = 0\n";
    let models = models + &silent.model("silent", "openai") + "timeout_ms = 200\n";
    let config = models + &key_block("ann") + "max_concurrent = 1\ntokens_per_minute = 600\n";
    for cluster in [String::new(), cluster_block(&redis)] {
        let gateway = Gateway::start(&(config.clone() + &cluster)).await;
        gateway.chat("silent", "Hi").bearer(ANN).send().await.error(504);
        for (turn, status) in [(Turn::error(500), 502), (Turn::error(400), 400)] {
            mock.once(turn);
            ask(&gateway).send().await.error(status);
        }
        gateway.chat("unknown", "Hi").bearer(ANN).send().await.error(404);
        ask(&gateway).send().await.answer();
    }
}

#[tokio::test]
async fn requests_in_flight_and_used_quota_carry_over_a_reload() {
    let (mock, gateway) = with_limits("requests_per_minute = 1\nburst = 2").await;
    let stream = occupy(&mock, &gateway).await;
    gateway
        .setup
        .rewrite_config(&config(&mock, "requests_per_minute = 1\nburst = 2\nmax_concurrent = 1"));
    gateway.logged("config reloaded").await;
    ask(&gateway).send().await.error(429);
    drop(stream);
    until_served(ask(&gateway)).await;
    ask(&gateway).send().await.error(429);
}
