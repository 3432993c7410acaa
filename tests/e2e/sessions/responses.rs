//! `previous_response_id`.

use super::*;

fn follow(gateway: &Gateway, model: &str, previous: &Value, input: &str) -> Request {
    let body = json!({ "model": model, "input": input, "previous_response_id": previous });
    gateway.post(Api::Responses.path(), &body)
}

async fn id_of(request: Request) -> Value {
    let reply = request.send().await;
    reply.answer();
    match reply.is_stream() {
        true => reply.events().last().unwrap().json()["response"]["id"].clone(),
        false => reply.json()["id"].clone(),
    }
}

#[tokio::test]
async fn a_chain_goes_on_and_branches_without_inheriting_instructions() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        let first =
            json!({ "model": "claude", "input": "a", "instructions": "Once.", "stream": true });
        let a = id_of(gateway.post(Api::Responses.path(), &first)).await;
        let b = id_of(follow(gateway, "claude", &a, "b")).await;
        let c = id_of(follow(gateway, "claude", &a, "c")).await;
        assert_eq!(heard(mock), ["a", "re a", "c"]);

        for (model, previous, text) in [("claude", b, "b"), ("m", c, "c")] {
            id_of(follow(gateway, model, &previous, "d")).await;
            assert_eq!(heard(mock), ["a", "re a", text, &format!("re {text}"), "d"]);
            assert!(!mock.last().text.contains("previous_response_id"));
        }
    })
    .await;
}

#[tokio::test]
async fn a_response_from_a_session_brings_that_session_and_leaves_it_alone() {
    on_both_stores("", async |gateway, mock| {
        answer_with_re(mock);
        let turn = |text| follow(gateway, "claude", &Value::Null, text).header("x-session-id", "s");
        id_of(turn("a")).await;
        let b = id_of(turn("b")).await;
        id_of(follow(gateway, "claude", &b, "aside")).await;
        assert_eq!(heard(mock), ["a", "re a", "b", "re b", "aside"]);
        id_of(turn("c")).await;
        assert_eq!(heard(mock), ["a", "re a", "b", "re b", "c"]);
    })
    .await;
}

#[tokio::test]
async fn an_unstored_response_and_another_keys_are_not_found() {
    on_both_stores(&(key_block("ann") + &key_block("bob")), async |gateway, mock| {
        for (model, store, reader) in
            [("claude", false, "ann"), ("claude", true, "bob"), ("m", true, "bob")]
        {
            let body = json!({ "model": model, "input": "private", "store": store });
            let id =
                id_of(gateway.post(Api::Responses.path(), &body).bearer("secret-of-ann")).await;
            let calls = mock.count();

            let reply = follow(gateway, model, &id, "b")
                .bearer(&format!("secret-of-{reader}"))
                .send()
                .await;

            assert_eq!(reply.error(400).code, "previous_response_not_found");
            assert_eq!(mock.count(), calls);
        }
    })
    .await;
}

#[tokio::test]
async fn a_long_chain_is_appended_to_and_not_copied() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let gateway = Gateway::start(&(mock.model("m", "openai") + HISTORY + &cluster(&redis))).await;
    let (mut id, text) = (Value::Null, "x".repeat(100));
    for _ in 0..60 {
        id = id_of(follow(&gateway, "m", &id, &text)).await;
    }
    assert_eq!(heard(&mock).len(), 119);
    let count = "EVAL \"local n = 0 for _, key in ipairs(redis.call('KEYS', '*:log:*')) do \
        n = n + redis.call('LLEN', key) end return n\" 0";
    // A turn and a bookmark for each response.
    assert_mentions(&redis.query(count).await, &[":120\r"]);
}

#[tokio::test]
async fn with_history_off_only_an_upstream_that_stores_serves_it_and_only_to_its_owner() {
    let mock = Mock::start().await;
    let replica = |name| mock.model(name, "openai") + "apis = ['responses']\ngroup = 'native'\n";
    let config = [
        mock.model("plain", "openai"),
        replica("a"),
        replica("b"),
        key_block("ann"),
        key_block("bob"),
    ];
    let gateway = Gateway::start(&config.concat()).await;
    let ask = |model, previous, key| follow(&gateway, model, previous, "Hi").bearer(key);
    let first = ask("native", &Value::Null, "secret-of-ann").send().await;
    let id = &first.json()["id"];

    for _ in 0..3 {
        assert_eq!(ask("native", id, "secret-of-ann").send().await.served_by(), first.served_by());
        assert_eq!(&mock.last().body["previous_response_id"], id);
    }
    let error = ask("native", id, "secret-of-bob").send().await.error(400);
    assert_eq!(error.code, "previous_response_not_found");
    let error = ask("plain", id, "secret-of-ann").send().await.error(400);
    assert_mentions(&error.message, &["previous_response_id", "sessions.history"]);
}
