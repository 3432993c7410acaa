//! A workflow is a target like any other: to keys, to rules and to `connect`.

use super::*;

#[tokio::test]
async fn a_key_needs_the_workflow_and_every_model_in_it() {
    let lists = [("all", "'flow', 'a', 'b'"), ("some", "'flow', 'a'"), ("models", "'a', 'b'")];
    let keys = lists.map(|(name, models)| format!("{}models = [{models}]", key_block(name)));
    let rig = Rig::start(&(chain("b") + &keys.concat())).await;
    let lists_it = async |key: &str| {
        rig.gateway.get("/v1/models").bearer(key).send().await.text().contains("\"flow\"")
    };
    for key in ["secret-of-some", "secret-of-models"] {
        assert_eq!(rig.ask("Hi").bearer(key).send().await.error(403).code, "model_not_allowed");
        assert!(!lists_it(key).await);
    }
    assert_eq!(rig.counts(), [0; 3]);
    assert_eq!(rig.ask("Hi").bearer("secret-of-all").send().await.answer().text, "from b");
    assert!(lists_it("secret-of-all").await);
}

#[tokio::test]
async fn it_can_be_a_default_a_fallback_and_what_falls_back() {
    let rule = |target, fallback| {
        let keys =
            format!("condition = \"request.model == '{target}'\"\nfallback_model = '{fallback}'");
        format!("{}{keys}\nfallback_notice = 'Backup: '", rule_block(target, target))
    };
    let routing = rule("flow", "c") + &rule("c", "flow") + "\n[routing]\ndefault_model = 'flow'";
    let rig = Rig::start(&(chain("b") + &routing)).await;
    assert_eq!(rig.gateway.chat("unknown", "Hi").send().await.answer().text, "from b");

    for (target, failing, expected) in [("flow", &rig.a, "from c"), ("c", &rig.c, "from b")] {
        failing.once(Turn::error(500));
        let reply = rig.gateway.chat(target, "Hi").send().await;
        assert_eq!(reply.answer().text, format!("Backup: {expected}"));
        assert_eq!(reply.header("x-agentrouter-fallback"), Some("unavailable"));
    }

    let body = Api::Messages.write(&Conversation::new("unknown").user("Hi"));
    let counted = rig.gateway.post("/v1/messages/count_tokens", &body).send().await;
    assert!(counted.json()["input_tokens"].as_u64() > Some(0));
}

#[tokio::test]
async fn connect_gives_the_smallest_window_among_its_models() {
    let models =
        echo_block("a") + "context_window = 9000" + &echo_block("b") + "context_window = 7000";
    let setup = Setup::new(&(models + FLOW + &chain("b")));
    let printed = setup.run(&["connect", "codex", "--model", "flow"]).await.text();
    assert_mentions(&printed, &["model = \"flow\"", "model_context_window = 7000"]);
}
