use agentrouter_sdk::{
    Edit, Embedding, Event, Exchange, FailureKind, StopReason, Usage, fit_identifier,
};
use serde_json::{Value, json};

use super::*;

fn ask(model: &str, mut pivot: Value) -> Result<Exchange<Gemini>, Failure> {
    pivot["messages"] = json!([{"role": "user", "content": "hi"}]);
    Exchange::new(&builtin_common::testing::target("", "gemini", model), "chat", pivot)
}

fn candidate(parts: Value, reason: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"parts": parts}, "finishReason": reason}]})
}

#[test]
fn every_spelling_of_the_endpoint_reaches_the_escaped_model() {
    for endpoint in
        ["", "/v1beta", "/v1beta/models", "/v1beta/models/x:generateContent", "/v1beta/openai"]
    {
        let call = call(&Target::new("models/a/b?c-2.5").with_path(endpoint), "generateContent");
        assert_eq!(call.path, "/v1beta/models/a%2Fb%3Fc-2.5:generateContent");
        assert_eq!(call.credential, Credential::Header("x-goog-api-key".into()));
    }
    let streamed = ask("g", json!({"stream": true})).unwrap();
    assert_eq!(streamed.call.path, "/v1beta/models/g:streamGenerateContent?alt=sse");
}

#[test]
fn a_tool_loop_gets_its_own_signature_or_the_placeholder() {
    let placeholder = "skip_thought_signature_validator";
    for (held, sent) in
        [(Some("0:sig"), "sig"), (Some("0:theirs"), placeholder), (None, placeholder)]
    {
        let pivot = json!({"max_tokens": 128_000, "messages": [
            {"role": "system", "content": "rules"},
            {"role": "user", "content": [{"type": "image_url", "image_url": "data:image/png;base64,AA"}]},
            {"role": "assistant", "content": "", "reasoning_blocks": [{"text": "hm", "signature": held}],
                "tool_calls": [{"id": "a", "function": {"name": "ls", "arguments": ""}},
                    {"id": "b", "function": {"name": "cat", "arguments": "{\"x\":1}"}}]},
            {"role": "tool", "tool_call_id": "b", "content": "two"},
            {"role": "system", "content": "note"},
            {"role": "tool", "tool_call_id": "a", "content": "one"},
        ]});
        let expected = json!({"systemInstruction": {"parts": [{"text": "rules"}]},
        "generationConfig": {"maxOutputTokens": 65_535}, "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AA"}}]},
            {"role": "model", "parts": [
                {"functionCall": {"id": "a", "name": "ls", "args": {}}, "thoughtSignature": sent},
                {"functionCall": {"id": "b", "name": "cat", "args": {"x": 1}}}]},
            {"role": "user", "parts": [
                {"functionResponse": {"id": "a", "name": "ls", "response": {"output": "one"}}},
                {"functionResponse": {"id": "b", "name": "cat", "response": {"output": "two"}}}]},
            {"role": "user", "parts": [{"text": "note"}]},
        ]});
        let target = builtin_common::testing::target("", "gemini", "gemini-3-flash")
            .with_foreign_signature("0:theirs");
        assert_eq!(Exchange::<Gemini>::new(&target, "chat", pivot).unwrap().body, expected);
    }
}

#[test]
fn a_conversation_never_opens_with_a_call() {
    let pivot = json!({"messages": [
        {"role": "system", "content": "rules"},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "ls"}}]},
        {"role": "tool", "tool_call_id": "a", "content": "one"},
    ]});
    let sent = Exchange::<Gemini>::new(&Target::new("g"), "chat", pivot).unwrap();
    let contents = &sent.body["contents"];
    assert_eq!(contents[0], json!({"role": "user", "parts": [{"text": "Begin."}]}));
    assert_eq!(contents[1]["parts"][0]["functionCall"]["name"], "ls");
}

#[test]
fn on_vertex_every_address_has_a_media_type() {
    let pivot = json!({"messages": [{"role": "user", "content": [
        {"type": "image_url", "image_url": "https://example.com/a.HEIC?size=2"},
        {"type": "image_url", "image_url": "https://example.com/photos/7"},
        {"type": "file", "file": {"file_data": "https://example.com/papers/1.2"}},
    ]}]});
    for (facts, expected) in [
        ("{}", [Some("image/heic"), None, None]),
        (r#"{"project":"p"}"#, ["image/heic", "image/jpeg", "application/pdf"].map(Some)),
    ] {
        let target = Target::new("g").with_facts(facts);
        let sent = Exchange::<Gemini>::new(&target, "chat", pivot.clone()).unwrap();
        let parts = &sent.body["contents"][0]["parts"];
        assert_eq!([0_usize, 1, 2].map(|at| parts[at]["fileData"]["mimeType"].as_str()), expected);
    }
}

#[test]
fn a_relay_removes_call_ids_for_a_model_that_refuses_them() {
    let body = json!({"contents": [
        {"role": "user", "parts": [{"text": "hi"}]},
        {"role": "model", "parts": [{"functionCall": {"id": "a", "name": "ls"}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "a", "name": "ls"}}]},
    ]});
    let ids = ["/contents/1/parts/0/functionCall/id", "/contents/2/parts/0/functionResponse/id"];
    let gemini = Gemini { safety_settings: BTreeMap::new() };
    for (model, is_removed) in [("gemini-2.5-flash", true), ("gemini-3-flash", false)] {
        let target = builtin_common::testing::target("vertex", "vertex", model);
        let edits = relay::edit(&gemini, &target, &Request::new("gemini", &body)).unwrap().edits;
        for pointer in ids {
            assert_eq!(edits.contains(&Edit::remove(pointer)), is_removed, "{model}: {pointer}");
        }
    }
}

#[test]
fn schemas_go_up_untouched() {
    let schema = json!({"type": "object", "additionalProperties": false,
        "properties": {"const": {"type": "array", "uniqueItems": true, "madeUp": 1}}});
    let pivot = json!({"tools": [{"function": {"name": "9ls", "parameters": schema}}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": schema}}});
    let (sent, name) = (ask("gemini-3-pro", pivot.clone()).unwrap(), fit_identifier("9ls", 128));
    let expected = json!({"contents": [{"role": "user", "parts": [{"text": "hi"}]}],
        "tools": [{"functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]}],
        "generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": schema}});
    assert_eq!(sent.body, expected);
    let events = sent.reply(candidate(json!([{"functionCall": {"name": name}}]), None)).unwrap();
    assert_eq!(events, [Event::tool_call(0, "", "9ls"), Event::tool_arguments(0, "{}")]);
    assert_eq!(ask("gemini-2.5-pro", pivot).err().unwrap().kind, FailureKind::Unsupported);
}

#[test]
fn a_forced_call_goes_without_the_answers_format() {
    let named = json!({"mode": "ANY", "allowedFunctionNames": [fit_identifier("9ls", 128)]});
    for (model, choice, config) in [
        ("gemini-3-pro", json!({"function": {"name": "9ls"}}), named),
        ("gemini-2.5-pro", json!("required"), json!({"mode": "ANY"})),
    ] {
        let pivot = json!({"tools": [{"function": {"name": "9ls"}}], "tool_choice": choice,
            "response_format": {"type": "json_object"}});
        let sent = ask(model, pivot).unwrap();
        assert_eq!(sent.body["toolConfig"]["functionCallingConfig"], config);
        assert_eq!(sent.body.get("generationConfig"), None);
        assert_eq!(sent.call.dropped, ["response_format"]);
    }
}

#[test]
fn a_seed_is_brought_within_32_bits() {
    for (asked, sent) in [(-7_i64, -7), (2_147_483_647, i32::MAX), (4_294_967_301, 5)] {
        let body = ask("g", json!({"seed": asked})).unwrap().body;
        assert_eq!(body["generationConfig"]["seed"], sent);
    }
}

#[test]
fn thinking_follows_the_generation_of_the_model() {
    for (model, effort, config, dropped) in [
        (
            "gemini-3-flash",
            "medium",
            json!({"thinkingLevel": "medium", "includeThoughts": true}),
            0,
        ),
        ("gemini-3.1-flash-lite", "none", json!({"thinkingLevel": "minimal"}), 1),
        ("gemini-3.8-flash", "none", json!({"thinkingLevel": "low"}), 1),
        ("gemini-flash-latest", "none", json!({"thinkingLevel": "low"}), 1),
        ("gemini-2.5-flash", "max", json!({"thinkingBudget": 24_576, "includeThoughts": true}), 0),
        ("gemini-2.5-flash", "none", json!({"thinkingBudget": 0}), 0),
        ("gemini-2.5-pro", "none", json!({"thinkingBudget": 128}), 1),
        ("gemini-2.0-flash", "high", json!(null), 1),
    ] {
        let sent = ask(model, json!({"reasoning_effort": effort})).unwrap();
        assert_eq!(sent.body["generationConfig"]["thinkingConfig"], config);
        assert_eq!(sent.call.dropped.len(), dropped, "{model}");
    }
}

#[test]
fn calls_are_counted_across_frames() {
    let call = json!({"name": "ls", "args": {"x": 1}});
    let mut last = candidate(json!([{"functionCall": call}]), Some("STOP"));
    last["usageMetadata"] = json!({"promptTokenCount": 10, "toolUsePromptTokenCount": 1,
        "cachedContentTokenCount": 4, "candidatesTokenCount": 5, "thoughtsTokenCount": 2});
    let frames = [
        candidate(json!([{"text": "hm", "thought": true}]), None),
        candidate(json!([{"functionCall": call, "thoughtSignature": "sig"}]), None),
        last,
    ];
    let mut expected = vec![
        Event::Reasoning("hm".into()),
        Event::Signature("0:sig".into()),
        Event::tool_call(0, "", "ls"),
        Event::tool_arguments(0, r#"{"x":1}"#),
        Event::tool_call(1, "", "ls"),
        Event::tool_arguments(1, r#"{"x":1}"#),
        Event::Usage(Usage { cache_read_tokens: 4, reasoning_tokens: 2, ..Usage::new(11, 7) }),
        Event::Stop(StopReason::EndTurn),
        Event::End,
    ];
    assert_eq!(ask("g", json!({})).unwrap().stream(&frames).unwrap(), expected);
    expected.drain(4..6);
    let one_at_a_time = ask("g", json!({"parallel_tool_calls": false})).unwrap();
    assert_eq!(one_at_a_time.stream(&frames).unwrap(), expected);
}

#[test]
fn a_stream_waits_for_usage_and_never_ends_on_a_signature() {
    let events = ask("g", json!({})).unwrap().stream(&[
        candidate(json!([{"text": "ok", "thoughtSignature": "first"}]), None),
        candidate(json!([{"text": "", "thoughtSignature": "last"}]), Some("MAX_TOKENS")),
        json!({"usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 1}}),
    ]);
    let expected = [
        Event::Signature("text:first".into()),
        Event::Text("ok".into()),
        Event::Stop(StopReason::Length),
        Event::Usage(Usage::new(3, 1)),
        Event::End,
    ];
    assert_eq!(events.unwrap(), expected);
}

#[test]
fn blocks_and_broken_calls_are_not_clean_endings() {
    let reply = |body| ask("g", json!({})).unwrap().reply(body);
    let blocked = reply(json!({"promptFeedback": {"blockReason": "SAFETY"}}));
    assert_eq!(blocked.unwrap(), [Event::Stop(StopReason::ContentFilter)]);
    let broken = reply(candidate(json!(null), Some("MALFORMED_FUNCTION_CALL")));
    assert_eq!(broken.unwrap_err().kind, FailureKind::Unavailable);
    for (reason, stop) in
        [("CONTINUATION", StopReason::Length), ("ESCALATION", StopReason::ContentFilter)]
    {
        assert_eq!(reply(candidate(json!(null), Some(reason))).unwrap(), [Event::Stop(stop)]);
    }
    let barred = reply(candidate(json!(null), Some("PUP_LIMITED_DISABLED")));
    assert_eq!(barred.unwrap_err().kind, FailureKind::Denied);
}

#[test]
fn penalties_and_a_formats_description_are_named_as_dropped() {
    let format = json!({"type": "json_schema", "json_schema": {"schema": {}, "description": "d"}});
    let sent = ask("gemma-3-27b-it", json!({"presence_penalty": 1, "response_format": format}));
    assert_eq!(sent.unwrap().call.dropped, ["response_format.description", "presence_penalty"]);
}

#[test]
fn errors_are_read_from_their_details() {
    let overflow = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    for (code, message, detail, kind, wait) in [
        (400, "no", json!({"reason": "API_KEY_INVALID"}), FailureKind::Denied, None),
        (400, overflow, json!({}), FailureKind::ContextOverflow, None),
        (429, "slow", json!({"retryDelay": "1.5s"}), FailureKind::RateLimited, Some(1500)),
    ] {
        let body = json!({"error": {"code": code, "message": message, "details": [detail]}});
        let in_stream = ask("g", json!({})).unwrap().stream(std::slice::from_ref(&body));
        for failure in
            [Gemini::decode_error(code, &json!([body]).to_string()), in_stream.unwrap_err()]
        {
            assert_eq!((failure.kind, failure.retry_after_ms), (kind, wait));
        }
    }
}

#[test]
fn embeddings_go_in_one_batch() {
    let pivot = json!({"input": ["a"], "dimensions": 2});
    let sent = Exchange::<Gemini>::new(&Target::new("e"), "embeddings", pivot).unwrap();
    assert_eq!(sent.call.path, "/v1beta/models/e:batchEmbedContents");
    let request = json!({"model": "models/e", "content": {"parts": [{"text": "a"}]}, "outputDimensionality": 2});
    assert_eq!(sent.body, json!({"requests": [request]}));
    let vector = Event::Embedding(Embedding { index: 0, vector: "[1,2]".into() });
    let events = sent.reply(json!({"embeddings": [{"values": [1, 2]}]}));
    assert_eq!(events.unwrap(), [vector, Event::Stop(StopReason::EndTurn)]);
}
