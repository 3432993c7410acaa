//! What a long history takes of a key's limits, of memory and of the store.

use super::responses::{follow, id_of};
use super::*;

const LIMIT: u64 = 100_000;

fn metered_key() -> String {
    key_block("ann") + &format!("tokens_per_minute = {LIMIT}\n")
}

/// In thousands of tokens, with what little the key has used.
async fn reserved(request: Request) -> u64 {
    let reply = request.bearer("secret-of-ann").send().await;
    reply.answer();
    (LIMIT - reply.header("x-ratelimit-remaining-tokens").unwrap().parse::<u64>().unwrap()) / 1000
}

#[tokio::test]
async fn a_request_reserves_for_its_stored_history_unless_it_replaces_it() {
    on_both_stores(&metered_key(), async |gateway, _| {
        let (long, short) = ("x".repeat(40_000), Conversation::new("m").user("More"));
        let turn = |conversation| in_session(gateway, "s", Api::Chat, &conversation);
        assert_eq!(reserved(turn(Conversation::new("m").user(&long))).await, 10);
        assert_eq!(reserved(turn(short.clone())).await, 10);
        let whole = short.with(Message::new(Role::Assistant, "No.")).user("Please");
        assert_eq!(reserved(turn(whole)).await, 0);

        let id = id_of(follow(gateway, "m", &Value::Null, &long).bearer("secret-of-ann")).await;
        assert_eq!(reserved(follow(gateway, "m", &id, "More")).await, 10);
    })
    .await;
}

#[tokio::test]
async fn no_more_history_is_reserved_than_the_model_can_take() {
    let mock = Mock::start().await;
    let model = mock.model("m", "openai") + "context_window = 3000\non_overflow = 'truncate'";
    let gateway = Gateway::start(&(model + HISTORY + &metered_key())).await;
    let long = (0..40).fold(Conversation::new("m"), |all, _| all.user(&"x".repeat(1000)));
    for (conversation, expected) in [(long, 10), (Conversation::new("m").user("More"), 3)] {
        assert_eq!(reserved(in_session(&gateway, "s", Api::Chat, &conversation)).await, expected);
    }
}

#[tokio::test]
async fn a_request_reserves_for_the_history_that_its_upstream_holds() {
    let mock = Mock::start().await;
    let model = mock.model("m", "openai") + "apis = ['responses']\n";
    let gateway = Gateway::start(&(model + &key_block("ann") + "tokens_per_minute = 1000")).await;
    let ask = |previous| follow(&gateway, "m", previous, "Hi").bearer("secret-of-ann");
    mock.once(Turn::text("Long.").usage(Usage::new(300, 100)));
    let id = id_of(ask(&Value::Null)).await;
    assert_mentions(&ask(&id).send().await.error(429).message, &["needs about 9"]);
}

#[tokio::test]
async fn large_histories_share_the_memory_for_bodies() {
    let server = "[server]\nmax_body_bytes = 3000000\nmax_total_body_bytes = 3000000";
    on_both_stores(server, async |gateway, mock| {
        say(gateway, "s", &"x".repeat(2_700_000)).await;
        let gate = Gate::default();
        mock.once(Turn::text("Late.").held(Point::Head, &gate));
        let turn = || gateway.chat("m", "More").header("x-session-id", "s");
        let first = turn().spawn();
        mock.wait_for_requests(2).await;
        assert_eq!(turn().send().await.error(503).code, "gateway_busy");
        gate.open();
        first.await.unwrap().answer();
        turn().send().await.answer();
    })
    .await;
}

#[tokio::test]
async fn a_tool_loop_cannot_grow_without_end() {
    on_both_stores("[server]\nmax_body_bytes = 10000", async |gateway, mock| {
        let (start, result) = (|| Conversation::new("m").tool("weather"), "x".repeat(6000));
        let send =
            async |conversation| in_session(gateway, "s", Api::Chat, &conversation).send().await;
        mock.once(weather_call("a")).once(weather_call("b")).once(weather_call("c"));
        send(start().user("Go")).await.answer();
        for call in ["a", "b"] {
            send(start().result(call, &result)).await.answer();
        }
        assert_mentions(
            &send(start().result("c", "rain")).await.error(413).message,
            &["tool loop"],
        );
        send(start().user("Stop")).await.answer();
    })
    .await;
}

#[tokio::test]
async fn a_chain_and_its_retries_are_appended_to_and_not_copied() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let gateway = Gateway::start(&(mock.model("m", "openai") + HISTORY + &cluster(&redis))).await;
    let (mut id, text) = (Value::Null, "x".repeat(100));
    for number in 0..50 {
        if number % 5 == 4 {
            id_of(follow(&gateway, "m", &id, "An answer that is not taken")).await;
        }
        id = id_of(follow(&gateway, "m", &id, &text)).await;
    }
    assert_eq!(heard(&mock).len(), 99);
    let count = "EVAL \"local n = 0 for _, key in ipairs(redis.call('KEYS', '*:log:*')) do \
        n = n + redis.call('LLEN', key) end return n\" 0";
    // A turn and a bookmark for each response.
    assert_mentions(&redis.query(count).await, &[":120\r"]);
}

#[tokio::test]
async fn a_turn_that_redis_got_twice_is_sent_once() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    answer_with_re(&mock);
    let gateway = Gateway::start(&(mock.model("m", "openai") + HISTORY + &cluster(&redis))).await;
    say(&gateway, "s", "a").await;
    let again = "EVAL \"local n = 0 for _, key in ipairs(redis.call('KEYS', '*:log:*')) do \
        n = n + redis.call('RPUSH', key, redis.call('LINDEX', key, -1)) end return n\" 0";
    assert_mentions(&redis.query(again).await, &[":4\r"]);
    say(&gateway, "s", "b").await;
    assert_eq!(heard(&mock), ["a", "re a", "b"]);
}
