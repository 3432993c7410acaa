use super::*;

#[tokio::test]
async fn an_intent_routes_in_every_api_and_an_unrelated_prompt_has_none() {
    let gateway = Gateway::start(&config("")).await;
    assert_eq!(gateway.get("/readyz").send().await.status, 200);
    for api in Api::ALL {
        let reply = gateway.ask(api, &Conversation::new("general").user(TRANSLATE)).send().await;
        assert_eq!(reply.served_by(), "translator");
        assert_eq!(reply.header("x-agentrouter-intent"), Some("translation"));
    }
    assert_eq!(intent_of(&gateway, UNRELATED).await, None);
    assert_eq!(intent_of(&gateway, " ").await, None);

    let line = gateway.logged("intent decided").await;
    assert_mentions(&line, &["translation", "builtin", "confidence", "runner_up", "summary"]);
    assert!(!gateway.log().contains("Polish"));
}

#[tokio::test]
async fn it_is_worked_out_only_when_read_and_only_once() {
    let first = rule_block("first", "general")
        + "priority = 1\ncondition = \"request.text contains 'skip'\"\n";
    let last = rule_block("unsure", "translator") + "condition = 'intent_confidence < 0.5'\n";
    let gateway = Gateway::start(&(config("") + &first + &last)).await;

    assert_eq!(intent_of(&gateway, "translate this, or skip it").await, None);
    let reply = gateway.chat("general", UNRELATED).send().await;

    assert_eq!(reply.header("x-agentrouter-rule"), Some("unsure"));
    gateway.logged("rule=unsure").await;
    assert_eq!(gateway.log().matches("intent decided").count(), 1);
}

#[tokio::test]
async fn a_file_of_examples_is_watched_and_an_unchanged_one_is_not_learned_again() {
    let config = config("") + "[[intents]]\nname = 'kitchen'\nexamples_file = 'kitchen.txt'\n";
    let setup =
        Setup::new(&config).file("kitchen.txt", "\u{feff}bake a loaf\r\n\r\nroast a duck\r\n");
    let gateway = setup.start().await;
    assert_mentions(&gateway.logged("intents learned").await, &["examples=12"]);
    assert_eq!(intent_of(&gateway, "roast a goose").await.as_deref(), Some("kitchen"));
    assert_eq!(intent_of(&gateway, UNRELATED).await, None);

    gateway.setup.rewrite_config(&(config + &echo_block("another")));
    gateway.logged("config reloaded").await;
    assert_eq!(gateway.log().matches("intents learned").count(), 1);

    std::fs::write(gateway.setup.path("kitchen.txt"), "boil two eggs").unwrap();
    eventually("the new example", async || intent_of(&gateway, UNRELATED).await.is_some()).await;
}

#[tokio::test]
async fn mistakes_in_the_config_are_named() {
    let no_intents = echo_block("m") + &rule_block("r", "m") + "condition = 'intent != null'";
    let with_file =
        |name| config("") + &format!("[[intents]]\nname = 'x'\nexamples_file = '{name}'");
    for (config, words) in [
        (config("").replace("== 'translation'", "== 'translate'"), "did you mean `translation`?"),
        (no_intents, "has no `[[intents]]`"),
        (config("llm = 'generl'"), "did you mean `general`?"),
        (config("min_confidence = 50"), "min_confidence"),
        (config("encoder = 'bultin'"), "use `builtin`"),
        (config("encoder = './mpnet'"), "`mpnet`, and only `bert`"),
        (config("") + "[[intents]]\nname = 'summary'", "already the name"),
        (with_file("absent.txt"), "cannot read"),
        (with_file("utf16.txt"), "not UTF-8"),
    ] {
        let setup = Setup::new(&config).file("mpnet/config.json", r#"{"model_type": "mpnet"}"#);
        let output =
            setup.file("utf16.txt", b"\xff\xfea\0").run(&["--validate", "--offline"]).await;
        assert_eq!(output.code, Some(1), "{words}");
        assert_mentions(&output.stderr, &[words]);
    }
}
