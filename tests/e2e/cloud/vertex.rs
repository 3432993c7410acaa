//! Gemini and Claude on Vertex AI.

use super::*;

const VERSIONED: &str = "claude-haiku-4-5@20251001";

#[tokio::test]
async fn every_client_finishes_a_tool_loop() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config =
        block("gemini", "vertex", GEMINI, &mock) + &block("claude", "vertex", VERSIONED, &mock);
    let config = config + &block("older", "vertex", "gemini-2.5-flash", &mock);
    let gateway = with_service_account(&config, &issuer).start().await;
    assert_tool_loops(&gateway, &mock, "gemini").await;
    assert_tool_loops(&gateway, &mock, "older").await;
    assert_tool_loops(&gateway, &mock, "claude").await;
    assert_eq!(issuer.paths(), ["/token"]);
}

#[tokio::test]
async fn messages_are_relayed_and_counted() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config =
        format!("[[providers]]\nname = 'vertex'\nregion = 'us-east5'\nendpoint = '{}'\n", mock.url);
    let gateway = with_service_account(&config, &issuer).start().await;
    let models = "/v1/projects/keyed-project/locations/us-east5/publishers/anthropic/models";
    let mut body = messages(&format!("vertex/{VERSIONED}"));
    body["novelty"] = 1.into();
    let mark = json!({ "type": "ephemeral", "scope": "global" });
    body["system"] = json!([{ "type": "text", "text": "Be brief.", "cache_control": mark }]);

    let request = gateway.post("/v1/messages", &body).header("anthropic-version", "2023-06-01");
    let reply = request
        .header("anthropic-beta", "prompt-caching-scope-2026-01-05,novel-2027-01-01")
        .send()
        .await;

    assert_eq!(reply.answer().text, Mock::GREETING);
    let got = mock.last();
    assert_eq!(got.path, format!("{models}/{VERSIONED}:rawPredict"));
    assert_eq!(
        (&got.body["anthropic_version"], &got.body["novelty"]),
        (&json!("vertex-2023-10-16"), &json!(1))
    );
    assert_eq!(got.header("anthropic-beta"), Some("novel-2027-01-01"));
    assert_eq!(got.body["system"][0]["cache_control"], json!({ "type": "ephemeral" }));

    mock.once(Turn::text("").usage(Usage::new(4321, 0)));
    let count = gateway.post("/v1/messages/count_tokens", &body).send().await;
    assert_eq!(count.json()["input_tokens"], 4321);
    let got = mock.last();
    assert_eq!(
        (got.path, &got.body["model"]),
        (format!("{models}/count-tokens:rawPredict"), &json!(VERSIONED))
    );
}

#[tokio::test]
async fn relayed_contents_get_their_roles_and_lose_the_ids_that_are_refused() {
    let (mock, issuer) = (Mock::start().await, Issuer::start().await);
    let config =
        block("new", "vertex", GEMINI, &mock) + &block("old", "vertex", "gemini-2.5-flash", &mock);
    let gateway = with_service_account(&config, &issuer).start().await;
    let result = json!({ "id": "c1", "name": "now", "response": { "output": "Noon." } });
    let body = json!({ "contents": [
        { "parts": [{ "text": "Go" }] },
        { "role": "model", "parts": [{ "functionCall": { "id": "c1", "name": "now", "args": {} } }] },
        { "role": "function", "parts": [{ "functionResponse": result }] },
    ] });
    for (model, id) in [("new", json!("c1")), ("old", Value::Null)] {
        let path = format!("/v1beta/models/{model}:generateContent");

        let reply = gateway.post(&path, &body).send().await;

        assert_eq!(reply.status, 200, "{reply:?}");
        let got = mock.last();
        let turns = &got.body["contents"];
        assert_eq!([&turns[0]["role"], &turns[2]["role"]], [&json!("user"); 2]);
        assert_eq!(turns[1]["parts"][0]["functionCall"]["id"], id);
        assert_eq!(turns[2]["parts"][0]["functionResponse"]["id"], id);
    }
}

#[tokio::test]
async fn what_only_vertex_lacks_goes_to_the_next_candidate() {
    let (mock, backup) = (Mock::start().await, Mock::start().await);
    let issuer = Issuer::start().await;
    for (id, complaint) in [
        (GEMINI, "Invalid JSON payload received. Unknown name \"store\": Cannot find field."),
        (VERSIONED, "novelty: Extra inputs are not permitted"),
        (VERSIONED, "Unexpected value(s) `novel-2027-01-01` for the `anthropic-beta` header."),
    ] {
        let config = block("main", "vertex", id, &mock)
            + &backup.model("backup", "openai")
            + &fallback_block();
        let gateway = with_service_account(&config, &issuer).start().await;
        mock.always(Turn::error_saying(400, complaint));
        assert_eq!(gateway.chat("main", "Hi").send().await.served_by(), "backup", "{complaint}");
    }
}
