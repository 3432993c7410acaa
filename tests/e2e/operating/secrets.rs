//! What must stay out of everything that an operator's tools collect.

use super::*;

fn keyed(mock: &Mock, name: &str, key: &str) -> String {
    mock.model(name, "openai").replace(UPSTREAM_KEY, key)
}

#[tokio::test]
async fn an_echoed_key_and_a_prompt_show_nowhere_even_after_the_key_is_replaced() {
    let (collector, mock) = (Collector::start().await, Mock::start().await);
    let config = |key| {
        format!(
            "log.level = 'debug'{}{}{}",
            keyed(&mock, "m", key),
            key_block("ann"),
            collector.block()
        )
    };
    let gateway = Gateway::start(&config(UPSTREAM_KEY)).await;
    let error =
        json!({ "error": { "message": format!("Bad key {UPSTREAM_KEY}"), "code": UPSTREAM_KEY } });
    let mut seen = String::new();
    for status in [400, 401] {
        mock.always(Turn::raw(status, "application/json", &error.to_string()));
        seen += gateway.chat("m", "a private thought").bearer("secret-of-ann").send().await.text();
    }
    recorded(&gateway, gateway.get(&format!("/secret-of-ann/{UPSTREAM_KEY}?q=private+thought")))
        .await;
    seen += &json!(collector.wait_for(5).await).to_string();

    gateway.setup.rewrite_config(&config("sk-another-0123456789"));
    gateway.logged("config reloaded").await;
    seen += &gateway.log();
    for path in ["/api/requests", "/api/status", "/api/usage", "/metrics"] {
        seen += gateway.admin.get(path).send().await.text();
    }
    assert_mentions(&seen, &["Bad key [hidden]"]);
    for secret in [UPSTREAM_KEY, "secret-of-ann", "thought"] {
        assert!(!seen.contains(secret), "`{secret}` is in\n{seen}");
    }
}

#[tokio::test]
async fn a_placeholder_key_stays_a_word_and_a_short_real_key_is_hidden() {
    let mock = Mock::start().await;
    mock.allow_anonymous().always(Turn::error_saying(400, "ollama dislikes sk-1234"));
    let models = keyed(&mock, "ollama-small", "ollama") + &keyed(&mock, "proxy", "sk-1234");
    let gateway = Gateway::start(&models).await;

    gateway.chat("ollama-small", "Hi").send().await;
    gateway.logged("model=ollama-small").await;
    let refusal = gateway.chat("proxy", "Hi").send().await;
    assert!(!refusal.text().contains("sk-1234"), "{refusal:?}");
    assert_eq!(
        recorded(&gateway, gateway.get("/ollama/sk-1234")).await["path"],
        "/ollama/[hidden]"
    );
}

#[tokio::test]
async fn a_secret_anywhere_in_an_endpoints_query_is_hidden_from_clients() {
    let mock = Mock::start().await;
    mock.always(Turn::error_saying(400, "Bad code=first-secret== and sig=second/secret"));
    let query = "/v1?flag&code=first-secret==&sig=second%2Fsecret";
    let gateway = Gateway::start(&mock.model_at("m", "openai", query)).await;
    let error = gateway.chat("m", "Hi").send().await.error(400);
    assert_eq!(error.message, "Bad code=[hidden] and sig=[hidden]");
}
