//! What goes into a Converse request, by model.

use super::*;

async fn start() -> (Mock, Gateway) {
    let mock = Mock::start().await;
    let config = block("nova", "bedrock", NOVA, &mock)
        + &block("llama", "bedrock", "us.meta.llama4-scout-17b-instruct-v1:0", &mock)
        + &block("oss", "bedrock", "openai.gpt-oss-120b-1:0", &mock)
        + &block("claude", "bedrock", CLAUDE, &mock)
        + "options.api = 'converse'\n";
    let gateway = with_aws_keys(&config).start().await;
    (mock, gateway)
}

/// A turn of an agent, with a cache mark on its tools, its system prompt and its last text.
fn marked(model: &str) -> Value {
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    json!({
        "model": model, "max_tokens": 50,
        "tools": [{ "name": "read", "description": "", "input_schema": { "type": "object" }, "cache_control": mark }],
        "system": [{ "type": "text", "text": "Be brief.", "cache_control": mark }],
        "messages": [
            { "role": "user", "content": "Go" },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "c1", "name": "read", "input": {} }] },
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "c1", "content": "No file.", "is_error": true },
                { "type": "text", "text": "A reminder.", "cache_control": mark },
            ] },
        ],
    })
}

#[tokio::test]
async fn cache_marks_and_results_take_the_form_that_the_model_allows() {
    let (mock, gateway) = start().await;
    let send = async |model| {
        let reply = gateway.post("/v1/messages", &marked(model)).send().await;
        assert_eq!(reply.answer().text, Mock::GREETING);
        let lost =
            reply.header("x-agentrouter-dropped").is_some_and(|it| it.contains("cache_control"));
        (mock.last().body, lost)
    };
    let (body, lost) = send("claude").await;
    let hourly = json!({ "cachePoint": { "type": "default", "ttl": "1h" } });
    let points =
        [&body["toolConfig"]["tools"][1], &body["system"][1], &body["messages"][2]["content"][2]];
    assert_eq!((points, lost), ([&hourly; 3], false));

    let (body, lost) = send("nova").await;
    assert_eq!((&body["system"][1], lost), (&json!({ "cachePoint": { "type": "default" } }), true));
    assert_eq!(body["messages"][2]["content"][0]["toolResult"]["status"], "error");

    let (body, lost) = send("llama").await;
    let result = json!({ "toolUseId": "c1", "content": [{ "text": "No file.\n\nA reminder." }] });
    assert_eq!((&body["messages"][2]["content"], lost), (&json!([{ "toolResult": result }]), true));
}

#[tokio::test]
async fn a_request_is_fitted_to_converse() {
    let (mock, gateway) = start().await;
    let send = async |model: &str, extra: Value| {
        let mut body = messages(model);
        body.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        gateway.post("/v1/chat/completions", &body).send().await
    };
    let sent = async |model: &str, extra: Value| {
        assert_eq!(send(model, extra).await.answer().text, Mock::GREETING);
        mock.last()
    };

    let fields = |got: Received| got.body["additionalModelRequestFields"].clone();
    let effort = |effort: &str| json!({ "reasoning_effort": effort });
    assert_eq!(fields(sent("oss", effort("xhigh")).await), effort("high"));
    assert_eq!(
        fields(sent("nova", effort("minimal")).await)["reasoningConfig"]["maxReasoningEffort"],
        "low"
    );
    assert_eq!(fields(sent("llama", effort("high")).await), Value::Null);

    let sampled = sent("nova", json!({ "temperature": 1.5, "top_p": 0.5, "stop": "END" })).await;
    let inference =
        json!({ "maxTokens": 50, "temperature": 1.0, "topP": 0.5, "stopSequences": ["END"] });
    assert_eq!(sampled.body["inferenceConfig"], inference);

    let schema = json!({ "type": "object", "properties": {} });
    let format = json!({ "type": "json_schema", "json_schema": { "name": "n", "schema": schema } });
    assert_eq!(
        sent("oss", json!({ "response_format": format })).await.conversation.schema,
        Some(schema)
    );

    let image = |url: &str| json!({ "messages": [{ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": url } }] }] });
    let inline = "data:image/png;base64,AAAA";
    assert_eq!(sent("nova", image(inline)).await.conversation.messages[0].images, [inline]);
    assert_mentions(
        &send("nova", image("https://example.invalid/a.png")).await.error(400).message,
        &["by URL"],
    );

    let (name, id) = ("server.tool/".repeat(9), "call|".repeat(20));
    let mut history = json!({
        "tools": [{ "type": "function", "function": { "name": name } }],
        "messages": [
            { "role": "assistant", "tool_calls": [{ "id": id, "type": "function", "function": { "name": name, "arguments": "" } }] },
            { "role": "tool", "tool_call_id": id, "content": "" },
        ],
    });
    let fitted = sent("nova", history.clone()).await.conversation.tools[0].name.clone();
    mock.once(Turn::text("").call("c1", &fitted, json!({})).call("c2", &fitted, json!({})));
    history["parallel_tool_calls"] = false.into();
    let calls = send("nova", history.clone()).await.answer().calls;
    assert_eq!(calls.iter().map(|call| &call.name).collect::<Vec<_>>(), [&name]);

    history["tool_choice"] = "none".into();
    let without_tools = sent("nova", history).await;
    assert_eq!(without_tools.body["toolConfig"], Value::Null);
    assert_mentions(&without_tools.text, &[&name]);
}

#[tokio::test]
async fn redacted_reasoning_and_stop_reasons_come_through() {
    let (mock, gateway) = start().await;
    for stream in [false, true] {
        mock.once(Turn::text("Hello").redacted_reasoning("c2VjcmV0"));
        let asked = Conversation::new("nova").user("Hi").streamed(stream);
        let first = gateway.ask(Api::Messages, &asked).send().await.answer();

        mock.once(Turn::text("No.").stop(Stop::Filtered));
        let second = gateway.ask(Api::Messages, &asked.assistant(&first).user("More")).send().await;

        assert_eq!(second.answer().stop, Stop::Filtered);
        let block = &mock.last().body["messages"][1]["content"][0];
        assert_eq!(*block, json!({ "reasoningContent": { "redactedContent": "c2VjcmV0" } }));
    }
    mock.once(Turn::overflow());
    assert_eq!(gateway.chat("nova", "Hi").send().await.error(400).code, "context_length_exceeded");
}

#[tokio::test]
async fn sampling_is_left_out_for_a_model_that_refuses_it() {
    let mock = Mock::start().await;
    let config = block("known", "bedrock", "global.openai.gpt-5.6-luna", &mock)
        + &block("new", "bedrock", "global.xai.grok-99", &mock);
    let gateway = with_aws_keys(&config).start().await;
    for model in ["known", "new"] {
        let mut body = messages(model);
        (body["temperature"], body["top_p"]) = (json!(0.5), json!(0.5));

        let reply = gateway.post("/v1/chat/completions", &body).send().await;

        assert_eq!(reply.answer().text, Mock::GREETING);
        assert_mentions(reply.header("x-agentrouter-dropped").unwrap(), &["temperature", "top_p"]);
        assert_eq!(mock.last().body["inferenceConfig"], json!({ "maxTokens": 50 }));
    }
}

#[tokio::test]
async fn a_call_is_charged_at_the_tier_that_served_it() {
    let mock = Mock::start().await;
    mock.always(Turn::text("Done.").usage(Usage::new(1_000_000, 0)));
    let tiers = [("default", 1.0), ("flex", 0.5), ("priority", 1.75)];
    let entry = |tier: &str| {
        let setting = format!("body.serviceTier.type = '{tier}'\n");
        block(&format!("nova-{tier}"), "bedrock", NOVA, &mock) + &setting
    };
    let gateway = with_aws_keys(&tiers.map(|(tier, _)| entry(tier)).concat()).start().await;
    for (tier, _) in tiers {
        for stream in [false, true] {
            let asked = Conversation::new(&format!("nova-{tier}")).user("Hi").streamed(stream);
            assert_eq!(gateway.ask(Api::Chat, &asked).send().await.answer().text, "Done.");
        }
    }
    let rows = gateway.stop().await.usage("model").await;
    let cost = |tier: &str| {
        let name = format!("nova-{tier}");
        rows.iter().find(|row| row["name"] == name).unwrap()["cost_usd"].as_f64().unwrap()
    };
    for (tier, share) in tiers {
        assert!((cost(tier) / cost("default") - share).abs() < 1e-3, "{tier}: {rows:?}");
    }
}

/// The kinds of the blocks in each turn of a request.
fn kinds(got: &Received) -> Vec<String> {
    let of_turn = |turn: &Value| {
        let blocks = turn["content"].as_array().unwrap().iter();
        let names = blocks.flat_map(|block| block.as_object().unwrap().keys().cloned());
        names.collect::<Vec<_>>().join(" ")
    };
    got.body["messages"].as_array().unwrap().iter().map(of_turn).collect()
}

/// A conversation that ends in a tool's result with this content.
fn with_result(model: &str, content: Value) -> Value {
    json!({
        "model": model, "max_tokens": 50,
        "tools": [{ "name": "read", "input_schema": { "type": "object" } }],
        "messages": [
            { "role": "user", "content": "Go" },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "c1", "name": "read", "input": {} }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "c1", "content": content }] },
        ],
    })
}

#[tokio::test]
async fn a_text_follows_a_document_and_takes_its_cache_mark() {
    let (mock, gateway) = start().await;
    let send = async |body: Value| {
        let reply = gateway.post("/v1/messages", &body).send().await;
        assert_eq!(reply.answer().text, Mock::GREETING);
        kinds(&mock.last())
    };
    let source = json!({ "type": "base64", "media_type": "application/pdf", "data": "AAECAw==" });
    let mut paper = json!({ "type": "document", "source": source });

    let turns = send(with_result("nova", json!([paper]))).await;
    assert!(turns[2].starts_with("toolResult document text"), "{turns:?}");

    paper["cache_control"] = json!({ "type": "ephemeral" });
    let text = json!({ "type": "text", "text": "Read it." });
    for (content, expected) in [
        (json!([paper]), "document text cachePoint"),
        (json!([paper, text]), "document text cachePoint"),
        (json!([text, paper]), "text document text cachePoint"),
    ] {
        let mut body = messages("claude");
        body["messages"][0]["content"] = content;
        assert_eq!(send(body).await, [expected]);
    }
}

#[tokio::test]
async fn media_goes_only_in_a_turn_that_may_hold_it() {
    let (mock, gateway) = start().await;
    let source = json!({ "type": "base64", "media_type": "image/png", "data": "AAAA" });
    let body = with_result("llama", json!([{ "type": "image", "source": source }]));
    assert_eq!(gateway.post("/v1/messages", &body).send().await.answer().text, Mock::GREETING);
    assert_eq!(kinds(&mock.last()), ["text", "toolUse", "toolResult", "text", "image"]);

    let image =
        json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AAAA" } });
    let mut body = messages("nova");
    body["messages"] = json!([
        { "role": "user", "content": "Draw" },
        { "role": "assistant", "content": [image] },
        { "role": "user", "content": "Again" },
    ]);
    let reply = gateway.post("/v1/chat/completions", &body).send().await;
    assert!(!reply.text().contains("Only the user can send"), "{reply:?}");
}

#[tokio::test]
async fn a_tools_schema_is_an_objects() {
    let (mock, gateway) = start().await;
    let send = async |schema: Value| {
        let mut body = messages("nova");
        let function = json!({ "name": "read", "parameters": schema });
        body["tools"] = json!([{ "type": "function", "function": function }]);
        gateway.post("/v1/chat/completions", &body).send().await
    };
    let properties = json!({ "path": { "type": "string" } });
    assert_eq!(send(json!({ "properties": properties })).await.answer().text, Mock::GREETING);
    assert_eq!(
        mock.last().conversation.tools[0].parameters,
        json!({ "type": "object", "properties": properties })
    );
    let refused = send(json!({ "type": "string" })).await.error(400);
    assert_mentions(&refused.message, &["not an object's"]);
}

#[tokio::test]
async fn mistral_gets_ids_of_nine_characters() {
    let mock = Mock::start().await;
    let config = block("m", "bedrock", "us.mistral.pixtral-large-2502-v1:0", &mock);
    let gateway = with_aws_keys(&config).start().await;
    let reply = gateway.post("/v1/messages", &with_result("m", json!("A"))).send().await;
    assert_eq!(reply.answer().text, Mock::GREETING);
    assert_eq!(mock.last().conversation.messages[1].calls[0].id.len(), 9);
}

#[tokio::test]
async fn a_signature_returns_with_its_text_from_a_client_that_keeps_no_thoughts() {
    let (mock, gateway) = start().await;
    let path = "/v1beta/models/nova:generateContent";
    let user = json!({ "role": "user", "parts": [{ "text": "Hi" }] });
    mock.once(Turn::text("Hello").reasoning("A greeting.", "c2lnbmVk"));
    let first = gateway.post(path, &json!({ "contents": [user] })).send().await.json();

    let body = json!({ "contents": [user, first["candidates"][0]["content"], user] });
    assert_eq!(gateway.post(path, &body).send().await.status, 200);

    let got = mock.last();
    assert_eq!(
        got.body["messages"][1]["content"][0]["reasoningContent"]["reasoningText"],
        json!({ "text": "A greeting.", "signature": "c2lnbmVk" })
    );
}
