//! Real sentence encoders from the hub, and a mock hub for what can go wrong.

use super::*;

const ENGLISH_MODEL: &str = "encoder = 'sentence-transformers/all-MiniLM-L6-v2'";
const MULTILINGUAL_MODEL: &str =
    "encoder = 'sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2'";
/// Shares no telling word with the examples.
const PARAPHRASE: &str = "render my note in Swedish";

/// Lets the gateway reach the hub as this machine does, and keeps models between runs.
fn online(config: &str) -> Setup {
    let wanted = ["SSL_CERT_FILE", "SSL_CERT_DIR", "HF_ENDPOINT", "HTTPS_PROXY", "NO_PROXY"];
    let given = std::env::vars().filter(|(name, _)| wanted.contains(&name.to_uppercase().as_str()));
    let setup = Setup::new(config).env("HF_HOME", env!("CARGO_TARGET_TMPDIR"));
    given.fold(setup, |setup, (name, value)| setup.env(&name, &value))
}

async fn readiness(gateway: &Gateway) -> u16 {
    gateway.get("/readyz").send().await.status
}

#[tokio::test]
async fn minilm_understands_what_builtin_does_not() {
    let report = evaluate(&online(&config(ENGLISH_MODEL)), "english").await;
    assert!(percent(&report, "right intent") >= 85.0, "{report}");
    assert!(percent(&report, "out of scope, rejected") >= 90.0, "{report}");
    assert!(percent(&report, "stage builtin") >= 25.0, "{report}");

    let folder =
        concat!(env!("CARGO_TARGET_TMPDIR"), "/agentrouter/sentence-transformers/all-MiniLM-L6-v2");
    let from_folder = |more: &str| config(&format!("encoder = '{folder}'\n{more}"));
    let gateway = Gateway::start(&from_folder("timeout_ms = 30000")).await;
    gateway.logged("encoder is ready").await;
    assert_eq!(readiness(&gateway).await, 200);
    assert_eq!(intent_of(&gateway, PARAPHRASE).await.as_deref(), Some("translation"));
    gateway.logged("stage=encoder").await;

    gateway.setup.rewrite_config(&from_folder("timeout_ms = 1"));
    gateway.logged("config reloaded").await;
    assert_eq!(intent_of(&gateway, &"Terms apply to all parcels. ".repeat(999)).await, None);
    gateway.logged("encoder_timeout").await;
}

#[tokio::test]
#[ignore = "downloads 480 MB; `make test-real` runs it"]
async fn the_multilingual_model_takes_examples_in_one_language_to_others() {
    let setup = online(&config(&format!("{MULTILINGUAL_MODEL}\ntimeout_ms = 30000")));
    assert!(percent(&evaluate(&setup, "english").await, "right intent") >= 85.0);
    let gateway = setup.start().await;
    gateway.logged("encoder is ready").await;
    for (text, intent) in [
        ("把这段话翻译成法语", Some("translation")),
        ("总结一下这篇文章的要点", Some("summary")),
        ("Fasse diesen Bericht kurz zusammen", Some("summary")),
        ("红烧肉怎么做", None),
    ] {
        assert_eq!(intent_of(&gateway, text).await.as_deref(), intent, "{text}");
    }
}

async fn start_on(hub: &Mock) -> Gateway {
    let setup = Setup::new(&config("encoder = 'owner/model'"));
    setup.env("HF_ENDPOINT", &hub.url).env("HF_TOKEN", "hf_made_up").start().await
}

#[tokio::test]
async fn builtin_serves_during_a_download_and_a_cut_one_leaves_nothing() {
    let (hub, gate) = (Mock::start().await, Gate::default());
    let held = gate.clone();
    hub.choose(move |request| match request.path.strip_prefix("/owner/model/resolve/main/") {
        Some("config.json") => Turn::raw(200, "text/plain", r#"{"model_type": "bert"}"#),
        Some("tokenizer.json") => Turn::raw(200, "text/plain", "{}").held(Point::Head, &held),
        Some("model.safetensors") => {
            Turn::raw(200, "text/plain", "half").at(Point::AfterOutput, Fault::Cut)
        }
        _ => Turn::raw(404, "text/plain", ""),
    });
    let gateway = start_on(&hub).await;
    hub.wait_for_requests(1).await;

    assert_eq!(hub.last().header("authorization"), Some("Bearer hf_made_up"));
    assert_eq!(readiness(&gateway).await, 503);
    assert_eq!(intent_of(&gateway, TRANSLATE).await.as_deref(), Some("translation"));
    assert_eq!(intent_of(&gateway, PARAPHRASE).await, None);
    gateway.logged("encoder_not_ready").await;

    gate.open();
    gateway.logged("cannot download model.safetensors").await;
    assert_eq!(readiness(&gateway).await, 200);
    assert!(!gateway.setup.data_dir().join("encoders/owner/model").exists());
    let tries = hub.count();
    hub.wait_for_requests(tries + 1).await;
}

#[tokio::test]
async fn an_unsupported_model_is_refused_before_its_weights_are_fetched() {
    let hub = Mock::start().await;
    hub.always(Turn::raw(200, "text/plain", r#"{"model_type": "mpnet"}"#));
    let setup = Setup::new(&config("encoder = 'owner/model'")).env("HF_ENDPOINT", &hub.url);

    let output = setup.run(&["--validate"]).await;

    assert_eq!((output.code, hub.count()), (Some(1), 1));
    assert_mentions(&output.stderr, &["intent.encoder", "`mpnet`, and only `bert`"]);
}
