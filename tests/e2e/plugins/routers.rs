//! What routers see and decide, and the settings of a `[plugins]` entry.

use sha2::{Digest, Sha256};

use super::*;

async fn report(request: Request, model: &str) -> Value {
    serde_json::from_str(&told(ordered(request, "report", &[model])).await).unwrap()
}

#[tokio::test]
async fn a_router_sees_the_same_request_in_every_api() {
    let gateway = routed(&key_block("alice")).await;
    let conversation = Conversation::new("asked").tool("weather").user("北京?").streamed(true);
    for (api, name) in
        [(Api::Chat, "chat"), (Api::Responses, "responses"), (Api::Messages, "messages")]
    {
        let request =
            gateway.ask(api, &conversation).bearer("secret-of-alice").header("x-team", "red");
        let expected = json!({
            "api": name, "path": api.path(), "key": "alice", "model": "asked", "streamed": true,
            "text": "北京?", "has_tools": true, "team": "red", "state": null,
        });
        assert_eq!(report(request, "no-such-model").await, expected);
    }
}

#[tokio::test]
async fn routers_and_conditions_see_live_model_state() {
    let (mock, gate) = (Mock::start().await, Gate::default());
    let diverted = rule_block("diverted", "main")
        + "condition = \"!models['live'].healthy || models['live'].in_flight > 0\"\n";
    let live = mock.model("live", "openai") + "circuit_breaker = { failure_threshold = 1 }\n";
    let gateway = routed(&(live + &diverted)).await;
    let state = async || report(gateway.chat("live", "Hi"), "live").await["state"].clone();
    let expected = |healthy, in_flight, has_latency, has_errors| json!({ "healthy": healthy, "in_flight": in_flight, "has_latency": has_latency, "has_errors": has_errors });
    assert_eq!(state().await, expected(true, 0, false, false));

    mock.once(Turn::text("Slowly").held(Point::Head, &gate));
    let held = gateway.chat("live", "Hi").spawn();
    mock.wait_for_requests(1).await;
    assert_eq!(state().await, expected(true, 1, false, false));
    assert_eq!(gateway.chat("live", "Hi").send().await.served_by(), "main");
    gate.open();
    assert_eq!(held.await.unwrap().served_by(), "live");
    assert_eq!(state().await, expected(true, 0, true, false));

    mock.always(Turn::error(500));
    gateway.chat("live", "Hi").send().await.error(502);
    assert_eq!(state().await, expected(false, 0, true, true));
    assert_eq!(gateway.chat("live", "Hi").send().await.served_by(), "main");
}

#[tokio::test]
async fn a_router_passes_matches_chooses_or_refuses() {
    let broken = Mock::start().await;
    broken.always(Turn::error(500));
    let models =
        ["main", "own", "chosen"].map(echo_block).concat() + &broken.model("broken", "openai");
    let rule = rule_block("by-plugin", "own") + "plugin = 'unruly'\n";
    let gateway =
        Gateway::start(&(models + &rule + &plugin_block("unruly", unruly_router()))).await;

    assert_eq!(order(&gateway, "nothing", &[]).send().await.served_by(), "main");
    assert_eq!(order(&gateway, "match", &[]).send().await.served_by(), "own");
    assert_eq!(order(&gateway, "choose", &["chosen", "own"]).send().await.served_by(), "chosen");
    assert_eq!(order(&gateway, "choose", &["broken", "chosen"]).send().await.served_by(), "chosen");
    let refused = order(&gateway, "refuse", &["451", "Not here."]).send().await.error(451);
    assert_eq!(refused.message, "Not here.");
}

#[tokio::test]
async fn a_keys_models_bind_a_routers_choice() {
    let gateway = routed(&(echo_block("dear") + &key_block("alice") + "models = ['main']")).await;
    let choose = |targets| order(&gateway, "choose", targets).bearer("secret-of-alice").send();
    assert_eq!(choose(&["dear"]).await.error(403).code, "model_not_allowed");
    assert_eq!(choose(&["main", "dear"]).await.served_by(), "main");
}

#[tokio::test]
async fn options_reach_a_router_which_may_refuse_them() {
    let gateway = routed(&format!("options = {{ target = 'other' }}{}", echo_block("other"))).await;
    assert_eq!(gateway.chat("main", "Hi").send().await.served_by(), "other");

    let config = echo_block("main") + ROUTER_RULE + &plugin_block("unruly", unruly_router());
    let output = Setup::new(&(config + "options = { tagret = 'main' }")).run(&[]).await;
    assert_eq!(output.code, Some(1));
    assert_mentions(&output.stderr, &["refuses its options", "tagret"]);
}

#[tokio::test]
async fn a_file_replaces_the_built_in_of_its_name_and_a_models_options_win() {
    let mock = Mock::start().await;
    let models = mock.model("plain", "qwen") + &mock.model("own", "qwen") + "options.label = 'own'";
    let plugin = plugin_block("qwen", unruly_adapter()) + "options.label = 'shared'";
    let gateway = Gateway::start(&(models + &plugin)).await;
    for (model, label) in [("plain", "shared"), ("own", "own")] {
        assert!(gateway.chat(model, "Hi").send().await.answer().text.ends_with("edition-A"));
        assert_eq!(mock.last().header("x-label"), Some(label));
    }
}

#[tokio::test]
async fn a_pin_admits_only_its_own_file() {
    let digest = format!("{:X}", Sha256::digest(std::fs::read(unruly_router()).unwrap()));
    let config = echo_block("main") + ROUTER_RULE + &plugin_block("unruly", "plugin.wasm");
    let setup = Setup::new(&format!("{config}sha256 = '{digest}'"));
    let gateway = setup.file("plugin.wasm", edition(&unruly_router(), 'A')).start().await;

    std::fs::write(gateway.setup.path("plugin.wasm"), edition(&unruly_router(), 'B')).unwrap();
    assert_mentions(reload(&gateway).await.text(), &["sha256", "the file's SHA-256 is"]);
    assert_eq!(told(order(&gateway, "tell-edition", &[])).await, "edition-A");
    assert_eq!(gateway.into_setup().run(&[]).await.code, Some(1));
}
