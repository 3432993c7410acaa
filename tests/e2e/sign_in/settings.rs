//! `[oidc]` itself, and the clients' settings that people copy.

use super::*;

#[tokio::test]
async fn a_person_gets_the_settings_that_connect_prints_for_their_teams_models() {
    let issuer = OpenId::start().await;
    let teams = "[[teams]]\nname = 'platform'\nmodels = ['m']\n[[teams]]\nname = 'research'\n";
    let config = echo_block("large")
        + &echo_block("m")
        + "context_window = 9000\n"
        + teams
        + &issuer.block();
    let gateway = Gateway::start(&config).await;
    let ann = Browser::signed_in(&gateway, "ann").await;
    for client in ["codex", "claude", "opencode", "aider", "qwen", "gemini", "openai"] {
        let settings = ann.read(&gateway, &format!("/api/connect?client={client}")).await;
        assert_eq!(settings["targets"], json!(["m"]));
        let printed = gateway.setup.run(&["connect", client, "--model", "m"]).await.stdout;
        assert_mentions(&printed, &["AGENTROUTER_API_KEY"]);
        assert_eq!(
            settings["text"],
            printed.trim_end().replace("http://127.0.0.1:0", &gateway.url)
        );
    }
    for (query, status) in
        [("model=large", 400), ("team=everyone", 403), ("team=research&model=large", 200)]
    {
        let path = format!("/api/connect?client=codex&{query}");
        assert_eq!(ann.status(&gateway, "GET", &path).await, status, "{query}");
    }
    reload(&gateway, &(config + "gateway_url = 'https://llm.example.com/'")).await;
    let settings = ann.read(&gateway, "/api/connect?client=openai").await;
    assert_mentions(settings["text"].as_str().unwrap(), &["='https://llm.example.com/v1'"]);
}

#[tokio::test]
async fn unsafe_or_mistaken_settings_are_refused() {
    let sound =
        "issuer = 'https://login.example.com'\nclient_id = 'a'\nclient_secret = 'made-up'\n";
    let validate = async |oidc: &str| {
        let listeners = "server.host = '0.0.0.0'\nadmin.host = '0.0.0.0'\n";
        let model = model_block("m", "openai", "http://127.0.0.1:9");
        Setup::new(&format!("{listeners}{model}[oidc]\n{oidc}"))
            .run(&["--validate", "--offline"])
            .await
    };
    let output = validate(sound).await;
    assert_eq!((output.code, &*output.stderr), (Some(0), ""));
    let mistakes = [
        (sound.replace("https", "http"), "needs `https://`"),
        (sound.replace(".com", ".com/.well-known/openid-configuration"), "which the gateway adds"),
        (sound.replace("client_secret = 'made-up'", ""), "`client_secret` is missing"),
        (format!("{sound}console_url = 'console.example.com'"), "has no scheme"),
        (format!("{sound}parameters = {{ state = 'x' }}"), "sets this parameter itself"),
        (format!("{sound}max_unconfirmed_ms = 1000"), "less than `max_unconfirmed_ms`"),
    ];
    for (oidc, message) in mistakes {
        let output = validate(&oidc).await;
        assert_eq!(output.code, Some(1), "{oidc}");
        assert_mentions(&output.stderr, &[message]);
    }
}

#[tokio::test]
async fn both_ports_stay_closed_when_a_reload_adds_and_removes_sign_in() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&echo_block("m")).await;
    let statuses = async || {
        [
            chat(&gateway, "anything").await,
            Browser::default().status(&gateway, "GET", "/api/status").await,
        ]
    };
    assert_eq!(statuses().await, [200, 200]);
    reload(&gateway, &(echo_block("m") + &issuer.block())).await;
    assert_eq!(statuses().await, [401, 401]);
    let root = Browser::signed_in(&gateway, "root").await;
    assert_eq!(root.read(&gateway, "/api/status").await["warnings"], Value::Null);
    reload(&gateway, &echo_block("m")).await;
    assert_eq!(statuses().await, [401, 401]);
    assert!(!root.is_signed_in(&gateway).await);
}
