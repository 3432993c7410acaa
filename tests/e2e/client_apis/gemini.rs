//! What is particular to Gemini's API.

use agentrouter_harness::*;

use super::clients::Speaker::Gemini;
use super::clients::*;
use crate::translation::rig::*;

fn hello() -> Value {
    json!({ "contents": [{ "role": "user", "parts": [{ "text": "Hi" }] }] })
}

async fn post(gateway: &Gateway, model: &str, body: &Value) -> Reply {
    gateway.post(&gemini_path(model, false), body).send().await
}

#[tokio::test]
async fn a_signature_returns_to_its_issuer_alone_with_or_without_the_thoughts() {
    let rig = Rig::start().await;
    let signers = ["anthropic", "openai-responses", "gemini"];
    for (issuer, keeps_thoughts) in signers.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        rig.mock.once(two_calls().reasoning("Private thought.", "c2ln+/Vk"));
        let asked =
            Conversation::new(issuer).tool("weather").tool("time").user("Hi").streamed(true);
        let mut answer = Gemini.answer(&rig.gateway, &asked).await;
        let block = &mut answer.reasoning[0];
        // Google's Python client decodes a signature, and writes it in the alphabet for URLs.
        // Google takes that for its own signatures, but the mock compares their text.
        if issuer != "gemini" {
            block.signature =
                block.signature.as_ref().map(|it| it.replace('+', "-").replace('/', "_"));
        }
        block.text.retain(|_| keeps_thoughts);
        for model in signers.into_iter().chain(["deepseek"]) {
            let next = Conversation { model: model.into(), ..answered(asked.clone(), &answer) };
            Gemini.answer(&rig.gateway, &next).await;
            let (held, sent) = (signatures(&rig.heard()), rig.mock.last().text);
            let case = format!("{issuer} to {model}: {sent}");
            assert_eq!(held.len(), usize::from(model == issuer), "{case}");
            assert!(held.iter().all(|it| it == "c2ln+/Vk"), "{case}");
            match (model == issuer, model) {
                (true, "anthropic") => assert!(sent.contains("Private thought."), "{case}"),
                (false, _) => assert!(keeps_thoughts || !sent.contains("Private"), "{case}"),
                _ => {}
            }
        }
    }
}

#[tokio::test]
async fn thoughts_are_shown_only_when_asked_for() {
    let rig = Rig::start().await;
    rig.mock.always(Turn::text("Yes.").reasoning("Hm.", "c2ln"));
    let answer = Gemini.read(&post(&rig.gateway, "anthropic", &hello()).await);
    assert_eq!((answer.text.as_str(), answer.reasoning[0].text.as_str()), ("Yes.", ""));
}

#[tokio::test]
async fn a_schema_in_googles_form_becomes_json_schema() {
    let rig = Rig::start().await;
    let schema = json!({
        "type": "OBJECT", "property_ordering": ["type"], "required": ["type"],
        "properties": {
            "type": { "type": "STRING", "format": "enum", "enum": ["A"], "nullable": true },
            "min_items": { "type": "ARRAY", "min_items": "1", "items": { "type": 3, "enum": ["2"] } },
            "either": { "any_of": [{ "type": "BOOLEAN" }], "nullable": true },
        },
    });
    let expected = json!({
        "type": "object", "required": ["type"],
        "properties": {
            "type": { "type": ["string", "null"], "enum": ["A", null] },
            "min_items": { "type": "array", "minItems": 1, "items": { "type": "integer", "enum": [2] } },
            "either": { "anyOf": [{ "type": "boolean" }, { "type": "null" }] },
        },
    });
    let mut body = hello();
    body["tools"] = json!([{ "functionDeclarations": [{ "name": "f", "parameters": schema }] }]);
    body["toolConfig"] =
        json!({ "functionCallingConfig": { "mode": "ANY", "allowedFunctionNames": ["f"] } });
    body["generationConfig"] =
        json!({ "responseMimeType": "application/json", "responseSchema": schema });
    Gemini.read(&post(&rig.gateway, "openai", &body).await);
    let heard = rig.heard();
    assert_eq!((&heard.tools[0].parameters, heard.schema.as_ref()), (&expected, Some(&expected)));
    assert_eq!(heard.tool_choice, Some(ToolChoice::Named("f".into())));
}

#[tokio::test]
async fn a_response_format_is_read_as_the_older_fields_are() {
    let rig = Rig::start().await;
    let schema = json!({ "type": "object", "properties": { "a": { "type": "string" } } });
    for format in [
        json!({ "text": { "mimeType": "APPLICATION_JSON", "schema": schema } }),
        json!([{ "text": { "mime_type": "application/json", "schema": schema } }]),
    ] {
        let mut body = hello();
        body["generationConfig"] = json!({ "response_format": format });
        Gemini.read(&post(&rig.gateway, "openai", &body).await);
        assert_eq!(rig.heard().schema.as_ref(), Some(&schema));
    }
}

#[tokio::test]
async fn a_setting_for_googles_cache_is_only_a_hint() {
    let rig = Rig::start().await;
    let mut body = hello();
    body["cacheControl"] = json!({ "mode": "OFF" });
    let reply = post(&rig.gateway, "openai", &body).await;
    assert_eq!((reply.status, dropped(&reply)), (200, "cacheControl"));
}

#[tokio::test]
async fn what_only_google_can_serve_is_relayed_or_refused_by_name() {
    let rig = Rig::start().await;
    let file =
        json!([{ "role": "user", "parts": [{ "fileData": { "fileUri": "gs://b/a.pdf" } }] }]);
    let pdf = json!({ "mimeType": "application/pdf", "data": "JVBERi0=" });
    let page = json!({ "inlineData": pdf, "documentMetadata": { "startPage": 2, "endPage": 2 } });
    for (member, value, word) in [
        ("tools", json!([{ "googleSearch": {} }]), "web_search"),
        ("cachedContent", json!("cachedContents/1"), "cachedContent"),
        ("generationConfig", json!({ "candidateCount": 2 }), "candidateCount"),
        ("generationConfig", json!({ "responseModalities": ["IMAGE"] }), "responseModalities"),
        ("generationConfig", json!({ "responseFormat": { "image": {} } }), "responseFormat"),
        ("contents", file, "only Google"),
        ("contents", json!([{ "role": "user", "parts": [page] }]), "part of a file"),
    ] {
        let mut body = hello();
        body[member] = value.clone();
        assert_mentions(&Gemini.error(&post(&rig.gateway, "openai", &body).await, 400), &[word]);
        Gemini.read(&post(&rig.gateway, "gemini", &body).await);
        assert_eq!(rig.mock.last().body[member], value);
    }
    let array =
        rig.gateway.post("/v1beta/models/gemini:streamGenerateContent", &hello()).send().await;
    assert_mentions(&Gemini.error(&array, 400), &["?alt=sse"]);
}

#[tokio::test]
async fn a_relay_fits_thinking_to_the_model_behind_the_name() {
    let mock = Mock::start().await;
    let config = mock.model("old", "gemini")
        + "model = 'gemini-2.5-pro'\n"
        + &mock.model("new", "gemini")
        + "model = 'gemini-3-pro'\n";
    let gateway = Gateway::start(&config).await;
    for (model, asked, sent) in [
        ("old", json!({ "thinkingLevel": "HIGH" }), json!({ "thinkingBudget": 16_384 })),
        ("old", json!({ "thinkingBudget": 0 }), json!({ "thinkingBudget": 128 })),
        ("old", json!({ "thinkingBudget": -1 }), json!({ "thinkingBudget": -1 })),
        (
            "new",
            json!({ "thinkingLevel": "MEDIUM", "includeThoughts": true }),
            json!({ "thinkingLevel": "high", "includeThoughts": true }),
        ),
    ] {
        let mut body = hello();
        body["generationConfig"] = json!({ "thinkingConfig": asked });
        Gemini.read(&post(&gateway, model, &body).await);
        assert_eq!(mock.last().body["generationConfig"]["thinkingConfig"], sent);
    }
}

#[tokio::test]
async fn tokens_are_counted_and_texts_embedded() {
    let rig = Rig::start().await;
    let call = async |model: &str, method: &str, body: Value| {
        rig.gateway.post(&format!("/v1beta/models/{model}:{method}"), &body).send().await.json()
    };
    assert_eq!(call("gemini", "countTokens", hello()).await, json!({ "totalTokens": 11 }));
    let estimate = call("anthropic", "countTokens", hello()).await;
    assert!(estimate["totalTokens"].as_u64() > Some(0), "{estimate}");
    assert_eq!(
        call("anthropic", "countTokens", json!({ "generateContentRequest": hello() })).await,
        estimate
    );

    let one = |text: &str| json!({ "model": "models/x", "content": { "parts": [{ "text": text }] }, "taskType": "CLUSTERING" });
    let vector = |length: f64| json!({ "values": [length, 0.5, -0.25] });
    for model in ["gemini", "openai", "ollama"] {
        assert_eq!(
            call(model, "embedContent", one("ab")).await,
            json!({ "embedding": vector(2.0) })
        );
        let batch =
            call(model, "batchEmbedContents", json!({ "requests": [one("a"), one("abc")] })).await;
        assert_eq!(batch, json!({ "embeddings": [vector(1.0), vector(3.0)] }));
    }
}

#[tokio::test]
async fn a_key_in_the_query_opens_the_gateway_and_goes_nowhere() {
    const KEY: &str = "sk-in-the-query-0123456789";
    let mock = Mock::start().await;
    let models = mock.model("org/m:8b", "gemini")
        + "model = 'g'\ncontext_window = 9000\n"
        + &mock.model("other", "openai");
    let rule = "[[routing_rules]]\nname = 'sees'\ncondition = \"request.query['key'] contains 'sk'\"\ntarget_model = 'other'\n";
    let gateway = Gateway::start(&format!(
        "{models}{rule}[[keys]]\nname = 'k'\nkey = '{KEY}'\nmodels = ['org/m:8b']\n"
    ))
    .await;
    let path = gemini_path("org/m:8b", true);

    Gemini.error(&gateway.post(&path, &hello()).send().await, 401);
    Gemini.read(&gateway.post(&path, &hello()).header("x-goog-api-key", KEY).send().await);
    let stable = gateway.post(&path.replace("v1beta", "v1"), &hello()).bearer(KEY).send().await;
    assert!(stable.is_stream() && Gemini.read(&stable).text == Mock::GREETING);
    let reply = gateway.post(&format!("{path}&key={KEY}"), &hello()).send().await;
    assert_eq!(reply.served_by(), "org/m:8b");
    assert!(!format!("{:?}", mock.last()).contains(KEY));

    let listed = gateway.get(&format!("/v1beta/models?key={KEY}")).send().await.json();
    let entry = gateway.get(&format!("/v1beta/models/org/m:8b?key={KEY}")).send().await.json();
    assert_eq!(listed, json!({ "models": [entry] }));
    assert_eq!(
        (&entry["name"], &entry["inputTokenLimit"]),
        (&json!("models/org/m:8b"), &json!(9000))
    );
    assert_eq!(entry["supportedGenerationMethods"][0], "generateContent");
    gateway.logged(reply.header("x-request-id").unwrap()).await;
    assert!(!gateway.log().contains(KEY));
}
