//! `agentrouter explain` and `/api/explain`.

use super::*;

const RULES: &str = r#"
[[routing_rules]]
name = "last"
priority = -1
target_model = "spare"

[[routing_rules]]
name = "embeddings"
match = { path = "/v1/embeddings" }
target_model = "spare"

[[routing_rules]]
name = "long"
condition = "input_length > 1000"
target_model = "spare"

[[routing_rules]]
name = "python"
condition = "request.headers['X-Language'] == 'python'"
target_model = "coder"
fallback_model = "spare"
"#;

fn chat(model: &str, text: &str) -> Value {
    Api::Chat.write(&Conversation::new(model).user(text))
}

async fn explained(gateway: &Gateway, draft: Value) -> Value {
    gateway.admin.post("/api/explain", &draft).send().await.json()
}

#[tokio::test]
async fn the_command_and_the_api_agree_and_send_nothing() {
    let mock = Mock::start().await;
    let config = mock.model("coder", "anthropic")
        + "health_check = { path = '/health' }\n"
        + &echo_block("spare")
        + RULES;
    let body = chat("any", "Hi \u{1b}[31m\u{9b}");
    let setup = Setup::new(&config).file("body.json", format!("\u{feff}{body}\r\n"));
    let arguments = ["explain", "--body", "body.json", "--header", "x-language: python", "--json"];

    let printed: Value = serde_json::from_str(&setup.run(&arguments).await.stdout).unwrap();
    let words = setup.run(&arguments[..5]).await.stdout;

    let expected = json!({
        "rule": "python", "target": "coder", "fallbacks": ["spare"], "model": "coder", "error": null,
        "rules": [
            { "name": "embeddings", "outcome": "not_matched", "why": "the path does not match `/v1/embeddings`" },
            { "name": "long", "outcome": "not_matched", "why": "its condition is false: input_length > 1000" },
            { "name": "python", "outcome": "matched" },
            { "name": "last", "outcome": "not_reached" },
        ],
        "upstream": { "url": format!("{}/v1/messages", mock.url), "headers": { "x-api-key": "[hidden]" } },
    });
    assert_has(&printed, &expected);
    assert_mentions(
        &words,
        &["not matched  long", "coder: ready, tried first", "x-api-key: [hidden]"],
    );
    assert!(!words.contains(['\u{1b}', '\u{9b}']) && !words.contains(UPSTREAM_KEY), "{words}");
    assert_eq!(mock.connections(), 0);

    let gateway = setup.start().await;
    let draft = json!({ "body": body, "headers": { "X-Language": "python" } });
    assert_eq!(explained(&gateway, draft).await, printed);
    assert_eq!(mock.count(), 0);
    for path in ["/api/requests", "/api/usage"] {
        assert_eq!(read(&gateway, path).await, json!([]));
    }
}

#[tokio::test]
async fn what_is_shown_is_what_is_then_sent() {
    let mock = Mock::start().await;
    let types = ["openai", "anthropic", "gemini", "ollama", "qwen", "codex", "http"];
    let models = types.map(|name| mock.model(name, name) + "headers = { x-team = 'ide' }\n");
    let gateway = Gateway::start(&models.concat()).await;
    for (model, api) in
        types.into_iter().flat_map(|model| [(model, Api::Chat), (model, Api::Responses)])
    {
        let body = api.write(&Conversation::new(model).user("Hi"));
        let shown =
            explained(&gateway, json!({ "path": api.path(), "body": body })).await["upstream"]
                .take();
        gateway.post(api.path(), &body).send().await;

        let sent = mock.last();
        assert_has(
            &shown,
            &json!({ "method": sent.method, "url": format!("{}{}", mock.url, sent.path) }),
        );
        assert_eq!(shown["body"], sent.body);
        for (name, value) in
            sent.headers.iter().filter(|(name, _)| *name != "host" && *name != "content-length")
        {
            let value = value.to_str().unwrap();
            let is_hidden = value.contains(UPSTREAM_KEY) || name == "x-team";
            assert_eq!(
                shown["headers"][name.as_str()],
                if is_hidden { "[hidden]" } else { value },
                "{model}: {name}"
            );
        }
    }
}

#[tokio::test]
async fn it_foresees_a_groups_next_choice_without_using_it_up() {
    let member = |name, weight| format!("{}group = 'pool'\nweight = {weight}\n", echo_block(name));
    let gateway = Gateway::start(&(member("a", 2) + &member("b", 1))).await;
    for expected in ["a", "b", "a", "a", "b"] {
        assert_eq!(
            explained(&gateway, json!({ "body": chat("pool", "Hi") })).await["model"],
            expected
        );
        assert_eq!(gateway.chat("pool", "Hi").send().await.served_by(), expected);
    }
}

#[tokio::test]
async fn refusals_are_explained_too() {
    let key = key_block("ann") + "models = ['plain']\n";
    let config =
        echo_block("plain") + "supports = { tools = false }\n" + &echo_block("other") + &key;
    let gateway = Gateway::start(&config).await;
    let mut with_tools = chat("plain", "Hi");
    with_tools["tools"] = json!([{ "type": "function", "function": { "name": "look" } }]);
    let drafts = [
        (json!({ "body": chat("unknown", "Hi") }), 404, "unknown"),
        (json!({ "body": chat("other", "Hi"), "key": "ann" }), 403, "may not use"),
        (
            json!({ "body": chat("other", "Hi"), "headers": { "x-api-key": "secret-of-ann" } }),
            403,
            "may not use",
        ),
        (json!({ "body": "{" }), 400, "body"),
        (json!({ "body": with_tools }), 400, "tools"),
    ];
    for (draft, status, cause) in drafts {
        let explained = explained(&gateway, draft).await;
        assert_has(&explained, &json!({ "upstream": null, "error": { "status": status } }));
        assert_mentions(explained["error"]["message"].as_str().unwrap(), &[cause]);
    }
}

#[tokio::test]
async fn an_intent_is_classified_but_no_model_is_asked_and_no_sample_kept() {
    let judge = Mock::start().await;
    let intents = include_str!("../../fixtures/intents/english.toml");
    let rule = rule_block("t", "m") + "condition = \"intent == 'translation'\"\n";
    let models = echo_block("m") + &judge.model("judge", "openai");
    let config = format!("[intent]\nllm = 'judge'\nkeep_samples = true\n{intents}{models}{rule}");
    let setup = Setup::new(&config)
        .file("body.json", chat("m", "Please translate this into Polish").to_string());

    let printed = setup.run(&["explain", "--body", "body.json", "--json"]).await.stdout;
    assert_has(
        &serde_json::from_str(&printed).unwrap(),
        &json!({ "rule": "t", "intent": { "intent": "translation" } }),
    );

    let gateway = setup.start().await;
    let unsure = explained(&gateway, json!({ "body": chat("m", "how do I boil an egg") })).await;
    assert_has(
        &unsure,
        &json!({ "rule": null, "target": "m", "intent": { "fault": "llm_not_asked" } }),
    );
    assert_eq!((judge.count(), &read(&gateway, "/api/samples").await["samples"]), (0, &json!([])));
}
