//! `previous_response_id`.

use super::*;

pub fn follow(gateway: &Gateway, model: &str, previous: &Value, input: &str) -> Request {
    let body = json!({ "model": model, "input": input, "previous_response_id": previous });
    gateway.post(Api::Responses.path(), &body)
}

pub async fn id_of(request: Request) -> Value {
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

#[tokio::test]
async fn with_history_off_a_key_may_name_only_its_own_responses_even_after_a_restart() {
    let (mock, redis) = (Mock::start().await, Redis::start().await);
    let model = mock.model("m", "openai") + "apis = ['responses']\n";
    for store in [String::new(), cluster(&redis)] {
        let config = model.clone() + &key_block("ann") + &key_block("bob") + &store;
        let gateway = Gateway::start(&config).await;
        let id = id_of(follow(&gateway, "m", &Value::Null, "a").bearer("secret-of-ann")).await;
        let gateway = gateway.into_setup().start().await;
        let ask = |previous, key| follow(&gateway, "m", previous, "b").bearer(key).send();

        let (calls, unknown) = (mock.count(), json!("resp_from_elsewhere"));
        for (previous, key) in [(&id, "secret-of-bob"), (&unknown, "secret-of-ann")] {
            assert_eq!(ask(previous, key).await.error(400).code, "previous_response_not_found");
        }
        let misspelt = json!({ "model": "m", "input": "b", "Previous_Response_ID": id });
        let misspelt = gateway.post(Api::Responses.path(), &misspelt).bearer("secret-of-bob");
        assert_mentions(&misspelt.send().await.error(400).message, &["must be spelt"]);
        assert_eq!(mock.count(), calls);
        ask(&id, "secret-of-ann").await.answer();
    }
}

#[tokio::test]
async fn with_no_keys_and_no_history_the_upstream_judges_an_id_that_nobody_got_here() {
    let mock = Mock::start().await;
    let gateway = Gateway::start(&(mock.model("m", "openai") + "apis = ['responses']")).await;
    let id = id_of(follow(&gateway, "m", &json!("resp_from_elsewhere"), "a").bearer("ann")).await;
    assert_eq!(mock.last().body["previous_response_id"], "resp_from_elsewhere");
    follow(&gateway, "m", &id, "b").bearer("bob").send().await.error(400);
}
