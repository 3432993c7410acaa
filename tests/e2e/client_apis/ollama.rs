//! What is particular to Ollama's API.

use agentrouter_harness::*;

use super::clients::Speaker::Ollama;
use crate::translation::rig::*;

#[tokio::test]
async fn a_relay_never_lets_ollama_cut_the_input() {
    let mock = Mock::start().await;
    let settings =
        "model = 'q:7b'\ncontext_window = 9000\noptions.parameters = { top_k = 3, seed = 1 }\n";
    let gateway = Gateway::start(&(mock.model("m", "ollama") + settings)).await;
    let messages = json!([{ "role": "user", "content": "Hi" }]);
    for (path, member, value) in [
        ("/api/chat", "messages", messages),
        ("/api/generate", "prompt", json!("Hi")),
        ("/api/embed", "input", json!("Hi")),
    ] {
        let body = json!({ "model": "m", member: value, "Truncate": true, "options": { "num_ctx": 8, "seed": 2 } });
        let reply = gateway.post(path, &body).send().await;
        assert_eq!((reply.status, dropped(&reply)), (200, "truncate"), "{reply:?}");
        assert_eq!(Ollama.chunks(&reply)[0]["model"], "m");
        let sent = mock.last().body;
        assert_eq!(
            (&sent["model"], &sent["truncate"], sent.get("Truncate")),
            (&json!("q:7b"), &json!(false), None)
        );
        assert!(sent["shift"] == false || path == "/api/embed", "{sent}");
        assert_eq!(sent["options"], json!({ "num_ctx": 9000, "seed": 2, "top_k": 3 }));
    }
}

#[tokio::test]
async fn a_prompt_is_a_chat_unless_it_is_raw_or_has_a_suffix() {
    let rig = Rig::start().await;
    let generate = async |body: Value| {
        let chunks = Ollama.chunks(&rig.gateway.post("/api/generate", &body).send().await);
        assert_eq!(chunks.last().unwrap()["done_reason"], "stop", "{chunks:?}");
        let text: String = chunks.iter().map(|chunk| chunk["response"].as_str().unwrap()).collect();
        assert_eq!(text, Mock::GREETING);
    };
    generate(json!({ "model": "anthropic", "system": "Be brief.", "prompt": "Hi", "images": ["/9j/\nAAA"] })).await;
    assert_eq!(said(&rig.heard()), [(Role::System, "Be brief."), (Role::User, "Hi")]);
    assert_eq!(rig.heard().messages[1].images, ["data:image/jpeg;base64,/9j/AAA="]);

    generate(json!({ "model": "openai", "prompt": "def f(", "raw": true, "stream": false })).await;
    assert_eq!(
        (rig.mock.last().path.as_str(), rig.heard().last_text()),
        ("/v1/completions", "def f(")
    );
    generate(json!({ "model": "openai", "prompt": "def f(", "suffix": "return" })).await;
    assert_eq!(rig.mock.last().body["suffix"], "return");

    let continued = json!({ "model": "openai", "prompt": "And?", "context": [1, 2] });
    let refused = rig.gateway.post("/api/generate", &continued).send().await;
    assert_mentions(&Ollama.error(&refused, 400), &["`context`"]);
}

#[tokio::test]
async fn the_schemas_that_ollamas_libraries_write_become_json_schema() {
    let rig = Rig::start().await;
    let from_python = json!({ "type": "object", "required": ["id"], "properties": {
        "id": { "type": "integer, string", "description": "Which" },
        "tags": { "type": "array" },
    } });
    let repaired = json!({ "type": "object", "required": ["id"], "properties": {
        "id": { "type": ["integer", "string"], "description": "Which" },
        "tags": { "type": "array", "items": {} },
    } });
    let from_go = json!({ "type": "", "properties": null });
    for (written, expected) in
        [(from_python, repaired), (from_go, json!({ "type": "object", "properties": {} }))]
    {
        let body = json!({
            "model": "openai", "messages": [{ "role": "user", "content": "Hi" }],
            "tools": [{ "type": "function", "function": { "name": "f", "parameters": written } }],
        });
        Ollama.read(&rig.gateway.post("/api/chat", &body).send().await);
        assert_eq!(rig.heard().tools[0].parameters, expected);
    }
}

#[tokio::test]
async fn a_seed_of_minus_one_is_no_seed() {
    let rig = Rig::start().await;
    for (seed, sent) in [(-1, Value::Null), (0, json!(0))] {
        let body = json!({ "model": "openai", "prompt": "Hi", "options": { "seed": seed } });
        assert_eq!(rig.gateway.post("/api/generate", &body).send().await.status, 200);
        assert_eq!(rig.mock.last().body["seed"], sent);
    }
}

#[tokio::test]
async fn texts_are_embedded() {
    let rig = Rig::start().await;
    for model in ["ollama", "openai", "gemini"] {
        let body = json!({ "model": model, "input": ["a", "abc"] });
        let reply = rig.gateway.post("/api/embed", &body).send().await.json();
        assert_eq!(
            (&reply["model"], &reply["embeddings"]),
            (&json!(model), &json!([[1.0, 0.5, -0.25], [3.0, 0.5, -0.25]]))
        );
    }
}

#[tokio::test]
async fn an_input_may_be_an_object_and_only_ollama_gets_its_media() {
    let rig = Rig::start().await;
    let embed = async |model: &str, input: Value| {
        rig.gateway.post("/api/embed", &json!({ "model": model, "input": input })).send().await
    };
    assert_eq!(embed("openai", json!(["a", { "text": "b" }])).await.status, 200);
    assert_eq!(rig.heard().inputs, ["a", "b"]);

    let picture = json!({ "text": "b", "image": "iVBORw0KGgo=" });
    assert_mentions(&Ollama.error(&embed("openai", picture.clone()).await, 400), &["not text"]);
    assert_eq!(embed("ollama", picture.clone()).await.status, 200);
    assert_eq!(rig.mock.last().body["input"], picture);
}

#[tokio::test]
async fn a_name_means_the_same_with_or_without_latest_to_rules_too() {
    let mock = Mock::start().await;
    let models = ["plain", "tagged:latest", "hf.co/org/m:Q4", "secret", "other"]
        .map(|it| mock.model(it, "openai"));
    let rule = "[[routing_rules]]\nname = 'r'\ncondition = \"request.model == 'secret'\"\ntarget_model = 'other'\n";
    let gateway = Gateway::start(&(models.concat() + rule)).await;
    for (asked, served) in [
        ("plain:latest", "plain"),
        ("tagged", "tagged:latest"),
        ("tagged:latest", "tagged:latest"),
        ("hf.co/org/m:Q4", "hf.co/org/m:Q4"),
        ("secret:latest", "other"),
    ] {
        let reply = Ollama.ask(&gateway, &Conversation::new(asked).user("Hi")).send().await;
        assert_eq!(reply.served_by(), served);
    }
}

#[tokio::test]
async fn models_are_listed_and_shown_to_those_who_may_use_them() {
    const KEY: &str = "sk-ollama-client-0123456789";
    let mock = Mock::start().await;
    let models = mock.model("m", "openai")
        + "context_window = 9000\nsupports.vision = false\n"
        + &mock.model("hidden", "openai");
    let gateway =
        Gateway::start(&format!("{models}[[keys]]\nname = 'k'\nkey = '{KEY}'\nmodels = ['m']\n"))
            .await;
    let show = async |body: Value| gateway.post("/api/show", &body).bearer(KEY).send().await;

    Ollama.error(&gateway.get("/api/tags").send().await, 401);
    let tags = gateway.get("/api/tags").bearer(KEY).send().await.json();
    assert_eq!((&tags["models"][0]["model"], tags["models"].get(1)), (&json!("m"), None));
    assert!(gateway.get("/api/version").bearer(KEY).send().await.json()["version"].is_string());
    for body in [
        json!({ "model": "m:latest" }),
        json!({ "model": "", "name": "m" }),
        json!({ "Model": "m" }),
    ] {
        let shown = show(body).await.json();
        assert_eq!(shown["capabilities"], json!(["completion", "tools"]), "{shown}");
        assert_eq!(shown["model_info"]["agentrouter.context_length"], 9000);
    }
    assert_mentions(&Ollama.error(&show(json!({ "model": "hidden" })).await, 404), &["hidden"]);
    assert_eq!(mock.count(), 0);
}
